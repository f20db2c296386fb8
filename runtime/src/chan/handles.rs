//! A channel as users hold it: whole, or one direction only.

use super::core::{Core, Side, Source};
use super::{RecvTimeoutError, SendError, SendTimeoutError, TryRecvError, TrySendError};
use crate::clock::Moment;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, ops};

/// Go's `chan T`: a queue that any number of goroutines and threads send to and receive from.
///
/// Clones are handles to one channel. Dropping them never closes it, and the last one drops what is still buffered.
/// Waiting senders, and waiting receivers, are served in their order of arrival.
///
/// ```
/// use gopark::{Chan, go};
///
/// # gopark::run(|| {
/// let squares = Chan::new(0);
/// let producer = squares.close_on_drop();
/// go(move || (1..=3).try_for_each(|n| producer.send(n * n)));
/// assert_eq!(squares.iter().sum::<i32>(), 14);
/// # });
/// ```
pub struct Chan<T>(pub(crate) Arc<Core<T>>);

/// Go's `chan<- T`: a handle that can only send and close.
pub struct Sender<T>(pub(crate) Arc<Core<T>>);

/// Go's `<-chan T`: a handle that can only receive.
pub struct Receiver<T>(pub(crate) Arc<Core<T>>);

impl<T> Chan<T> {
    /// A channel that buffers up to `capacity` values. With 0, a send waits for its receiver.
    ///
    /// A buffer of over 64 KiB is allocated as it fills, so `usize::MAX` makes a channel with no bound.
    #[doc(alias = "make")]
    pub fn new(capacity: usize) -> Chan<T> {
        Chan(Arc::new(Core::new(capacity, Moment::NEVER, Source::Senders)))
    }

    /// A handle for sending.
    pub fn sender(&self) -> Sender<T> {
        Sender(self.0.clone())
    }

    /// A handle for receiving.
    pub fn receiver(&self) -> Receiver<T> {
        Receiver(self.0.clone())
    }
}

macro_rules! any_handle {
    ($($handle:ident),*) => {$(
        impl<T> $handle<T> {
            /// How many values are in the buffer.
            pub fn len(&self) -> usize {
                self.0.locked().buffer.len()
            }

            /// Whether the buffer is empty.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many values the buffer can hold.
            #[doc(alias = "cap")]
            pub fn capacity(&self) -> usize {
                self.0.locked().capacity
            }

            /// Whether the channel has been closed. Its buffer may still hold values.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed()
            }
        }

        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                $handle(self.0.clone())
            }
        }

        /// Handles are equal if they are to the same channel.
        impl<T> PartialEq for $handle<T> {
            fn eq(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }
        }

        impl<T> Eq for $handle<T> {}

        impl<T> Hash for $handle<T> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                Arc::as_ptr(&self.0).hash(state);
            }
        }

        impl<T> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.0).finish()
            }
        }
    )*};
}

macro_rules! sending_handle {
    ($($handle:ident),*) => {$(
        impl<T> $handle<T> {
            /// Parks until a receiver has `value`, or the buffer has room for it.
            ///
            /// # Errors
            /// The value comes back if the channel is closed first.
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub fn send(&self, value: T) -> Result<(), SendError<T>> {
                let cell = Cell::new(Some(value));
                self.0.exchange(Side::Send, &cell, Moment::NEVER);
                sent(cell.into_inner())
            }

            /// Sends if that needs no wait. Never parks.
            ///
            /// # Errors
            /// The value comes back, as `Full`, or as `Disconnected` if the channel is closed.
            pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
                let cell = Cell::new(Some(value));
                let is_done = self.0.try_exchange(Side::Send, &cell);
                let error = if is_done { TrySendError::Disconnected } else { TrySendError::Full };
                cell.into_inner().map(error).map_or(Ok(()), Err)
            }

            /// Parks until a receiver has `value`, or the buffer has room for it, for at most `timeout`.
            ///
            /// # Errors
            /// The value comes back, as `Timeout`, or as `Disconnected` if the channel is closed.
            pub fn send_timeout(&self, value: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
                let cell = Cell::new(Some(value));
                let is_done = self.0.exchange(Side::Send, &cell, Moment::after(timeout));
                let error = if is_done { SendTimeoutError::Disconnected } else { SendTimeoutError::Timeout };
                cell.into_inner().map(error).map_or(Ok(()), Err)
            }

            /// Closes the channel. Senders get their values back, and receivers get what is buffered
            /// and then `None`. Closing twice is harmless. Never parks.
            pub fn close(&self) {
                self.0.close();
            }

            /// A sender that closes the channel when it is dropped, by a panic too.
            pub fn close_on_drop(&self) -> CloseGuard<T> {
                CloseGuard(Sender(self.0.clone()))
            }
        }
    )*};
}

