//! The word through which a waiter meets its waker. A PollDesc's `rg` and `wg` are two of these.
//!
//! ```text
//!            1 prepare             2 commit
//!   pdNil ---------------> pdWait ----------> a waiter
//!
//!   3 pdWait   -> pdReady   set_ready: the event came before the waiter had parked
//!   4 pdWait   -> pdNil     interrupt: a time-out or a close came before it had parked
//!   5 a waiter -> pdReady   set_ready: the caller must wake it
//!   6 a waiter -> pdNil     interrupt: the caller must wake it
//!   7 pdReady  -> pdNil     prepare, finish or clear: the waiter consumes the event
//!   8 pdNil    -> pdReady   set_ready: nobody waits, so the event is kept for the next wait
//! ```
//!
//! A goroutine cannot publish itself, because a waker would resume it while it was still on its
//! stack. So it only announces the wait (1), and the scheduler publishes it after the switch (2).
//!
//! An event cannot be lost in between, because it leaves pdReady behind whatever it finds. An
//! interrupt leaves nothing behind, and that is what pdWait is for:
//!
//! | The waiter                       | The interrupter                 |
//! |----------------------------------|---------------------------------|
//! | W1. pdNil -> pdWait              | I1. store the cause             |
//! | W2. look for a cause to give up  | I2. pdWait or a waiter -> pdNil |
//! | W3. pdWait -> a waiter, or retry |                                 |
//!
//! If W2 misses I1, then I2 comes after W1. Either it finds the waiter and wakes it, or it finds
//! pdWait and makes W3 fail. That needs a full fence between the steps on each side, which is the
//! business of whoever has a cause to store: see `PollDesc`.
#![allow(unsafe_code)]

use super::Waiter;
use super::waiter::THREAD_TAG;
use crate::shim::{AtomicUsize, const_fn};
use crate::trace::SlotState;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const PD_NIL: usize = 0;
const PD_READY: usize = 1;
const PD_WAIT: usize = 2;

/// One waiter at a time may use a slot. Any number of wakers may.
///
/// The waiter may free the slot as soon as it sees a change, so each method touches it last in the
/// atomic operation that makes the change.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct Slot(AtomicUsize);

impl Slot {
    const_fn! {
        pub(crate) fn new() -> Slot {
            Slot(AtomicUsize::new(PD_NIL))
        }
    }

    /// A slot that is already at pdWait, for a wait that has not been shown to anyone yet.
    #[inline]
    pub(crate) fn prepared() -> Slot {
        Slot(AtomicUsize::new(PD_WAIT))
    }

    /// Announces a wait (1). Returns false if there is an event to consume instead (7).
    #[inline]
    pub(crate) fn prepare(&self) -> bool {
        match self.0.compare_exchange(PD_NIL, PD_WAIT, AcqRel, Acquire) {
            Ok(_) => true,
            Err(PD_READY) => !self.finish(),
            Err(_) => crate::fatal(format_args!("two waiters in one slot")),
        }
    }

    /// Publishes the waiter (2), or hands it back if the wait is already over.
    #[inline]
    pub(crate) fn commit(&self, waiter: Waiter) -> Result<(), Waiter> {
        let word = waiter.into_word();
        match self.0.compare_exchange(PD_WAIT, word, AcqRel, Acquire) {
            Ok(_) => Ok(()),
            // SAFETY: the word was not published, so it is still ours.
            Err(_) => Err(unsafe { Waiter::from_word(word) }),
        }
    }

    /// Records the event (3, 5, 8), and returns the waiter that the caller must now wake.
    #[inline]
    #[must_use]
    pub(crate) fn set_ready(&self) -> Option<Waiter> {
        // SAFETY: the swap took the word out, so nobody else has it.
        unsafe { waiter_in(self.0.swap(PD_READY, AcqRel)) }
    }

    /// Ends a wait with no event (4, 6), and returns the waiter that the caller must now wake.
    #[inline]
    #[must_use]
    pub(crate) fn interrupt(&self) -> Option<Waiter> {
        let taken = self.0.fetch_update(AcqRel, Acquire, |word| (word >= PD_WAIT).then_some(PD_NIL));
        // SAFETY: the exchange took the word out, so nobody else has it.
        unsafe { waiter_in(taken.ok()?) }
    }

