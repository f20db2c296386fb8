//! Waiting, for goroutines and plain threads alike.
//!
//! - A [`Waiter`] is the right to wake one goroutine, thread or future, once.
//! - A [`Slot`] is the word through which a waiter meets its waker. Every wait goes through one.
//! - A [`WaitList`] lines up waits, and a [`Monitor`] is such a line behind a lock.
//!
//! Everything that waits is built from these, so no lock or socket knows which kind it serves.

mod list;
mod monitor;
mod slot;
mod waiter;
mod waker;

pub(crate) use list::{Claimed, Crowd, Node, Wait, WaitList};
pub(crate) use monitor::{Monitor, MonitorGuard, Place};
pub(crate) use slot::Slot;
pub(crate) use waiter::{Until, Waiter, park_on};
pub(crate) use waker::slot_waker;

/// Why a goroutine is parked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum WaitReason {
    Sleep,
    Join,
    WaitGroup,
    ChanReceive,
    ChanSend,
    Select,
    Mutex,
    RwLock,
    Condvar,
    Semaphore,
    Once,
    /// For a future's waker, in `block_on`.
    Future,
    /// For the poller to say that a descriptor is ready.
    Io,
    /// For another reader or writer of the same descriptor to finish.
    IoTurn,
    /// For system calls on a closing descriptor to return.
    Close,
}
