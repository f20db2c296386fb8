//! Reading and writing from a future. Nothing here parks.
//!
//! Deadlines and `close` apply as they do to calls that park. Turns do not: each poll is one system call.
//! A poll cannot tell which call it belongs to, so a time-out runs from the first that has to wait until a call ends.

use super::operation::timed_out;
use super::{Direction, Inner, PollFd};
use crate::clock::Moment;
use crate::{goroutine, sys};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

impl<T: AsFd> PollFd<T> {
    /// Makes `call`, and if that gives `WouldBlock`, has the task woken when it is worth making again.
    pub fn poll<R>(
        &self,
        direction: Direction,
        context: &mut Context<'_>,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        self.poll_until_exhausted(direction, context, call, |_| false)
    }

    /// Like [`PollFd::poll`], with the short cut of [`PollFd::read_tcp`].
    pub fn poll_read_tcp(
        &self,
        context: &mut Context<'_>,
        capacity: usize,
        call: impl FnMut(&T) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let fd = &*self.0;
        // A read is usually the first use in a while. The rest of both records can load during its system call.
        sys::prefetch(ptr::from_ref(fd).addr(), size_of_val(fd));
        sys::prefetch(ptr::from_ref(fd.desc).addr(), size_of_val(fd.desc));
        let exhausts = |&count: &usize| 0 < count && count < capacity && fd.trusts_short_reads();
        self.poll_until_exhausted(Direction::Read, context, call, exhausts)
    }

    fn poll_until_exhausted<R>(
        &self,
        direction: Direction,
        context: &mut Context<'_>,
        mut call: impl FnMut(&T) -> io::Result<R>,
        exhausts: impl Fn(&R) -> bool,
    ) -> Poll<io::Result<R>> {
        let fd = &*self.0;
        let (futures, timeout) = (fd.desc.futures(direction), fd.timeout(direction));
        let end = |result| {
            if timeout.is_some() {
                fd.forget_poll_expiry(direction);
            }
            Poll::Ready(result)
        };
        loop {
            let (readiness, deadline) = (futures.readiness(), fd.desc.deadline(direction));
            fd.check_open()?;
            if deadline.has_passed() {
                return end(Err(timed_out()));
            }
            if let Some(edges) = readiness {
                match fd.attempt(&mut call) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => futures.set_exhausted(edges),
                    result => {
                        if result.as_ref().is_ok_and(&exhausts) {
                            futures.set_exhausted(edges);
                        }
                        return end(result);
                    }
                }
            }
            let expiry = timeout.map_or(Moment::NEVER, |timeout| fd.poll_expiry(direction, timeout));
            if expiry.has_passed() {
                return end(Err(timed_out()));
            }
            fd.register()?;
            // A deadline that was changed before the waker was in place woke nobody.
            if futures.wait(context.waker(), deadline.min(expiry), goroutine::go_anywhere_at)
                && fd.desc.deadline(direction) >= deadline
            {
                return Poll::Pending;
            }
        }
    }
}

impl<T: AsFd> Inner<T> {
    /// When the wait that is under way times out. If there is none, one begins.
    fn poll_expiry(&self, direction: Direction, timeout: Duration) -> Moment {
        let fresh = Moment::after(timeout);
        self.poll_expiries[direction as usize]
            .compare_exchange(0, fresh.0, Relaxed, Relaxed)
            .map_or_else(Moment, |_| fresh)
    }

    pub(super) fn forget_poll_expiry(&self, direction: Direction) {
        self.poll_expiries[direction as usize].store(0, Relaxed);
    }
}
