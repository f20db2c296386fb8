//! The usual support, with runtimes that have a ring.

pub use crate::support::{PROCS, alone, wait_until, watchdog};

use gopark::{Builder, Handle, Runtime};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

/// Whether this kernel gives rings and is new enough, found out without gopark.
pub static KERNEL_OFFERS_RINGS: LazyLock<bool> = LazyLock::new(|| {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    let ask = || {
        // SAFETY: the parameters are 120 bytes of zeros, and the descriptor is nobody else's.
        unsafe {
            let ring = libc::syscall(libc::SYS_io_uring_setup, 1, [0u64; 15].as_mut_ptr());
            (ring >= 0).then(|| OwnedFd::from_raw_fd(ring as i32)).is_some()
        }
    };
    // On a thread of its own, which the kernel may interrupt as it frees the ring.
    let is_offered = version >= vec![5, 15] && std::thread::spawn(ask).join().unwrap();
    if !is_offered {
        // Not `eprintln!`, which the test harness would capture.
        std::io::stderr().write_all(b"\nnote: no io_uring here, so only its fallback is tested\n").unwrap();
    }
    is_offered
});

pub fn build(builder: Builder) -> Runtime {
    let runtime = crate::support::build(builder.io_uring(true));
    assert_eq!(runtime.stats().io_uring_calls, KERNEL_OFFERS_RINGS.then_some(0));
    runtime
}

pub fn runtime(procs: usize) -> Runtime {
    build(Runtime::builder().procs(procs))
}

pub fn on_procs<T: Send>(procs: usize, test: impl FnOnce() -> T + Send) -> T {
    watchdog(|| runtime(procs).run(test))
}

pub fn on_all_procs(test: impl Fn() + Sync) {
    PROCS.into_iter().for_each(|procs| on_procs(procs, &test));
}

/// Runs `body` alone in a new process, if there are rings to test.
pub fn alone_with_rings(body: impl FnOnce()) {
    if *KERNEL_OFFERS_RINGS {
        alone(body);
    }
}

/// How many calls the caller's runtime has given to its ring.
pub fn calls() -> u64 {
    Handle::current().unwrap().stats().io_uring_calls.unwrap_or(0)
}

/// Checks that `body` gives the ring `count` calls, if there is one.
#[track_caller]
pub fn assert_calls<T>(count: u64, body: impl FnOnce() -> T) -> T {
    let (before, value) = (calls(), body());
    assert_eq!(calls() - before, if *KERNEL_OFFERS_RINGS { count } else { 0 });
    value
}

/// Drops a file from the page cache, from `offset` on.
pub fn evict(path: &Path, offset: usize) {
    let file = std::fs::File::open(path).unwrap();
    file.sync_data().unwrap();
    // SAFETY: no memory is named.
    assert_eq!(unsafe { libc::posix_fadvise(file.as_raw_fd(), offset as _, 0, libc::POSIX_FADV_DONTNEED) }, 0);
}
