//! Closing a file while keeping its number, and asking whether it is ready.

use super::{check, os};
use once_cell::sync::OnceCell;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// An open file on which every read and write fails.
fn placeholder() -> io::Result<&'static OwnedFd> {
    static PLACEHOLDER: OnceCell<OwnedFd> = OnceCell::new();
    PLACEHOLDER.get_or_try_init(os::open_placeholder)
}

/// Opens what [`close_keeping_number`] needs, ahead of a time when descriptors may have run out.
pub(crate) fn open_placeholder_early() {
    // `close_keeping_number` tries again, and reports the failure.
    let _ = placeholder();
}

/// Closes the file behind `fd`, and keeps the number taken by a dead placeholder.
pub(crate) fn close_keeping_number(fd: BorrowedFd<'_>) -> io::Result<()> {
    os::duplicate_over(placeholder()?.as_fd(), fd)
}

#[cfg(any(gopark_kqueue, not(target_os = "linux")))]
pub(super) fn close_on_exec(fd: std::os::fd::RawFd) -> io::Result<()> {
    // SAFETY: this command takes an integer.
    check(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) }).map(drop)
}

/// Whether a write, or else a read, would still have to wait after blocking for up to `patience`.
pub(crate) fn would_block(fd: BorrowedFd<'_>, is_write: bool, patience: Duration) -> io::Result<bool> {
    let (events, wrong_end) = if is_write { (libc::POLLOUT, libc::O_RDONLY) } else { (libc::POLLIN, libc::O_WRONLY) };
    let mut question = libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 };
    // SAFETY: there is one `pollfd`, which outlives the call.
    let is_ready = check(unsafe { libc::poll(&mut question, 1, patience.as_millis() as i32) })? > 0;
    // The wrong end of a pipe is never ready, and yet the call fails at once.
    // SAFETY: no memory is named.
    Ok(!is_ready && check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) })? & libc::O_ACCMODE != wrong_end)
}
