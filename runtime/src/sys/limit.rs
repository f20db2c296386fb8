//! The limit on open files as it was before a runtime raised it.
//!
//! Child processes get it back, because a program that uses `select` breaks on a descriptor above 1,023.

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

    pub(crate) fn remember(self) {
        FIRST.get_or_init(|| Box::new(self));
    }
}
