//! System calls that have no `EAGAIN` to give, such as those on a regular file.

use super::{Direction, PollFd};
use crate::goroutine;
use crate::sys;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

impl<T: AsFd> PollFd<T> {
    /// Makes `call` under [`blocking`](crate::blocking), with the descriptor held open. It takes no
    /// turn and heeds no deadline. Whoever uses this closes with [`PollFd::close_without_waiting`]. Parks.
    #[inline]
    pub fn blocking<R>(&self, call: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        let syscall = goroutine::stay_on_thread();
        let result = self.0.attempt(call);
        drop(syscall);
        self.0.checkpoint();
        result.map_err(|error| self.explain(error))
    }
}

/// [`blocking`](crate::blocking) for use inside a closure given to [`PollFd`], where nothing may park.
/// If the P is taken meanwhile, the goroutine gets another at its next call that parks.
pub fn may_block<R>(call: impl FnOnce() -> R) -> R {
    let _syscall = goroutine::stay_on_thread();
    call()
}

/// For a descriptor that must stay blocking: whether a call would still have to wait after `patience`.
pub fn would_block(fd: BorrowedFd<'_>, direction: Direction, patience: Duration) -> io::Result<bool> {
    sys::would_block(fd, direction == Direction::Write, patience)
}
