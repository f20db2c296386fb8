//! The two ways to wait, so that the engine is written once for goroutines and for futures.

use crate::{AnyConn, Conn};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_runtime::sync::{Mutex, MutexGuard};
use std::io::{self, ErrorKind};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::PoisonError;
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy)]
pub(super) enum Mode<'a> {
    /// Parks, and is never pending.
    Parking,
    /// Never parks.
    Polling(&'a Waker),
}

impl Mode<'_> {
    pub(super) fn read(self, mut conn: &AnyConn, buf: &mut [u8]) -> Poll<io::Result<usize>> {
        match self {
            Mode::Parking => Poll::Ready(uninterrupted(|| Conn::read(conn, buf))),
            Mode::Polling(waker) => Pin::new(&mut conn).poll_read(&mut Context::from_waker(waker), buf),
        }
    }

    pub(super) fn write(self, mut conn: &AnyConn, buf: &[u8]) -> Poll<io::Result<usize>> {
        match self {
            Mode::Parking => Poll::Ready(uninterrupted(|| Conn::write(conn, buf))),
            Mode::Polling(waker) => Pin::new(&mut conn).poll_write(&mut Context::from_waker(waker), buf),
        }
    }

    pub(super) fn flush(self, mut conn: &AnyConn) -> Poll<io::Result<()>> {
        match self {
            Mode::Parking => Poll::Ready(uninterrupted(|| Conn::flush(conn))),
            Mode::Polling(waker) => Pin::new(&mut conn).poll_flush(&mut Context::from_waker(waker)),
        }
    }

    /// Ends the writing half of `conn`, if it has halves.
    pub(super) fn shut_writing(self, mut conn: &AnyConn) -> Poll<io::Result<()>> {
        match self {
            Mode::Parking => Poll::Ready(match conn.shutdown(std::net::Shutdown::Write) {
                // The peer may have closed already, in answer to our close_notify.
                Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotConnected) => Ok(()),
                result => result,
            }),
            Mode::Polling(waker) => Pin::new(&mut conn).poll_close(&mut Context::from_waker(waker)),
        }
    }
}

/// The result of a call that was made in [`Mode::Parking`].
pub(super) fn parked<T>(outcome: Poll<T>) -> T {
    match outcome {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a call that parks is never pending"),
    }
}

fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Tasks that wait for something other than the connection.
#[derive(Default)]
pub(super) struct Wakers(std::sync::Mutex<Vec<Waker>>);

impl Wakers {
    pub(super) fn add(&self, waker: &Waker) {
        let mut wakers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }

    pub(super) fn wake(&self) {
        let wakers = mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// A lock that a goroutine may hold while it is parked, and that a future may wait for.
#[derive(Default)]
pub(super) struct PollableMutex<T> {
    value: Mutex<T>,
    waiting: Wakers,
}

/// Fields drop in order, so the lock is free by the time that the tasks are woken.
pub(super) struct PollableGuard<'a, T> {
    value: MutexGuard<'a, T>,
    _wake: WakeOnDrop<'a>,
}

struct WakeOnDrop<'a>(&'a Wakers);

impl<T> PollableMutex<T> {
    pub(super) fn take(&self, mode: Mode<'_>) -> Poll<PollableGuard<'_, T>> {
        let Mode::Polling(waker) = mode else { return Poll::Ready(self.guard(self.value.lock())) };
        let guard = self.try_take().or_else(|| {
            self.waiting.add(waker);
            // The holder may have left before the waker was in place.
            self.try_take()
        });
        guard.map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn try_take(&self) -> Option<PollableGuard<'_, T>> {
        self.value.try_lock().map(|value| self.guard(value))
    }

    fn guard<'a>(&'a self, value: MutexGuard<'a, T>) -> PollableGuard<'a, T> {
        PollableGuard { value, _wake: WakeOnDrop(&self.waiting) }
    }
}

impl<T> Deref for PollableGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for PollableGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.wake();
    }
}
