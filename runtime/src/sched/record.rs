//! How the scheduler records its decisions in a [trace](crate::trace). With tracing off, each costs one branch.

use super::m::CurrentM;
use super::{Goroutine, Sched};
use crate::trace::{Actor, Event, Trace, Tracer};
use std::sync::Arc;

impl Sched {
    #[inline]
    pub(super) fn trace(&self) -> Trace<'_> {
        self.tracer.as_deref().map_or(Trace::OFF, Tracer::begin)
    }

    /// Does `deed` inside a [`Trace`]. It is compiled twice, so that the copy for tracing off has no further branch.
    #[inline(always)]
    pub(super) fn traced<T>(&self, deed: impl FnOnce(&mut Trace<'_>) -> T) -> T {
        #[cold]
        #[inline(never)]
        fn recorded<T>(sched: &Sched, deed: impl FnOnce(&mut Trace<'_>) -> T) -> T {
            deed(&mut sched.trace())
        }

        if self.tracer.is_some() { recorded(self, deed) } else { deed(&mut { Trace::OFF }) }
    }

    #[inline]
    pub(crate) fn record(&self, event: impl FnOnce() -> Event) {
        if let Some(tracer) = &self.tracer {
            tracer.record(event());
        }
    }

    /// Writes the trace, if there is one, for the last time.
    pub(crate) fn finish_trace(&self) {
        self.tracer.iter().for_each(|tracer| tracer.finish());
    }
}

/// The caller, if it is an M of the `Sched` at the address `runtime`.
pub(super) fn acting_m(runtime: usize) -> Option<Actor> {
    let m = CurrentM::get().filter(|m| Arc::as_ptr(&m.sched).addr() == runtime)?;
    Some(Actor::M { m: m.id.get(), g: m.g().map(Goroutine::id) })
}
