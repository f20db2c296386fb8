//! Looking at goroutines from outside, while the rest of the runtime goes on. [`freeze`] keeps each one still.
#![allow(unsafe_code)]

use crate::report::Identity;
use crate::sched::g::freeze;
use crate::sched::{Goroutine, Sched, Status};
use crate::wait::WaitReason;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

const ROOM_FOR_A_LOOK: usize = 4 << 10;

/// The right to look at a runtime's goroutines. Its holder must not park.
pub(crate) struct Inspector<'a> {
    sched: &'a Sched,
    freezer: freeze::Freezer<'a>,
}

pub(crate) fn inspect(sched: &Sched) -> Inspector<'_> {
    begin(sched, true).expect("it waits")
}

/// For sysmon, which does not wait for the end of a dump.
pub(crate) fn try_inspect(sched: &Sched) -> Option<Inspector<'_>> {
    begin(sched, false)
}

fn begin(sched: &Sched, may_wait: bool) -> Option<Inspector<'_>> {
    let freezer = sched.inspection.begin(may_wait)?;
    freezer.wait_for_ms(&sched.world, &sched.idle, sched.ps.iter().map(|p| &p.loan), |p| p.id);
    Some(Inspector { sched, freezer })
}

impl Inspector<'_> {
    pub(crate) fn for_each(&mut self, mut visit: impl FnMut(&Subject<'_>)) {
        self.sched.gs.for_each(|record| self.visit(record, &mut visit));
    }

    /// Calls `visit` if `record` is a live goroutine of this runtime.
    pub(crate) fn visit(&mut self, record: &Goroutine, visit: impl FnOnce(&Subject<'_>)) {
        assert!(ptr::eq(record.sched(), self.sched));
        let if_alive = || Some(record.status()).filter(|&status| status != Status::Dead);
        self.freezer.freeze(record, if_alive, |status| visit(&Subject { record, status }));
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
