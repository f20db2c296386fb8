//! Every way into and out of the run queues. Each move is made inside a [`Trace`], so a trace shows the
//! queues exactly as they were.

use super::p::P;
use super::{G, Sched};
use crate::shim::count_write;
use crate::trace::{Event, Queue, Source, Trace, Why};

/// Ways in.
impl Sched {
    /// Queues `g` to run next on `p`. The one that was there goes to the ring.
    #[inline(always)]
    pub(super) fn runq_put_next(&self, p: &mut P, g: G, why: Why) {
        if self.config.debug.no_runnext {
            return self.runq_put_cold(p, g, why);
        }
        // In one piece, or a trace that has dropped its start could lose track of the displaced one.
        self.traced(move |trace| {
            trace.enqueue(|| g.identity(), None, Queue::Runnext(p.id), why);
            if let Some(displaced) = p.runq.swap_next(g) {
                self.put_in_ring(trace, p, displaced, None, Why::Displaced);
            }
        });
    }

    #[inline]
    pub(super) fn runq_put(&self, p: &mut P, g: G, why: Why) {
        self.traced(move |trace| self.put_in_ring(trace, p, g, None, why));
    }

    #[cold]
    fn runq_put_cold(&self, p: &mut P, g: G, why: Why) {
        self.runq_put(p, g, why);
    }

    pub(super) fn global_put(&self, g: G, why: Why) {
        self.put_in_global(&mut self.trace(), g, None, why);
    }

    /// A full ring sends its older half to the global queue, and `g` behind them.
    #[inline(always)]
    fn put_in_ring(&self, trace: &mut Trace<'_>, p: &mut P, g: G, from: Option<Queue>, why: Why) {
        let ring = Queue::Local(p.id);
        match p.runq.make_room() {
            Ok(tail) => {
                trace.enqueue(|| g.identity(), from, ring, why);
                tail.fill(g);
            }
            Err(older_half) => {
                self.overflow(trace, ring, older_half);
                self.put_in_global(trace, g, from, why);
            }
        }
    }

    #[cold]
    fn overflow(&self, trace: &mut Trace<'_>, ring: Queue, gs: impl Iterator<Item = G>) {
        gs.for_each(|g| self.put_in_global(trace, g, Some(ring), Why::Overflow));
    }

    #[inline]
    pub(super) fn put_in_global(&self, trace: &mut Trace<'_>, g: G, from: Option<Queue>, why: Why) {
        trace.enqueue(|| g.identity(), from, Queue::Global, why);
        count_write(&self.global);
        self.global.push(g);
    }

    #[inline]
    fn pop_global(&self) -> Option<G> {
        self.global.pop().inspect(|_| count_write(&self.global))
    }
}

/// Ways out, to be run with `p`.
impl Sched {
    #[inline]
    pub(super) fn runnext_get(&self, p: &mut P, source: Source) -> Option<G> {
        self.pick(p, Queue::Runnext(p.id), source, |p| p.runq.pop_next())
    }

    #[inline]
    pub(super) fn runq_get(&self, p: &mut P, source: Source) -> Option<G> {
        self.pick(p, Queue::Local(p.id), source, |p| p.runq.pop())
    }

    pub(super) fn global_get(&self, p: &mut P, source: Source) -> Option<G> {
        self.pick(p, Queue::Global, source, |_| self.pop_global())
    }

    pub(super) fn runnext_steal(&self, p: &mut P, victim: usize) -> Option<G> {
        self.pick(p, Queue::Runnext(victim), Source::Stolen, |_| self.ps[victim].runq.steal_runnext())
    }

    /// Takes the older half of `victim`'s ring: one to run, and the rest for `p`'s own, which is empty.
    pub(super) fn runq_steal(&self, p: &mut P, victim: usize) -> Option<G> {
        let (mut trace, from, to) = (self.trace(), Queue::Local(victim), Queue::Local(p.id));
        let first = p.runq.steal_from(&self.ps[victim].runq)?;
        if trace.is_on() {
            trace.record(|| Event::Pick { g: first.id(), p: p.id, from, source: Source::Stolen });
            p.runq.go_round(|_, g| {
                trace.enqueue(|| g.identity(), Some(from), to, Why::Stolen);
                Some(g)
            });
        }
        Some(first)
    }

    /// Takes the goroutine at `position` in the ring, and leaves the others in their order.
    pub(crate) fn runq_draw(&self, p: &mut P, position: usize) -> Option<G> {
        self.pick(p, Queue::Local(p.id), Source::Seed, |p| {
            let mut drawn = None;
            p.runq.go_round(|at, g| if at == position { drawn.replace(g) } else { Some(g) });
            drawn
        })
    }

    #[inline]
    fn pick(&self, p: &mut P, from: Queue, source: Source, take: impl FnOnce(&mut P) -> Option<G>) -> Option<G> {
        self.traced(move |trace| take(p).inspect(|g| trace.record(|| Event::Pick { g: g.id(), p: p.id, from, source })))
    }
}

/// Moves to `p`'s ring from another queue.
impl Sched {
    pub(super) fn demote_runnext(&self, p: &mut P) {
        let mut trace = self.trace();
        if let Some(g) = p.runq.pop_next() {
            self.put_in_ring(&mut trace, p, g, Some(Queue::Runnext(p.id)), Why::SliceOver);
        }
    }

    pub(crate) fn refill_from_global(&self, p: &mut P, most: usize) {
        let mut trace = self.trace();
        for g in (0..most).map_while(|_| self.pop_global()) {
            self.put_in_ring(&mut trace, p, g, Some(Queue::Global), Why::Batch);
        }
    }

    /// For a thief whose own ring is not empty. It may miss in a race.
    pub(super) fn steal_one(&self, p: &mut P, victim: usize) {
        let (mut trace, theirs) = (self.trace(), &self.ps[victim].runq);
        let oldest = theirs.steal_oldest().map(|g| (g, Queue::Local(victim)));
        if let Some((g, from)) = oldest.or_else(|| Some((theirs.steal_runnext()?, Queue::Runnext(victim)))) {
            self.put_in_ring(&mut trace, p, g, Some(from), Why::Stolen);
        }
    }
}
