//! What a spinner does: look through the other Ps for goroutines and due timers.
//!
//! Moving a goroutine to another processor costs it its cache, and puts whatever it shares with its
//! neighbours in contention. So a thief leaves alone a few goroutines that their own P will reach in
//! the next microseconds anyway.

use super::p::{P, SharedP};
use super::worker::Worker;
use super::{G, Sched};
use crate::clock::Moment;
use crate::trace::{Event, MState};
use std::time::Duration;
use std::{hint, mem, thread};

const PASSES: usize = 4;
/// The pause between passes, and how long a P gets to run its own `runnext`.
const PAUSE: Duration = Duration::from_micros(3);
/// A queue of up to this many is left to its P, if that gets through it in `TIME_TO_DRAIN`.
const SHORT_QUEUE: usize = 8;
const TIME_TO_DRAIN: Duration = Duration::from_micros(10);
/// How long a spinner sleeps beside a P that keeps up with its own work.
const NAP: Duration = Duration::from_micros(50);

/// How a visit to the other Ps ended.
enum Visit {
    Stolen(G),
    /// There was work, and its own P did it.
    Declined,
    Nothing,
}

impl Worker<'_> {
    pub(super) fn steal_work(&mut self, p: &mut P) -> Option<G> {
        let (sched, procs) = (self.sched, self.sched.ps.len());
        if procs == 1 || !(self.spinning || sched.idle.start_spinning(procs)) {
            return None;
        }
        if !mem::replace(&mut self.spinning, true) {
            sched.record(|| Event::MState(MState::Spinning));
        }
        loop {
            match self.steal_passes(p) {
                Visit::Stolen(g) => return Some(g),
                Visit::Declined if !sched.world.is_stopping() && !sched.inspection.is_under_way() => {}
                Visit::Declined | Visit::Nothing => return None,
            }
            // That P's next wake would rouse this M again, at the price of a system call to the P that
            // is working. Staying a spinner spares it that, and sleeping spares the processor.
            thread::sleep(NAP);
            if let Some(g) = self.own_timers(p).or_else(|| self.poll_network(p)) {
                return Some(g);
            }
        }
    }

    fn steal_passes(&mut self, p: &mut P) -> Visit {
        let (handovers, mut has_declined) = (self.handovers(), false);
        for pass in 1..=PASSES {
            // With every other P idle, no work can turn up, so one pass is enough.
            let is_last = pass == PASSES || has_declined || self.sched.idle.idle_ps() + 1 == self.sched.ps.len();
            match self.steal_pass(p, is_last) {
                Visit::Stolen(g) => return Visit::Stolen(g),
                Visit::Declined => has_declined = true,
                Visit::Nothing => {}
            }
            if let Some(g) = self.global_batch(p) {
                return Visit::Stolen(g);
            } else if is_last {
                break;
            }
            pause(PAUSE);
        }
        // Goroutines that wake each other pass through `runnext` too fast to be seen there, but they are work too.
        let is_handing_over = self.handovers().wrapping_sub(handovers) as i64 >= PASSES as i64;
        if has_declined || is_handing_over { Visit::Declined } else { Visit::Nothing }
    }

    /// Visits the other Ps from a random one on. Their timers and `runnext` are the last resort.
    fn steal_pass(&mut self, p: &mut P, is_last: bool) -> Visit {
        let (ps, thief) = (&self.sched.ps, p.id);
        let (start, mut visit) = (self.random.usize(..ps.len()), Visit::Nothing);
        for id in (start..ps.len()).chain(0..start).filter(|&id| id != thief) {
            let may_rob = self.sched.may_rob(id);
            let keeps_up = may_rob && keeps_up(&ps[id]);
            let steals = may_rob && !keeps_up;
            let mut stolen = if steals { self.sched.runq_steal(p, id) } else { None };
            if is_last {
                stolen = stolen.or_else(|| self.timers_of(p, id));
                stolen = stolen.or_else(|| if steals { self.steal_runnext(p, id) } else { None });
            }
            if let Some(g) = stolen {
                ps[thief].counters.steals.add(1);
                return Visit::Stolen(g);
            } else if keeps_up {
                visit = Visit::Declined;
            }
        }
        visit
    }

    /// A goroutine that readies another often parks right away, and then `runnext` is best left where it is.
    fn steal_runnext(&self, p: &mut P, id: usize) -> Option<G> {
        let victim = &self.sched.ps[id];
        if !victim.runq.has_runnext() {
            return None;
        }
        let runs = victim.runs.get();
        pause(PAUSE);
        if victim.runs.get() == runs { self.sched.runnext_steal(p, id) } else { None }
    }

    /// Does a little of the other Ps' work, when there is no thread to be had for an idle one.
    #[cold]
    pub(super) fn help_out(&mut self, p: &mut P) {
        for (id, other) in self.sched.ps.iter().enumerate() {
            if id != p.id && other.loan.borrower().is_none() && self.sched.may_rob(id) {
                self.run_timers(p, id);
                self.sched.steal_one(p, id);
            }
        }
    }

    /// How many goroutines have been run from `runnext`, on all Ps.
    fn handovers(&self) -> u64 {
        self.sched.ps.iter().fold(0, |sum, p| sum.wrapping_add(p.runs.get()).wrapping_sub(p.slices.get()))
    }
}

impl Sched {
    /// With stealing off, only an idle P is robbed. It has no M, so its goroutines would never run otherwise.
    pub(super) fn may_rob(&self, victim: usize) -> bool {
        !self.config.debug.no_steal || self.idle.any_p(|idle| idle.id == victim)
    }
}

/// Whether `victim` has a short queue, and gets through it while the thief watches.
fn keeps_up(victim: &SharedP) -> bool {
    let mark = victim.runq.mark();
    if victim.runq.has_passed(mark) || victim.runq.len() > SHORT_QUEUE {
        return false;
    }
    pause(TIME_TO_DRAIN);
    victim.runq.has_passed(mark)
}

fn pause(duration: Duration) {
    let until = Moment::after(duration);
    while !until.has_passed() {
        hint::spin_loop();
    }
}
