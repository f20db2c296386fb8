//! Reading and writing from a future. Nothing here parks.
//!
//! Deadlines and `close` apply as they do to calls that park. Time-outs and turns do not: each poll is
//! one system call.

use super::operation::timed_out;
use super::{Direction, PollFd};
use crate::{goroutine, sys};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::ptr;
use std::task::{Context, Poll};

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
        let futures = fd.desc.futures(direction);
        loop {
            let (readiness, deadline) = (futures.readiness(), fd.desc.deadline(direction));
            fd.check_open()?;
            if deadline.has_passed() {
                return Poll::Ready(Err(timed_out()));
            }
            if let Some(edges) = readiness {
                match fd.attempt(&mut call) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => futures.set_exhausted(edges),
                    result => {
                        if result.as_ref().is_ok_and(&exhausts) {
                            futures.set_exhausted(edges);
                        }
                        return Poll::Ready(result);
                    }
                }
            }
            fd.register()?;
            // A deadline that was changed before the waker was in place woke nobody.
            if futures.wait(context.waker(), deadline, goroutine::go_anywhere_at)
                && fd.desc.deadline(direction) >= deadline
            {
                return Poll::Pending;
            }
        }
    }
}
