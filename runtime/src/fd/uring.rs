//! Calls on a regular file through the runtime's io_uring. Each gives `None` if the caller has no io_uring
//! or the io_uring declines, and is then to be made with [`PollFd::blocking`].
//!
//! A call stays inside the close gate while it is parked, because the kernel may look the number up late.
//!
//! System calls at a file's position take turns in the kernel, but the io_uring's do not. So all of them
//! take the descriptor's read turn here. It is never held across a park: a call in the io_uring gives it to
//! whoever ends that call, so that it passes on at the right moment even if the goroutine is abandoned.

use super::{Direction, PollFd, close, may_block};
use crate::netpoll::Uring;
use crate::sync::RawMutex;
use crate::sys::uring::{Call, Position};
use crate::wait::{self, WaitReason};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

/// What a call in the io_uring gives.
type Outcome = Option<io::Result<usize>>;

impl<T: AsFd> PollFd<T> {
    /// Whether the caller's calls at the position would go through an io_uring.
    pub fn has_uring_at_position(&self) -> bool {
        // Whoever has a duplicate shares the position, and does not take our turn.
        let is_only_ours = !self.0.exposed.load(Relaxed) && !self.0.adopted.load(Relaxed);
        is_only_ours && has_uring()
    }

    /// Records that a duplicate has been given away.
    pub fn note_duplicate(&self) {
        self.0.adopted.store(true, Relaxed);
    }

    /// Makes system calls that use or move the position, under [`blocking`](crate::blocking). Parks.
    pub fn at_position<R>(&self, call: impl FnOnce() -> R) -> R {
        let turn = self.take_position();
        crate::blocking(move || {
            let _turn = turn;
            call()
        })
    }

    /// Reads at `offset`, or at the position. `cached` is tried first: it is the same read as a system call
    /// that gives `WouldBlock` in place of waiting, or `None` if there is none. Both may advance `bufs`. Parks.
    pub fn uring_read(
        &self,
        mut bufs: &mut [IoSliceMut<'_>],
        offset: Option<u64>,
        cached: impl Fn(&T, &mut [IoSliceMut<'_>], Option<u64>) -> Outcome,
    ) -> Outcome {
        self.with_uring(offset.is_none(), |access| {
            let (item, mut done) = (access.item, 0);
            // The cache may have only the first part, and a file's reads are short only at its end.
            let last = loop {
                let (len, offset) = (total(bufs), offset.map(|offset| offset + done as u64));
                match access.uring.try_here(|| may_block(|| attempt(|| cached(item, bufs, offset)))) {
                    Some(Ok(count)) if 0 < count && count < len => {
                        IoSliceMut::advance_slices(&mut bufs, count);
                        done += count;
                    }
                    Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => break Some(Err(error)),
                    Some(Ok(count)) => break Some(Ok(count)),
                    _ => break access.call(Call::read(item.as_fd(), bufs, offset), Direction::Read, len),
                }
            };
            match last {
                Some(Ok(count)) => Some(Ok(done + count)),
                _ if done > 0 => Some(Ok(done)),
                failure => failure,
            }
        })
    }

    /// Writes at `offset`, or at the position. Parks.
    pub fn uring_write(&self, bufs: &[IoSlice<'_>], offset: Option<u64>) -> Outcome {
        self.with_uring(offset.is_none(), |access| {
            let call = Call::write(access.item.as_fd(), bufs, offset);
            access.call(call, Direction::Write, total(bufs))
        })
    }

    /// `fsync`, or `fdatasync`. Parks.
    pub fn uring_sync(&self, data_only: bool) -> Outcome {
        self.with_uring(false, |access| access.uring.call(Call::sync(access.item.as_fd(), data_only), &|_| {}))
    }

    fn with_uring(&self, at_position: bool, body: impl FnOnce(Access<'_, T>) -> Outcome) -> Outcome {
        if at_position && !self.has_uring_at_position() {
            return None;
        }
        let outcome = Uring::with_current(|uring| {
            let turn = at_position.then(|| self.take_position());
            let Some(item) = self.0.gate.enter() else { return Some(Err(close::closed())) };
            body(Access { uring, item: &item, turn })
        })?;
        wait::checkpoint();
        Some(outcome.map_err(|error| self.explain(error)))
    }

    fn take_position(&self) -> PositionGuard<'_> {
        let lock = &self.0.turns[Direction::Read as usize];
        lock.lock(WaitReason::IoTurn);
        PositionGuard(lock)
    }
}

/// The right to use a file's position, until it is dropped.
struct PositionGuard<'a>(&'a RawMutex);

impl Drop for PositionGuard<'_> {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

/// What one call has: the io_uring, the open file, and the turn if it needs one.
struct Access<'a, T> {
    uring: &'a Uring,
    item: &'a T,
    turn: Option<PositionGuard<'a>>,
}

impl<T: AsFd> Access<'_, T> {
    /// Makes a call for `len` bytes, and leaves the turn to whoever ends it. Parks.
    fn call(self, call: Call<'_>, direction: Direction, len: usize) -> Outcome {
        let Some(turn) = self.turn else { return self.uring.call(call, &|_| {}) };
        let (turn, position) = (ManuallyDrop::new(turn), Position::of(self.item.as_fd()));
        self.uring.call(call, &|count| {
            if 0 < count && count < len {
                position.catch_up(count, direction == Direction::Write);
            }
            turn.0.unlock();
        })
    }
}

fn total(bufs: &[impl Deref<Target = [u8]>]) -> usize {
    bufs.iter().map(|buf| buf.len()).sum()
}

/// Whether the caller is a goroutine whose file calls can go through an io_uring.
#[inline]
pub fn has_uring() -> bool {
    Uring::with_current(|_| Some(())).is_some()
}

/// Never inlined, because `call` may read errno.
#[inline(never)]
fn attempt(call: impl FnOnce() -> Outcome) -> Outcome {
    call()
}