    /// Ends the waiter's use of the slot, and says whether the event came (7).
    #[inline]
    pub(crate) fn finish(&self) -> bool {
        self.0.swap(PD_NIL, AcqRel) == PD_READY
    }

    /// Forgets an old event (7), when the caller is about to look for itself.
    #[inline]
    pub(crate) fn clear(&self) {
        if self.0.load(Relaxed) == PD_READY {
            self.finish();
        }
    }

    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.0.load(Acquire) == PD_READY
    }

    /// Whether the event has come. If not, whoever records it will see the caller's earlier writes.
    pub(crate) fn is_ready_or_publish(&self) -> bool {
        self.0.fetch_add(0, AcqRel) == PD_READY
    }

    pub(crate) fn state(&self) -> SlotState {
        match self.0.load(Relaxed) {
            PD_NIL => SlotState::Nil,
            PD_READY => SlotState::Ready,
            PD_WAIT => SlotState::Wait,
            waiter if waiter & THREAD_TAG == 0 => SlotState::Goroutine,
            _ => SlotState::Thread,
        }
    }

    /// Records the event and wakes the waiter.
    #[inline]
    pub(crate) fn notify(&self) {
        if let Some(waiter) = self.set_ready() {
            waiter.wake();
        }
    }
}

/// # Safety
/// The caller took `word` out of a slot.
#[inline]
unsafe fn waiter_in(word: usize) -> Option<Waiter> {
    // SAFETY: only `commit` stores anything above pdWait.
    (word > PD_WAIT).then(|| unsafe { Waiter::from_word(word) })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::wait::waiter::Sleeper;

    fn word(slot: &Slot) -> usize {
        slot.0.load(Relaxed)
    }

    fn with_waiter(test: impl FnOnce(&Slot, &Sleeper)) {
        let (slot, sleeper) = (Slot::prepared(), Sleeper::new());
        // SAFETY: `sleeper` outlives the slot, and so the waiter.
        assert!(slot.commit(unsafe { sleeper.waiter() }).is_ok());
        test(&slot, &sleeper);
    }

    fn commit_is_refused(slot: &Slot) -> bool {
        let sleeper = Sleeper::new();
        // SAFETY: nothing wakes the waiter.
        slot.commit(unsafe { sleeper.waiter() }).is_err()
    }

    #[test]
    fn nil_to_wait() {
        let slot = Slot::new();
        assert!(slot.prepare());
        assert_eq!(word(&slot), PD_WAIT);
    }

    #[test]
    fn wait_to_waiter() {
        with_waiter(|slot, _| assert!(word(slot) > PD_WAIT));
    }

    #[test]
    fn wait_to_ready_refuses_the_commit() {
        let slot = Slot::prepared();
        assert!(slot.set_ready().is_none());
        assert!(commit_is_refused(&slot));
        assert!(slot.finish());
    }

    #[test]
    fn wait_to_nil_refuses_the_commit() {
        let slot = Slot::prepared();
        assert!(slot.interrupt().is_none());
        assert_eq!(word(&slot), PD_NIL);
        assert!(commit_is_refused(&slot));
        assert!(!slot.finish());
    }

    #[test]
    fn waiter_to_ready_gives_the_waiter_once() {
        with_waiter(|slot, sleeper| {
            slot.set_ready().unwrap().wake();
            assert!(sleeper.is_woken());
            assert!(slot.set_ready().is_none() && slot.interrupt().is_none());
            assert_eq!(word(slot), PD_READY);
        });
    }

    #[test]
    fn waiter_to_nil_gives_the_waiter_once() {
        with_waiter(|slot, sleeper| {
            slot.interrupt().unwrap().wake();
            assert!(sleeper.is_woken());
            assert!(slot.interrupt().is_none());
            assert_eq!(word(slot), PD_NIL);
        });
    }

    #[test]
    fn ready_to_nil_consumes_the_event() {
        let slot = Slot(AtomicUsize::new(PD_READY));
        assert!(!slot.prepare());
        assert_eq!(word(&slot), PD_NIL);
    }

    #[test]
    fn nil_to_ready_keeps_an_early_event() {
        let slot = Slot::new();
        assert!(slot.set_ready().is_none());
        assert!(slot.interrupt().is_none());
        assert_eq!(word(&slot), PD_READY);
    }
}
