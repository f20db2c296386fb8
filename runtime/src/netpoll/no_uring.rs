//! What stands for `uring.rs` without the `io-uring` feature, and on other systems than Linux.

use super::Poller;
use crate::wait::Waiter;
use std::io;

/// There never is one.
#[derive(Debug)]
pub(crate) enum Uring {}

impl Poller {
    pub(crate) fn start_uring(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Uring {
    pub(super) fn reap(&self, _ready: &mut Vec<Waiter>) {
        match *self {}
    }

    pub(super) fn close(&self) {
        match *self {}
    }

    pub(crate) fn is_busy(&self) -> bool {
        match *self {}
    }

    pub(crate) fn kernel_threads() -> usize {
        0
    }

    pub(crate) fn calls(&self) -> u64 {
        match *self {}
    }
}
