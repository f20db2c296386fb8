//! What a spinner does: look through the other Ps for goroutines and due timers.

use super::G;
use super::p::{P, SharedP};
use super::worker::Worker;
use crate::clock::Moment;
use std::time::Duration;
use std::{hint, thread};

const PASSES: usize = 4;
/// The pause between passes, and how long a P gets to run its own `runnext`.
const PAUSE: Duration = Duration::from_micros(3);
/// How long a spinner sleeps beside a P whose goroutines keep handing over to each other.
const NAP: Duration = Duration::from_micros(50);

impl Worker<'_> {
    pub(super) fn steal_work(&mut self, p: &mut P) -> Option<G> {
        let (sched, procs) = (self.sched, self.sched.ps.len());
        if procs == 1 || !(self.spinning || sched.idle.start_spinning(procs)) {
            return None;
        }
        self.spinning = true;
        loop {
            let handovers = self.handovers();
            for pass in 1..=PASSES {
                // With every other P idle, no work can turn up, so one pass is enough.
                let is_last = pass == PASSES || sched.idle.idle_ps() + 1 == procs;
                if let Some(g) = self.steal_pass(p, is_last).or_else(|| self.global_batch(p)) {
                    return Some(g);
                } else if is_last {
                    break;
                }
                pause();
            }
            if self.handovers().wrapping_sub(handovers) < PASSES as u64
                || sched.life.is_stopping()
                || sched.inspection.is_under_way()
            {
                return None;
            }
            // Each hand-over would wake this M again, at the price of a system call to the P that is
            // working. Staying a spinner spares it that, and sleeping spares the processor.
            thread::sleep(NAP);
            if let Some(g) = self.own_timers(p).or_else(|| self.poll_network(p)) {
                return Some(g);
            }
        }
    }

    /// Visits the other Ps from a random one on. Their timers and `runnext` are the last resort.
    fn steal_pass(&mut self, p: &mut P, is_last: bool) -> Option<G> {
        let (ps, thief) = (&self.sched.ps, p.id);
        let start = self.random.usize(..ps.len());
        for id in (start..ps.len()).chain(0..start).filter(|&id| id != thief) {
            let mut loot = p.runq.steal_from(&ps[id].runq);
            if is_last {
                loot = loot.or_else(|| self.timers_of(p, id)).or_else(|| steal_runnext(&ps[id]));
            }
            if loot.is_some() {
                ps[thief].counters.steals.add(1);
                return loot;
            }
        }
        None
    }

    /// Does a little of the other Ps' work, when there is no thread to be had for an idle one.
    #[cold]
    pub(super) fn help_out(&mut self, p: &mut P) {
        for (id, other) in self.sched.ps.iter().enumerate() {
            if id != p.id && other.loan.borrower().is_none() {
                self.run_timers(p, id);
                other.runq.steal_one().into_iter().for_each(|g| self.sched.runq_put(p, g));
            }
        }
    }

    /// How many goroutines have been run from `runnext`, on all Ps.
    fn handovers(&self) -> u64 {
        self.sched.ps.iter().fold(0, |sum, p| sum.wrapping_add(p.runs.get()).wrapping_sub(p.slices.get()))
    }
}

/// A goroutine that readies another often parks right away, and then `runnext` is best left where it is.
fn steal_runnext(victim: &SharedP) -> Option<G> {
    if !victim.runq.has_runnext() {
        return None;
    }
    let runs = victim.runs.get();
    pause();
    if victim.runs.get() == runs { victim.runq.steal_runnext() } else { None }
}

fn pause() {
    let until = Moment::after(PAUSE);
    while !until.has_passed() {
        hint::spin_loop();
    }
}
