//! A `PollFd` with no descriptor, for a simulated socket. Its owner reports the edges that a poller would.

use super::{Direction, PollFd};
use crate::netpoll::PollDesc;
use crate::sys::Event;
use std::os::fd::{AsFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;

/// The number of a `PollFd` that has none.
pub(super) const NO_DESCRIPTOR: RawFd = -1;

/// Where to report the edges of a `PollFd` that has no descriptor. Once that is gone, they are dropped.
#[derive(Clone, Copy, Debug)]
pub struct Edges {
    token: u64,
}

impl Edges {
    /// Says that a call in `direction` is worth making again. It may call a `Waker`, which is user code.
    pub fn report(self, direction: Direction) {
        let (readable, writable) = (direction == Direction::Read, direction == Direction::Write);
        let (event, mut waiters) = (Event { token: self.token, readable, writable, exceptional: false }, Vec::new());
        PollDesc::from_event(event).inspect(|desc| desc.set_ready(event, |waiter| waiters.push(waiter)));
        waiters.into_iter().for_each(|waiter| waiter.wake());
    }
}

impl<T: AsFd> PollFd<T> {
    /// Wraps an item whose `as_fd` is never called.
    pub fn without_descriptor(item: T) -> (Self, Edges) {
        let fd = PollFd::numbered(NO_DESCRIPTOR, item);
        // A short read of it says nothing about what is left.
        fd.0.adopted.store(true, Relaxed);
        let edges = Edges { token: fd.0.desc.token() };
        (fd, edges)
    }

    /// False if it came from [`PollFd::without_descriptor`].
    #[inline]
    pub fn has_descriptor(&self) -> bool {
        self.0.number != NO_DESCRIPTOR
    }
}