macro_rules! receiving_handle {
    ($($handle:ident),*) => {$(
        impl<T> $handle<T> {
            /// Parks until there is a value. Gives `None` once the channel is closed and drained.
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub fn recv(&self) -> Option<T> {
                self.0.recv()
            }

            /// Receives if that needs no wait. Never parks.
            ///
            /// # Errors
            /// `Empty`, or `Disconnected` if the channel is closed and drained.
            pub fn try_recv(&self) -> Result<T, TryRecvError> {
                self.0.try_recv()
            }

            /// Parks until there is a value, for at most `timeout`.
            ///
            /// # Errors
            /// `Timeout`, or `Disconnected` if the channel is closed and drained.
            pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
                let cell = Cell::new(None);
                let is_done = self.0.exchange(Side::Receive, &cell, Moment::after(timeout));
                cell.into_inner().ok_or(if is_done { RecvTimeoutError::Disconnected } else { RecvTimeoutError::Timeout })
            }

            /// The values, until the channel is closed and drained. Each step parks.
            #[doc(alias = "range")]
            pub fn iter(&self) -> Iter<'_, T> {
                Iter(&self.0)
            }

            /// The values that can be had without waiting. Never parks.
            pub fn try_iter(&self) -> TryIter<'_, T> {
                TryIter(&self.0)
            }
        }

        impl<'a, T> IntoIterator for &'a $handle<T> {
            type Item = T;
            type IntoIter = Iter<'a, T>;

            fn into_iter(self) -> Iter<'a, T> {
                self.iter()
            }
        }

        impl<T> IntoIterator for $handle<T> {
            type Item = T;
            type IntoIter = IntoIter<T>;

            fn into_iter(self) -> IntoIter<T> {
                IntoIter(self.0)
            }
        }
    )*};
}

any_handle!(Chan, Sender, Receiver);
sending_handle!(Chan, Sender);
receiving_handle!(Chan, Receiver);

impl<T> From<Chan<T>> for Sender<T> {
    fn from(chan: Chan<T>) -> Self {
        Sender(chan.0)
    }
}

impl<T> From<Chan<T>> for Receiver<T> {
    fn from(chan: Chan<T>) -> Self {
        Receiver(chan.0)
    }
}

/// The result of a send that is over, from what is left in its cell.
#[inline]
pub(super) fn sent<T>(left: Option<T>) -> Result<(), SendError<T>> {
    left.map_or(Ok(()), |value| Err(SendError(value)))
}

impl<T> Core<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn recv(&self) -> Option<T> {
        let cell = Cell::new(None);
        self.exchange(Side::Receive, &cell, Moment::NEVER);
        cell.into_inner()
    }

    fn try_recv(&self) -> Result<T, TryRecvError> {
        let cell = Cell::new(None);
        let is_done = self.try_exchange(Side::Receive, &cell);
        cell.into_inner().ok_or(if is_done { TryRecvError::Disconnected } else { TryRecvError::Empty })
    }
}

/// A [`Sender`] that closes its channel when dropped: Go's `defer close(ch)`.
#[must_use = "the channel is closed when this is dropped"]
pub struct CloseGuard<T>(pub(super) Sender<T>);

impl<T> ops::Deref for CloseGuard<T> {
    type Target = Sender<T>;

    fn deref(&self) -> &Sender<T> {
        &self.0
    }
}

impl<T> Drop for CloseGuard<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<T> fmt::Debug for CloseGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CloseGuard").field(&self.0).finish()
    }
}

/// The iterator of [`Chan::iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Core<T>);

/// The iterator of [`Chan::try_iter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Core<T>);

/// Like [`Iter`], but it owns its handle.
#[derive(Debug)]
pub struct IntoIter<T>(Arc<Core<T>>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<T> {
        self.0.recv()
    }
}

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<T> {
        self.0.recv()
    }
}
