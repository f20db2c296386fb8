//! Looking at goroutines from outside, while the rest of the runtime goes on.
//!
//! A goroutine's record and stack can be read while it is parked, provided that no M resumes or frees
//! it meanwhile. A lock for that would cost every switch. So Ms take it only while a flag is up, and
//! the inspector, having raised the flag, waits until each M is sure to see it:
//!
//! - An M whose P is on loan sees it when it takes the P back, because the inspector has written to
//!   the loan's word since.
//! - An M that takes an idle P, or works with none, takes a lock that the inspector has held since.
//! - An M that has its P in hand is waited for, until it is one of the above.
#![allow(unsafe_code)]

use crate::report::Identity;
use crate::sched::{Goroutine, Sched, Status};
use crate::shim::MutexGuard;
use crate::wait::WaitReason;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;
use std::{ptr, thread};

const ROOM_FOR_A_LOOK: usize = 4 << 10;

/// The right to look at a runtime's goroutines. Its holder must not park.
pub(crate) struct Inspector<'a> {
    sched: &'a Sched,
    _turn: MutexGuard<'a, ()>,
}

pub(crate) fn inspect(sched: &Sched) -> Inspector<'_> {
    begin(sched, sched.inspection.one_at_a_time.lock())
}

/// For sysmon, which does not wait for the end of a dump.
pub(crate) fn try_inspect(sched: &Sched) -> Option<Inspector<'_>> {
    sched.inspection.one_at_a_time.try_lock().map(|turn| begin(sched, turn))
}

fn begin<'a>(sched: &'a Sched, turn: MutexGuard<'a, ()>) -> Inspector<'a> {
    sched.inspection.is_under_way.store(true, Relaxed);
    sched.world.wait_for_entrants();
    for (id, p) in sched.ps.iter().enumerate() {
        while !(p.loan.publish_to_borrower() || sched.idle.any_p(|idle| idle.id == id)) {
            thread::yield_now();
        }
    }
    Inspector { sched, _turn: turn }
}

impl Inspector<'_> {
    pub(crate) fn for_each(&mut self, mut visit: impl FnMut(&Subject<'_>)) {
        self.sched.gs.for_each(|record| self.visit(record, &mut visit));
    }

    /// Calls `visit` if `record` is a live goroutine of this runtime.
    pub(crate) fn visit(&mut self, record: &Goroutine, visit: impl FnOnce(&Subject<'_>)) {
        assert!(ptr::eq(record.sched(), self.sched));
        let target = &self.sched.inspection.target;
        let mut guard = target.lock();
        let status = record.status();
        if status != Status::Dead {
            *guard = ptr::from_ref(record).addr();
            drop(guard);
            crate::defer!(*target.lock() = 0);
            visit(&Subject { record, status });
        }
    }
}

impl Drop for Inspector<'_> {
    fn drop(&mut self) {
        self.sched.inspection.is_under_way.store(false, Release);
    }
}

/// A goroutine that cannot be resumed or freed for the moment. If it is running, it runs on.
pub(crate) struct Subject<'a> {
    record: &'a Goroutine,
    pub(crate) status: Status,
}

impl Subject<'_> {
    pub(crate) fn identity(&self) -> Identity<'_> {
        self.record.identity()
    }

    /// Why and for how long it has been parked.
    pub(crate) fn wait(&self) -> Option<(WaitReason, Duration)> {
        (self.status == Status::Waiting)
            .then(|| (self.record.wait_reason(), self.record.sched().parked_for(self.record)))
    }

    /// Calls `look` on this thread's stack, but as if from the goroutine's deepest frame, so that a
    /// backtrace walks through it. Says whether it could: the goroutine is suspended, and its stack is not full.
    pub(crate) fn look_from_stack(&self, look: &mut (dyn FnMut() + Send)) -> bool {
        // The visit puts a few small frames on that stack, which must not be what overflows it.
        let has_room =
            self.stack().is_some() && self.unused_stack().is_none_or(|unused| unused.len() >= ROOM_FOR_A_LOOK);
        if has_room {
            // SAFETY: it has switched out, and no M can resume it while it is a subject.
            unsafe { self.record.look_from_stack(look) };
        }
        has_room
    }

    /// The part of its stack that is below its frames. `None` unless it is suspended there, and not on a stack that
    /// the program has made.
    pub(crate) fn unused_stack(&self) -> Option<Range<usize>> {
        let (stack, end) = self.stack().zip(self.record.stack_pointer())?;
        stack.contains(&end).then_some(stack.start..end)
    }

    pub(crate) fn stack(&self) -> Option<Range<usize>> {
        matches!(self.status, Status::Waiting | Status::Runnable).then(|| self.record.stack())
    }
}
