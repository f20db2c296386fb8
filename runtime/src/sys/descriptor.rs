//! Closing a file while keeping its number.

use super::os;
use once_cell::sync::OnceCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// An open file on which every read and write fails.
fn placeholder() -> io::Result<&'static OwnedFd> {
    static PLACEHOLDER: OnceCell<OwnedFd> = OnceCell::new();
    PLACEHOLDER.get_or_try_init(os::open_placeholder)
}

/// Opens what [`bury`] needs, ahead of a time when descriptors may have run out.
pub(crate) fn prepare_to_bury() {
    // `bury` tries again, and reports the failure.
    let _ = placeholder();
}

/// Closes the file behind `fd`, and keeps the number taken by a dead placeholder.
pub(crate) fn bury(fd: BorrowedFd<'_>) -> io::Result<()> {
    os::duplicate_over(placeholder()?.as_fd(), fd)
}
