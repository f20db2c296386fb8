//! What a spinner does: look through the other Ps for goroutines and due timers.
//!
//! Moving a goroutine to another processor costs it its cache, and puts whatever it shares with its
//! neighbours in contention. So a thief leaves alone a few goroutines that their own P will reach in
//! the next microseconds anyway.

use super::p::P;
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
/// How long a spinner sleeps beside a P that keeps up with its own work, and how often before it gives up its own.
const NAP: Duration = Duration::from_micros(50);
const MOST_NAPS: usize = 100;
/// How many short queues one pass watches. It waits once for them all, however many Ps there are.
const MOST_WATCHED: usize = 8;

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
        if sched.config.debug.no_spinning {
            return if let Visit::Stolen(g) = self.steal_pass(p, true) { Some(g) } else { None };
        }
        for _ in 0..MOST_NAPS {
            match crate::shim::count_steal_round(|| self.steal_passes(p)) {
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
        None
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
        let (sched, thief) = (self.sched, p.id);
        let start = self.random.usize(..sched.ps.len());
        let victims = (start..sched.ps.len()).chain(0..start).filter(move |&id| id != thief);
        let robbable = victims.clone().filter(|&id| sched.may_rob(id));
        let is_long = |&id: &usize| sched.ps[id].runq.ring_len() > SHORT_QUEUE;
        let mut stolen = robbable.clone().filter(is_long).find_map(|id| sched.runq_steal(p, id));

        let mut keeps_up = false;
        if stolen.is_none() {
            let short = robbable.clone().filter(|&id| sched.ps[id].runq.ring_len() > 0);
            stolen = watch(short, |id| sched.ps[id].runq.mark(), TIME_TO_DRAIN).find_map(|(id, mark)| {
                let has_drained = sched.ps[id].runq.has_passed(mark);
                keeps_up |= has_drained;
                if has_drained { None } else { sched.runq_steal(p, id) }
            });
        }
        if stolen.is_none() && is_last {
            stolen = victims.clone().find_map(|id| self.timers_of(p, id));
        }
        if stolen.is_none() && is_last {
            // A goroutine that readies another often parks right away, and then `runnext` is best left where it is.
            let with_runnext = robbable.filter(|&id| sched.ps[id].runq.has_runnext());
            let runs_of = |id: usize| sched.ps[id].runs.get();
            let mut stuck = watch(with_runnext, runs_of, PAUSE).filter(|&(id, runs)| runs_of(id) == runs);
            stolen = stuck.find_map(|(id, _)| sched.runnext_steal(p, id));
        }
        sched.ps[thief].counters.steals.add(stolen.is_some().into());
        stolen.map_or(if keeps_up { Visit::Declined } else { Visit::Nothing }, Visit::Stolen)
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

/// Reads something of each of the first few `victims`, waits for `duration` if there are any, and returns what it read.
fn watch<T: Copy>(
    victims: impl Iterator<Item = usize>,
    read: impl Fn(usize) -> T,
    duration: Duration,
) -> impl Iterator<Item = (usize, T)> {
    let mut watched = [None; MOST_WATCHED];
    watched.iter_mut().zip(victims).for_each(|(place, id)| *place = Some((id, read(id))));
    if watched[0].is_some() {
        pause(duration);
    }
    watched.into_iter().flatten()
}

fn pause(duration: Duration) {
    let until = Moment::after(duration);
    while !until.has_passed() {
        hint::spin_loop();
    }
}
