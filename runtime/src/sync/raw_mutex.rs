//! The lock protocol, without the data.
//!
//! A free lock goes to whoever asks first, even past a line of waiters. That keeps a hot lock on the
//! processor that has it in cache. Unlocking wakes one waiter to *compete*, and sets `WOKEN` so that
//! no more are woken until that one has run. A waiter that loses goes back to the front. Once it has
//! waited a millisecond it is *starving*, and the next unlock hands it the lock without freeing it.
//!
//! `QUEUED` changes only under the line's own lock, and is set only while `LOCKED` is. So the
//! unlocker either sees it and looks in the line, or has unlocked first, and the waiter tries again.

use crate::clock::Moment;
use crate::shim::{AtomicBool, AtomicU32, const_fn};
use crate::wait::{self, Monitor, Place, WaitReason};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

const LOCKED: u32 = 1;
const QUEUED: u32 = 2;
const WOKEN: u32 = 4;

const SPINS: u32 = if cfg!(loom) { 0 } else { 4 };
const PAUSES_PER_SPIN: u32 = 16;
const STARVING_AFTER: Duration = Duration::from_millis(if cfg!(loom) { 0 } else { 1 });

pub(crate) struct RawMutex {
    state: AtomicU32,
    line: Monitor<(), Ticket>,
    /// Whether the waiter that was claimed last was given the lock, and not just woken.
    handed_over: AtomicBool,
}

struct Ticket {
    is_starving: bool,
}

/// Unlocks when dropped.
pub(crate) struct Unlock<'a>(&'a RawMutex);

impl RawMutex {
    const_fn! {
        pub(crate) fn new() -> RawMutex {
            RawMutex { state: AtomicU32::new(0), line: Monitor::new(()), handed_over: AtomicBool::new(false) }
        }
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> bool {
        self.state.fetch_or(LOCKED, Acquire) & LOCKED == 0
    }

    /// Returns false if `deadline` comes first.
    #[inline]
    pub(crate) fn lock_until(&self, reason: WaitReason, deadline: Moment) -> bool {
        self.try_lock() || self.lock_contended(reason, deadline)
    }

    /// Parks.
    #[inline]
    pub(crate) fn lock(&self, reason: WaitReason) {
        wait::checkpoint();
        self.lock_until(reason, Moment::NEVER);
    }

    #[cold]
    fn lock_contended(&self, reason: WaitReason, deadline: Moment) -> bool {
        // While this is `WOKEN`, that bit is ours to clear.
        let mut woken = 0;
        let mut first_wait = None;
        loop {
            self.spin();
            let line = self.line.lock();
            let lock_or_queue =
                |state| Some(if state & LOCKED == 0 { state | LOCKED } else { state | QUEUED } & !woken);
            if self.state.fetch_update(Acquire, Relaxed, lock_or_queue).is_ok_and(|state| state & LOCKED == 0) {
                return true;
            }
            let now = Moment::now();
            let place = if first_wait.is_some() { Place::Front } else { Place::Back };
            let is_starving = first_wait.is_some_and(|first| now.since(first) >= STARVING_AFTER);
            first_wait.get_or_insert(now);
            if line
                .wait_or_settle(place, Ticket { is_starving }, reason, deadline, |was_claimed| {
                    self.pass_on(was_claimed)
                })
                .is_none()
            {
                return false;
            }
            if self.handed_over.load(Relaxed) {
                return true;
            }
            woken = WOKEN;
        }
    }

    fn spin(&self) {
        for _ in 0..if wait::can_spin() { SPINS } else { 0 } {
            if self.state.load(Relaxed) & LOCKED == 0 {
                return;
            }
            (0..PAUSES_PER_SPIN).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Anyone may unlock, on behalf of whoever locked. Never parks.
    #[inline]
    pub(crate) fn unlock(&self) {
        let unlock_quietly = |state| (state & (QUEUED | WOKEN) != QUEUED).then_some(state & !LOCKED);
        if self.state.fetch_update(Release, Relaxed, unlock_quietly).is_err() {
            self.unlock_and_wake();
        }
    }

    #[cold]
    fn unlock_and_wake(&self) {
        let mut line = self.line.lock();
        let waiter = line.claim_first();
        let queued = if line.has_waiters() { QUEUED } else { 0 };
        let hands_over = waiter.as_ref().is_some_and(|ticket| ticket.is_starving);
        self.handed_over.store(hands_over, Relaxed);
        // With the lock and the line both held, nobody else changes the state.
        let fate = if hands_over {
            LOCKED
        } else if waiter.is_some() {
            WOKEN
        } else {
            0
        };
        self.state.swap(queued | fate, Release);
        drop(line);
    }

    /// Does what a waiter owed, which was claimed and then abandoned before it could run.
    fn pass_on(&self, was_claimed: bool) {
        if !was_claimed {
            return;
        }
        // Under the line's lock. Or the read could follow the clearing of `WOKEN`, and see the next unlock's answer.
        let line = self.line.lock();
        let has_lock = self.handed_over.load(Relaxed);
        drop(line);
        self.state.fetch_and(!WOKEN, Relaxed);
        if has_lock || self.try_lock() {
            self.unlock();
        }
    }

    #[inline]
    pub(crate) fn unlock_on_drop(&self) -> Unlock<'_> {
        Unlock(self)
    }
}

impl Drop for Unlock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.unlock();
    }
}
