//! sysmon's housekeeping: giving back the pages of stacks that nobody needs.
//!
//! A round starts every two seconds, for as long as there has been any activity in the last few. It
//! covers the stacks that have been free since the round before, and the part of a stack below a
//! goroutine that has been parked as long. It goes in small steps, so that no retake waits for it.
//! Free stacks beyond a few hundred then give up their thread-locals too.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::observe::{self, Subject};
use crate::sched::g::age::{TICK, ticks};
use crate::sched::{Goroutine, Sched, Status};
use crate::sys;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(2);
/// How many rounds it takes for the last activity's memory to go.
const ROUNDS_TO_SETTLE: u32 = 3;
const STACKS_PER_STEP: usize = 64;
const BLOCKS_PER_STEP: usize = 8;
/// With less than this resident for each goroutine, there is too little to gain from the parked ones.
const LEAN_BYTES_PER_GOROUTINE: usize = 16 << 10;
/// Kept below a parked goroutine's deepest frame, for the frames of the switch itself.
const SWITCH_MARGIN: usize = 4 << 10;

pub(super) struct Scavenger {
    next_round: Moment,
    rounds_left: u32,
    runs: u64,
    /// This round trims the goroutines that parked in this span of ticks, from this block of Gs on.
    parked_in: Range<u32>,
    next_block: Option<usize>,
}

impl Scavenger {
    pub(super) fn new() -> Scavenger {
        let now = Moment::now();
        Scavenger {
            next_round: now + PERIOD,
            rounds_left: 0,
            runs: 0,
            parked_in: ticks(now)..ticks(now),
            next_block: None,
        }
    }

    /// `runs` is the number of goroutine runs so far. Returns when there is more to do.
    pub(super) fn step(&mut self, sched: &Sched, runs: u64, now: Moment) -> Moment {
        if std::mem::replace(&mut self.runs, runs) != runs {
            self.rounds_left = ROUNDS_TO_SETTLE;
        }
        let is_shedding = sched.stacks.has_surplus_blocks();
        if self.rounds_left == 0 && self.next_block.is_none() && !sched.stacks.has_unneeded() && !is_shedding {
            return Moment::NEVER;
        }
        if sched.inspection.is_under_way() {
            // Waiting for the end of a dump would hold up retakes and new threads.
            return now + TICK;
        }
        if sched.stacks.scavenge(STACKS_PER_STEP) || self.trim_parked(sched) {
            return now;
        }
        if now >= self.next_round {
            self.start_round(sched, now);
            return now;
        }
        match is_shedding {
            true if sched.stacks.shed_surplus_blocks() => now,
            // Nothing says when a slow destructor has ended, or when there is a thread to be had.
            true => now + TICK,
            false => self.next_round,
        }
    }

    fn start_round(&mut self, sched: &Sched, now: Moment) {
        self.next_round = now + PERIOD;
        self.rounds_left = self.rounds_left.saturating_sub(1);
        sched.pool_idle_stacks();
        sched.stacks.age();

        let until = ticks(Moment(now.0.saturating_sub(PERIOD.as_nanos() as u64)));
        let lean = observe::stats(sched).goroutines * LEAN_BYTES_PER_GOROUTINE;
        if until != self.parked_in.end && sys::resident_bytes().is_none_or(|resident| resident > lean) {
            self.parked_in = self.parked_in.end..until;
            self.next_block = Some(0);
        }
    }

    /// Does one step, and says whether there was one to do.
    fn trim_parked(&mut self, sched: &Sched) -> bool {
        let Some(first) = self.next_block else { return false };
        let blocks = sched.gs.blocks(first, BLOCKS_PER_STEP);
        self.next_block = (!blocks.is_empty()).then_some(first + blocks.len());
        let Range { start, end } = self.parked_in;
        let is_due = |g: &&Goroutine| {
            g.status() == Status::Waiting && g.parked_at.load(Relaxed).wrapping_sub(start) < end.wrapping_sub(start)
        };
        let mut inspector = None;
        for g in blocks.iter().flat_map(|block| block.iter()).filter(is_due) {
            inspector.get_or_insert_with(|| observe::inspect(sched)).visit(g, trim);
        }
        true
    }
}

fn trim(subject: &Subject<'_>) {
    let Some(stack) = subject.stack() else { return };
    let mut deepest = 0;
    subject.look_from_stack(&mut |address| deepest = address);
    let unused_up_to = deepest.saturating_sub(SWITCH_MARGIN) & !(sys::page_size() - 1);
    if stack.contains(&unused_up_to) {
        // SAFETY: these pages are below every frame of the goroutine, which cannot run meanwhile.
        unsafe { sys::discard_pages(stack.start..unused_up_to) };
    }
}
