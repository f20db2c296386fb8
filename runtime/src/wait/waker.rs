//! Futures' wakers as waiters.
//!
//! The scheduler may not call a `Waker`, which is user code. But most are those of `block_on`, and
//! those it can recognise and turn into the goroutine that is parked behind them.
#![allow(unsafe_code)]

use super::{Slot, Waiter};
use std::ptr;
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};

// SAFETY: in each of these, `data` is an `Arc<Slot>` that the waker owns.
static SLOT_WAKER: RawWakerVTable = unsafe {
    RawWakerVTable::new(
        |data| {
            Arc::increment_strong_count(data.cast::<Slot>());
            RawWaker::new(data, &SLOT_WAKER)
        },
        |data| Arc::from_raw(data.cast::<Slot>()).notify(),
        |data| (*data.cast::<Slot>()).notify(),
        |data| Arc::decrement_strong_count(data.cast::<Slot>()),
    )
};

/// A waker that notifies `slot`. It owns the slot and not a goroutine, so it may fire at any later time.
pub(crate) fn slot_waker(slot: Arc<Slot>) -> Waker {
    // SAFETY: the table is for an `Arc<Slot>`, which is `Send` and `Sync`.
    unsafe { Waker::new(Arc::into_raw(slot).cast(), &SLOT_WAKER) }
}

impl Waiter {
    /// What is left to do to wake `waker`. It runs no user code.
    pub(crate) fn from_waker(waker: Waker) -> Option<Waiter> {
        if ptr::eq(waker.vtable(), &SLOT_WAKER) {
            // SAFETY: a waker with this table owns the slot that its data points to.
            unsafe { &*waker.data().cast::<Slot>() }.set_ready()
        } else {
            Some(Waiter::Future(Box::new(waker)))
        }
    }
}
