//! The Linux port.

mod epoll;
mod memory;
mod process;
mod quarantine;
mod thread;
#[cfg(feature = "io-uring")]
pub(crate) mod uring;

pub(super) use super::signal::mask_sigpipe as suppress_sigpipe;
pub(crate) use epoll::{Events, Selector};
pub(super) use memory::*;
pub(crate) use process::{allowed_processors, resident_bytes, thread_count};
pub(crate) use quarantine::{MortalThread, is_quarantined, reserve_quarantine};
pub(crate) use thread::ThreadProbe;

use super::check;
use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

pub(super) const SENT_SIGNALS_LOOK_LIKE_FAULTS: bool = false;

/// Whether a signal is known to come from `kill` or the like, and not from a fault.
pub(super) fn was_sent(info: &libc::siginfo_t) -> bool {
    info.si_code <= 0
}

/// Only the hard limit bounds the soft one.
pub(super) fn most_open_files() -> libc::rlim_t {
    libc::RLIM_INFINITY
}

pub(super) fn open_placeholder() -> io::Result<OwnedFd> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/dev/null").map(OwnedFd::from)
}

/// Closes the file behind `old`, and makes that number a duplicate of `new`, closed on exec.
pub(super) fn duplicate_over(new: BorrowedFd<'_>, old: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the number stays open throughout, so whoever names it reaches no stranger's file.
    check(unsafe { libc::dup3(new.as_raw_fd(), old.as_raw_fd(), libc::O_CLOEXEC) }).map(drop)
}
