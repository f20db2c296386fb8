//! All that differs by operating system. Nothing outside this folder calls `libc`.
//!
//! The files here use only what every supported system has. The rest comes from `os`, which is
//! `linux` or `bsd`: both supply the same names. The poller's seam is `Selector`, which speaks in [`Event`]s.
//! Thread-locals that follow a goroutine come from `blocks`, which is `glibc` or `no_blocks`.
//!
//! This is what stands in for Linux's calls, here and in the `sys` of the other crates. "The same" means as on macOS.
//!
//! | Job | Linux | macOS | FreeBSD |
//! |---|---|---|---|
//! | Readiness | Edge-triggered epoll | kqueue with `EV_CLEAR` | The same |
//! | Interrupting the poller | eventfd | `EVFILT_USER` | The same |
//! | Waits finer than 1 ms | `epoll_pwait2` | `kevent`'s own limit | The same |
//! | A stack's guard | `MADV_GUARD_INSTALL`, or `mprotect` | `mprotect` | The same |
//! | Giving pages back | `MADV_DONTNEED` | `MADV_FREE` | The same |
//! | A thread's processor time | Its POSIX clock | `thread_info` | Its POSIX clock |
//! | Whether it waits for a processor | `/proc` | `thread_info` | Not known |
//! | The process's threads and memory | `/proc` | `proc_pidinfo` | `sysctl` |
//! | Accepting | `accept4` | `accept`, then `fcntl` | `accept4`, then `fcntl` |
//! | `net::copy`, `send_file` | `splice`, `sendfile` | A buffer | The same |
//! | Waiting for a child | pidfd | A kqueue with `EVFILT_PROC` | The same |
//! | Reading an inherited pipe | `RWF_NOWAIT`, or `poll` first | `poll` first | The same |
//! | No SIGPIPE from a pipe | `RWF_NOSIGNAL`, or the signal mask | `F_SETNOSIGPIPE` | The signal mask |
//! | Keeping a closed number taken | `dup3` of `/dev/null` or of an epoll | `dup2` of a new socket | The same |
//! | The highest limit on open files | The hard limit | That, or `kern.maxfilesperproc` if lower | The same |
#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd/mod.rs")]
mod os;

#[cfg_attr(
    all(
        target_os = "linux",
        target_env = "gnu",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    path = "glibc/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_env = "gnu",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_blocks.rs"
)]
mod blocks;

#[cfg(not(target_os = "macos"))]
mod cpu_clock;
mod descriptor;
mod fault;
mod fork;
#[cfg(any(test, gopark_kqueue, not(target_os = "linux")))]
mod kevent;
mod limit;
mod memory;
mod prefetch;
mod signal;
mod stack_pointer;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use blocks::*;
pub(crate) use descriptor::{close_keeping_number, open_placeholder_early, would_block};
pub(crate) use fault::{RawStderr, SignalStack, explain_faults};
pub use fork::PerProcess;
pub(crate) use fork::generation;
pub use limit::RaisedLimit;
pub(crate) use limit::raise_open_file_limit;
pub(crate) use memory::{
    Mapping, ThreadRoom, discard_pages, explain_no_mapping, install_guard, note_remains, page_size, try_guard_markers,
};
#[cfg(all(feature = "io-uring", target_os = "linux"))]
pub(crate) use os::uring;
pub(crate) use os::{Events, MortalThread, Selector, ThreadProbe};
pub(crate) use os::{allowed_processors, is_quarantined, reserve_quarantine, resident_bytes, thread_count};
pub(crate) use prefetch::prefetch;
pub use signal::without_sigpipe;
pub(crate) use signal::{OnQuit, on_poke};
pub(crate) use stack_pointer::stack_pointer;

use std::io;
use std::time::Duration;

/// Few enough that a socket which the poll has just touched is still in the cache when it is read.
const EVENTS_PER_POLL: usize = 64;
/// Whether closing a descriptor, by `dup2` too, waits for the system calls that are using it.
pub(crate) const CLOSING_WAITS_FOR_CALLS: bool = cfg!(target_os = "macos");
/// The token of a selector's own interrupt.
const INTERRUPT_TOKEN: u64 = 0;
/// The kernels refuse very long waits. A longer one returns early, and the caller waits again.
const LONGEST_WAIT: Duration = Duration::from_secs(1_000_000);

/// An edge that the kernel reported for one descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    /// What the descriptor was registered with.
    pub(crate) token: u64,
    pub(crate) readable: bool,
    pub(crate) writable: bool,
    /// An end of file, an error or an urgent mark: a read may stop short of it and no edge follow.
    pub(crate) exceptional: bool,
}

#[cfg(gopark_count)]
pub(crate) fn at_exit(action: extern "C" fn()) {
    // SAFETY: `action` is a safe function.
    unsafe { libc::atexit(action) };
}

/// Turns a system call's -1 into its error.
///
/// Never inlined, because the compiler takes errno's address to be constant, and would keep the
/// previous thread's across a park.
#[inline(never)]
fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
