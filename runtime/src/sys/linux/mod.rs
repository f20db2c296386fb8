//! The Linux port.

#[cfg(gopark_kqueue)]
mod kqueue_model;
mod memory;
mod process;
mod quarantine;
#[cfg_attr(not(gopark_kqueue), path = "epoll.rs")]
#[cfg_attr(gopark_kqueue, path = "../bsd/kqueue.rs")]
mod selector;
mod thread;
#[cfg(feature = "io-uring")]
pub(crate) mod uring;

pub(super) use super::signal::mask_sigpipe as suppress_sigpipe;
pub(super) use memory::*;
pub(crate) use process::{allowed_processors, resident_bytes, thread_count};
pub(crate) use quarantine::{MortalThread, is_quarantined, reserve_quarantine};
pub(crate) use selector::{Events, Selector};
pub(crate) use thread::ThreadProbe;

use super::check;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub(super) const SENT_SIGNALS_LOOK_LIKE_FAULTS: bool = false;

/// Whether a signal is known to come from `kill` or the like, and not from a fault.
pub(super) fn was_sent(info: &libc::siginfo_t) -> bool {
    info.si_code <= 0
}

/// Only the hard limit bounds the soft one.
pub(super) fn most_open_files() -> libc::rlim_t {
    libc::RLIM_INFINITY
}

/// An `O_PATH` file fails as a closed number does. With no `/dev/null`, an epoll instance refuses reads and writes too.
/// A folder would not do, since `openat` and `unlinkat` would work through it.
pub(super) fn open_placeholder() -> io::Result<OwnedFd> {
    // SAFETY: the path is a C string, and each call returns a new descriptor, which nothing else owns.
    unsafe {
        // Not std's `open`, which on musl drops `O_PATH`.
        check(libc::open(c"/dev/null".as_ptr(), libc::O_PATH | libc::O_CLOEXEC))
            .or_else(|_| check(libc::epoll_create1(libc::EPOLL_CLOEXEC)))
            .map(|number| OwnedFd::from_raw_fd(number))
    }
}

/// Closes the file behind `old`, and makes that number a duplicate of `new`, closed on exec.
pub(super) fn duplicate_over(new: BorrowedFd<'_>, old: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the number stays open throughout, so whoever names it reaches no stranger's file.
    check(unsafe { libc::dup3(new.as_raw_fd(), old.as_raw_fd(), libc::O_CLOEXEC) }).map(drop)
}
