//! A count of permits, given out first come, first served. `Semaphore` and `RwLock` stand on it.
//!
//! The count shares a word with `QUEUED`, which changes only under the line's lock. While it is set,
//! nobody takes permits but the line's holder, so a large request is not starved by small ones. A
//! releaser adds its permits and reads the bit in one step, so it cannot miss a waiter.

use crate::shim::{AtomicUsize, const_fn};
use crate::wait::{Claims, Monitor, MonitorGuard, Place, Until, WaitReason};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const QUEUED: usize = 1;
const ONE: usize = 2;

pub(super) struct Permits {
    state: AtomicUsize,
    /// Each waiter's data is the number that it asks for.
    line: Monitor<(), usize>,
}

impl Permits {
    pub(super) const MAX: usize = usize::MAX / ONE;

    const_fn! {
        pub(super) fn new(count: usize) -> Permits {
            Permits { state: AtomicUsize::new(count * ONE), line: Monitor::new(()) }
        }
    }

    pub(super) fn available(&self) -> usize {
        self.state.load(Acquire) / ONE
    }

    #[inline]
    pub(super) fn try_acquire(&self, count: usize) -> bool {
        self.state.fetch_update(Acquire, Relaxed, |state| take(state, count)).is_ok()
    }

    /// Returns false if `until` comes first.
    #[inline]
    pub(super) fn acquire(&self, count: usize, reason: WaitReason, until: impl Until) -> bool {
        self.try_acquire(count) || self.acquire_contended(count, reason, until)
    }

    #[cold]
    fn acquire_contended(&self, count: usize, reason: WaitReason, until: impl Until) -> bool {
        let line = self.line.lock();
        let before = self.state.fetch_update(AcqRel, Acquire, |state| take(state, count).or(Some(state | QUEUED)));
        if before.is_ok_and(|state| take(state, count).is_some()) {
            return true;
        }
        let settle = |was_served| if was_served { self.release(count) } else { self.serve(self.line.lock()) };
        let is_served = line.wait_or_settle(Place::Back, count, reason, until, settle).is_some();
        if !is_served {
            // It may have been holding up smaller requests.
            self.serve(self.line.lock());
        }
        is_served
    }

    #[inline]
    pub(super) fn release(&self, count: usize) {
        if self.state.fetch_add(count * ONE, Release) & QUEUED != 0 {
            self.serve(self.line.lock());
        }
    }

    #[cold]
    fn serve(&self, mut line: MonitorGuard<'_, (), usize>) {
        let mut served = Claims::new();
        while let Some(waiter) = line.claim_first_if(|&count| count <= self.available()) {
            self.state.fetch_sub(*waiter * ONE, AcqRel);
            served.push(waiter);
        }
        if !line.has_waiters() {
            self.state.fetch_and(!QUEUED, Relaxed);
        }
        drop(line);
    }
}

/// The state after taking `count` without waiting, if that is allowed.
#[inline]
fn take(state: usize, count: usize) -> Option<usize> {
    if state & QUEUED == 0 { state.checked_sub(count * ONE) } else { None }
}
