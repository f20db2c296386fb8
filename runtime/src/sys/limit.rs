//! Raising the limit on open files, and remembering what it was.
//!
//! Child processes get it back, because a program that uses `select` breaks on a descriptor above 1,023.

use super::os;
use once_cell::race::OnceBox;

static FIRST: OnceBox<RaisedLimit> = OnceBox::new();

/// A change to the soft limit on open files.
#[derive(Clone, Copy, Debug)]
pub struct RaisedLimit {
    /// The limit before.
    pub from: u64,
    /// The limit after.
    pub to: u64,
}

impl RaisedLimit {
    /// The first change that a runtime made. It takes no lock, so a forked child may call it.
    pub fn get() -> Option<RaisedLimit> {
        FIRST.get().copied()
    }
}

/// Raises the soft limit on open files as far as it goes. Where that is refused, the limit stays.
pub(crate) fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the call. After a failure it is zero, and nothing is raised.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let highest = limit.rlim_max.min(os::most_open_files());
    if limit.rlim_cur < highest {
        // First, so that no child starts between the two with the raised limit.
        FIRST.get_or_init(|| Box::new(RaisedLimit { from: limit.rlim_cur as _, to: highest as _ }));
        // SAFETY: the limit outlives the call.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: highest, ..limit }) };
    }
}
