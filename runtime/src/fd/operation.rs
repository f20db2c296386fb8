//! Reading and writing: take the turn, check the deadline, and loop over the system call and the wait.

use super::{Direction, Inner, PollFd, close};
use crate::clock::Moment;
use crate::netpoll::Wakeup;
use crate::wait::{self, WaitReason};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

/// One call's turn at a descriptor.
struct Turn<'a, T: AsFd> {
    fd: &'a Inner<T>,
    direction: Direction,
    timeout: Moment,
}

impl<T: AsFd> PollFd<T> {
    /// Repeats `call` until it gives something other than `WouldBlock` or `Interrupted`. Parks.
    #[inline]
    pub fn retry<R>(&self, direction: Direction, call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.with_turn(direction, |turn| {
            if direction == Direction::Read {
                // This call may use up an edge and leave data behind, as `peek` does.
                turn.fd.drained.store(false, Relaxed);
            }
            turn.retry(call)
        })
    }

    /// Like [`PollFd::retry`], for a `read` of up to `capacity` bytes from a TCP stream.
    ///
    /// A short read shows that the stream is empty, so the next goes straight to the wait, and saves
    /// the call that would fail with `EAGAIN`. Whatever arrives later brings an edge. An end of file,
    /// an error or an urgent mark that was there already may not, but its own edge marks the PollDesc
    /// as exceptional, and that ends the short cut for good.
    #[inline]
    pub fn read_tcp(&self, capacity: usize, call: impl FnMut(&T) -> io::Result<usize>) -> io::Result<usize> {
        self.with_turn(Direction::Read, |turn| {
            let fd = turn.fd;
            let must_try = !fd.trusts_short_reads() || fd.nonblocking.load(Relaxed);
            if fd.drained.load(Relaxed) && !must_try && capacity > 0 {
                fd.drained.store(false, Relaxed);
                // On a time-out the call is still made once: the edge may be there and not yet polled.
                turn.wait().or_else(|error| if error.kind() == ErrorKind::TimedOut { Ok(()) } else { Err(error) })?;
            }
            let result = turn.retry(call);
            fd.drained.store(result.as_ref().is_ok_and(|&count| 0 < count && count < capacity), Relaxed);
            result
        })
    }

    /// Writes `len` bytes to a stream in one turn, so that writers do not interleave. `call` is given
    /// the number written so far. An error after the first byte gives a short count. Parks.
    #[inline]
    pub fn write_whole(&self, len: usize, mut call: impl FnMut(&T, usize) -> io::Result<usize>) -> io::Result<usize> {
        self.with_turn(Direction::Write, |turn| {
            let mut written = turn.retry(|item| call(item, 0))?;
            while 0 < written && written < len {
                turn.fd.checkpoint();
                match turn.check_deadline().and_then(|()| turn.retry(|item| call(item, written))) {
                    Ok(count @ 1..) => written += count,
                    _ => break,
                }
            }
            Ok(written)
        })
    }

    #[inline]
    fn with_turn<R>(&self, direction: Direction, body: impl FnOnce(&Turn<'_, T>) -> io::Result<R>) -> io::Result<R> {
        let fd = &*self.0;
        fd.checkpoint();
        let (lock, desc) = (&fd.turns[direction as usize], fd.desc);
        let timeout = fd.timeout(direction).inspect(|_| fd.forget_poll_expiry(direction));
        let turn = Turn { fd, direction, timeout: timeout.map_or(Moment::NEVER, Moment::after) };
        // A close or a deadline ends the call that has the turn, and so each of those behind it.
        if !lock.lock_until(WaitReason::IoTurn, turn.timeout) {
            return Err(timed_out());
        }
        let _turn = lock.unlock_on_drop();
        // The descriptor may be shared with code that outlives this goroutine's runtime.
        let pass_turn_on = || {
            desc.withdraw(direction);
            lock.unlock();
        };
        wait::on_abandon(pass_turn_on, || turn.check_deadline().and_then(|()| body(&turn)))
    }
}

impl<T: AsFd> Turn<'_, T> {
    /// An expired deadline fails a call even if there is data, as in Go.
    #[inline]
    fn check_deadline(&self) -> io::Result<()> {
        if self.fd.desc.deadline(self.direction).has_passed() {
            self.fd.check_open().and(Err(timed_out()))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn retry<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        loop {
            self.fd.desc.reset(self.direction);
            match self.fd.attempt(&mut call) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && !self.fd.nonblocking.load(Relaxed) => {
                    self.wait()?
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    #[inline]
    fn wait(&self) -> io::Result<()> {
        self.fd.register()?;
        match self.fd.desc.wait(self.direction, self.timeout) {
            Wakeup::Ready => Ok(()),
            Wakeup::TimedOut => Err(timed_out()),
            Wakeup::Closing => Err(close::closed()),
        }
    }
}

#[cold]
/// The error of a deadline that has passed.
pub fn timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "i/o timeout")
}
