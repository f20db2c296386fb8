//! Starting a process, what the kernel says about one, and its limit on open files.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, io};

/// Runs a program that was built for the tests' own target. qemu-user does not follow an `exec` by itself.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let Some(qemu) = env::var_os("GOPARK_TEST_QEMU") else { return Command::new(program) };
    let mut command = Command::new(qemu);
    command.arg(program);
    command
}

#[cfg(not(target_os = "macos"))]
pub fn threads_of(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().count()
}

#[cfg(not(target_os = "macos"))]
pub fn descriptors_of(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

#[cfg(target_os = "macos")]
pub fn threads_of(pid: u32) -> usize {
    let bytes = pid_info(pid, libc::PROC_PIDTASKINFO);
    let at = std::mem::offset_of!(libc::proc_taskinfo, pti_threadnum);
    i32::from_ne_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

#[cfg(target_os = "macos")]
pub fn descriptors_of(pid: u32) -> usize {
    pid_info(pid, libc::PROC_PIDLISTFDS).len() / size_of::<libc::proc_fdinfo>()
}

#[cfg(target_os = "macos")]
fn pid_info(pid: u32, flavor: i32) -> Vec<u8> {
    let mut bytes = vec![0; 256 << 10];
    // SAFETY: `bytes` has room for its length.
    let len = unsafe { libc::proc_pidinfo(pid as i32, flavor, 0, bytes.as_mut_ptr().cast(), bytes.len() as i32) };
    assert!((1..bytes.len() as i32).contains(&len), "proc_pidinfo gave {len}");
    bytes[..len as usize].to_vec()
}

pub fn threads() -> usize {
    threads_of(process::id())
}

pub fn descriptors() -> usize {
    descriptors_of(process::id())
}

/// Whether `address` lies in one of this process's mappings.
pub fn is_mapped(address: usize) -> bool {
    // SAFETY: neither call changes anything, and the kernel checks the address.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::msync((address / page * page) as *mut _, page, libc::MS_ASYNC) == 0
    }
}

/// The processor time that all of this process's threads have used.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The soft and the hard limit.
pub fn open_file_limits() -> (u64, u64) {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limits` is valid for the write.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) }, 0);
    (limits.rlim_cur, limits.rlim_max)
}

/// The highest that a runtime raises the soft limit to. On macOS that is less than the hard limit.
pub fn most_open_files() -> u64 {
    let hard = open_file_limits().1;
    if !cfg!(target_os = "macos") {
        return hard;
    }
    let output = Command::new("/usr/sbin/sysctl").args(["-n", "kern.maxfilesperproc"]).output().unwrap();
    hard.min(String::from_utf8(output.stdout).unwrap().trim().parse().unwrap())
}

pub fn set_open_file_limits(soft: u64, hard: u64) {
    // SAFETY: the limits are valid for the read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: soft, rlim_max: hard }) }, 0);
}

/// The bytes that `/proc/self/status` gives for `field`, such as `VmRSS`.
pub fn memory(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

/// Whether the kernel can read the byte at `address`. It answers for a guard with an error, not a signal.
#[inline(never)] // It reads errno.
pub fn is_readable(address: usize) -> bool {
    let (_reader, writer) = io::pipe().unwrap();
    // SAFETY: only the kernel reads the address, and it checks it.
    let is_read = unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) } == 1;
    assert!(is_read || io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT));
    is_read
}

pub fn mapping_limit() -> usize {
    fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap()
}

/// Lets the address space grow by `bytes` more, or with `None` as far as it may.
pub fn allow_address_space(bytes: Option<u64>) {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limits` is valid for the write and the read.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut limits), 0);
        limits.rlim_cur = bytes.map_or(limits.rlim_max, |bytes| memory("VmSize") as u64 + bytes);
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &limits), 0);
    }
}

/// Whether this runs under qemu or valgrind.
pub fn is_emulated() -> bool {
    env::var_os("GOPARK_TEST_QEMU").is_some() || env::var("LD_PRELOAD").is_ok_and(|it| it.contains("vgpreload"))
}

/// What each thread is waiting for, and the open descriptors, where the system has /proc. It takes no lock of ours.
pub fn whereabouts() -> String {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let threads = entries("/proc/self/task").take(100).map(|task| {
        let read = |file| fs::read_to_string(task.join(file)).unwrap_or_default();
        format!("{} in {}: {}", read("comm").trim(), read("wchan"), read("syscall"))
    });
    let descriptors = entries("/proc/self/fd").take(100).flat_map(fs::read_link);
    threads.chain(descriptors.map(|target| format!("{}\n", target.display()))).collect()
}
