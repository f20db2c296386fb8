//! Descriptor numbers: how many there may be, and closing a file while keeping its number.

use crate::sys::{RaisedLimit, check};
use once_cell::sync::OnceCell;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

/// Raises the soft limit on open files to the hard one. Where that is refused, the limit stays.
pub(crate) fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < limit.rlim_max {
            // First, so that no child starts between the two with the raised limit.
            RaisedLimit { from: limit.rlim_cur as _, to: limit.rlim_max as _ }.remember();
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// An open file on which every read and write fails.
fn placeholder() -> io::Result<&'static File> {
    static PLACEHOLDER: OnceCell<File> = OnceCell::new();
    PLACEHOLDER.get_or_try_init(|| OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/dev/null"))
}

/// Opens what [`bury`] needs, ahead of a time when descriptors may have run out.
pub(crate) fn prepare_to_bury() {
    // `bury` tries again, and reports the failure.
    let _ = placeholder();
}

/// Closes the file behind `fd`, and keeps the number taken by a dead placeholder.
pub(crate) fn bury(fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the number stays open throughout, so whoever names it reaches no other file.
    check(unsafe { libc::dup3(placeholder()?.as_raw_fd(), fd.as_raw_fd(), libc::O_CLOEXEC) }).map(drop)
}
