//! Keeping one goroutine still, so that an inspector can read it while the rest of the runtime goes on.
//!
//! A goroutine's record and stack can be read while it is parked, provided that no M resumes or frees
//! it meanwhile. A lock for that would cost every switch. So Ms take it only while a flag is up, and
//! the inspector, having raised the flag, waits until each M is sure to see it:
//!
//! - An M whose P is on loan sees it when it takes the P back, because the inspector has written to
//!   the loan's word since.
//! - An M that takes an idle P, or works with none, takes a lock that the inspector has held since.
//! - An M that has its P in hand is waited for, until it is one of the above.

use crate::sched::idle::Idle;
use crate::sched::p::loan::Loan;
use crate::sched::world::World;
use crate::shim::{AtomicBool, Condvar, Lock, MutexGuard, thread};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{mem, ptr};

#[derive(Default)]
pub(crate) struct Inspection {
    is_under_way: AtomicBool,
    one_at_a_time: Lock<()>,
    target: Lock<Target>,
    has_moved_on: Condvar,
}

#[derive(Default)]
struct Target {
    /// The address of the record that is being looked at.
    record: usize,
    is_awaited: bool,
}

/// The right to freeze goroutines, once [`Freezer::wait_for_ms`] has returned.
pub(crate) struct Freezer<'a> {
    inspection: &'a Inspection,
    _only_one: MutexGuard<'a, ()>,
}

impl Inspection {
    #[inline]
    pub(crate) fn is_under_way(&self) -> bool {
        self.is_under_way.load(Acquire)
    }

    /// Calls `change`, which makes the goroutine at `record` running or dead, once nobody is looking at it.
    #[inline]
    pub(crate) fn undisturbed<G, T>(&self, record: *const G, change: impl FnOnce() -> T) -> T {
        let _guard = self.is_under_way().then(|| self.wait_out(record.addr()));
        change()
    }

    #[cold]
    fn wait_out(&self, record: usize) -> MutexGuard<'_, Target> {
        let mut target = self.target.lock();
        while target.record == record {
            target.is_awaited = true;
            target = self.has_moved_on.wait(target).unwrap_or_else(PoisonError::into_inner);
        }
        target
    }

    fn move_on(&self) {
        if mem::take(&mut *self.target.lock()).is_awaited {
            self.has_moved_on.notify_all();
        }
    }

    /// Raises the flag. It is `None` if another inspector is at work, unless the caller `may_wait`.
    pub(crate) fn begin(&self, may_wait: bool) -> Option<Freezer<'_>> {
        let _only_one = if may_wait { self.one_at_a_time.lock() } else { self.one_at_a_time.try_lock()? };
        self.is_under_way.store(true, Relaxed);
        Some(Freezer { inspection: self, _only_one })
    }
}

impl Freezer<'_> {
    /// Returns when every M is sure to see the flag. `loans` are in the order of the Ps' ids.
    pub(crate) fn wait_for_ms<'l, T: 'l, P, M>(
        &self,
        world: &World,
        idle: &Idle<P, M>,
        loans: impl Iterator<Item = &'l Loan<T>>,
        id_of: impl Fn(&P) -> usize,
    ) {
        world.wait_for_entrants();
        for (id, loan) in loans.enumerate() {
            while !(loan.publish_to_borrower() || idle.any_p(|p| id_of(p) == id)) {
                thread::yield_now();
            }
        }
    }

    /// Calls `look` with what `status` gives, if anything. No M makes `record` running or dead meanwhile.
    pub(crate) fn freeze<G, S>(&mut self, record: &G, status: impl FnOnce() -> Option<S>, look: impl FnOnce(S)) {
        let mut target = self.inspection.target.lock();
        if let Some(status) = status() {
            target.record = ptr::from_ref(record).addr();
            drop(target);
            crate::defer!(self.inspection.move_on());
            look(status);
        }
    }
}

impl Drop for Freezer<'_> {
    fn drop(&mut self) {
        self.inspection.is_under_way.store(false, Release);
    }
}
