//! The usual support, with runtimes that have a ring.

pub use crate::support::{PROCS, alone, wait_until, watchdog};

use gopark::{Builder, Runtime};
use std::os::fd::{FromRawFd, OwnedFd};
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
    version >= vec![5, 15] && std::thread::spawn(ask).join().unwrap()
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
