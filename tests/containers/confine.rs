//! The parts of a container. Each acts on the calling process, which must be a test's child with only one thread.

use std::ffi::{CStr, CString};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::{fs, io, mem, process, ptr, thread};

#[track_caller]
pub fn succeeds(result: i32) {
    assert_eq!(result, 0, "{} (this test needs root)", io::Error::last_os_error());
}

/// Mounts a new file system of that `kind` over `folder`, where no other process sees it.
fn mount_privately(kind: &CStr, folder: &str) {
    let folder = CString::new(folder).unwrap();
    // SAFETY: the strings outlive the calls.
    unsafe {
        succeeds(libc::unshare(libc::CLONE_NEWNS));
        succeeds(libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), libc::MS_REC | libc::MS_PRIVATE, ptr::null()));
        succeeds(libc::mount(kind.as_ptr(), folder.as_ptr(), kind.as_ptr(), 0, ptr::null()));
    }
}

/// Makes `folder` empty.
pub fn hide(folder: &str) {
    mount_privately(c"tmpfs", folder);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

/// Runs `body` as the first process of a new namespace, and exits with the status that a shell would show for it.
pub fn as_pid_1(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: there is one thread, so the fork lacks no lock. `status` outlives the call.
    unsafe {
        succeeds(libc::unshare(libc::CLONE_NEWPID));
        let child = libc::fork();
        if child == 0 {
            // The watchdog's alarm ends only the parent.
            succeeds(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong));
            assert_eq!(process::id(), 1);
            mount_privately(c"proc", "/proc");
            libc::_exit(if panic::catch_unwind(AssertUnwindSafe(body)).is_ok() { 0 } else { 101 });
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        libc::_exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) });
    }
}

/// Keeps this thread, and those that it starts, on one processor.
pub fn use_one_processor() {
    // SAFETY: all zeros is a valid set, and the size is that of the set.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        succeeds(libc::sched_setaffinity(0, size_of_val(&set), &set));
    }
}

/// A cgroup that is named for the calling test. The parent removes it, since a child never returns to drop its own.
pub struct Cgroup {
    folder: PathBuf,
    quota_file: &'static str,
}

impl Cgroup {
    pub fn new() -> Cgroup {
        let is_v1 = fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").unwrap();
        let (root, quota_file) =
            if is_v1 { ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us") } else { ("/sys/fs/cgroup", "cpu.max") };
        let folder = PathBuf::from(format!("{root}/gopark-{}", thread::current().name().unwrap()));
        fs::create_dir_all(&folder).expect("this test needs root, and a cgroup file system that it may write to");
        Cgroup { folder, quota_file }
    }

    /// Moves this process in. Its members get `milliseconds` of processor time in every 100.
    pub fn enter(&self, milliseconds: u32) {
        fs::write(self.folder.join(self.quota_file), (milliseconds * 1000).to_string()).unwrap();
        fs::write(self.folder.join("cgroup.procs"), process::id().to_string()).unwrap();
    }

    /// In how many periods the quota has run out.
    pub fn throttlings(&self) -> usize {
        let text = fs::read_to_string(self.folder.join("cpu.stat")).unwrap();
        text.lines().find_map(|line| line.strip_prefix("nr_throttled ")).unwrap().parse().unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
