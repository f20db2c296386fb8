//! sysmon's housekeeping: giving back the pages of stacks that nobody needs.
//!
//! A round starts every two seconds, for as long as there has been any activity in the last few. It empties the stacks
//! that have been free since the round before, and those beyond a few hundred then give up their thread-locals too.
//!
//! A stack that has once been deep may be in use again, or all the time. So if the process is large for its number of
//! stacks, the round also *trims*: it gives back the pages below each suspended goroutine, and the deep pages of each
//! free stack. All this goes in small steps, so that no retake waits for it.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::observe::{self, Subject};
use crate::sched::g::age::{TICK, ticks};
use crate::sched::{Goroutine, Sched, Status};
use crate::sys;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(2);
/// How many rounds it takes for the last activity's memory to go.
const ROUNDS_TO_SETTLE: u32 = 3;
const STACKS_PER_STEP: usize = 64;
/// Fewer, because the pool is locked meanwhile.
const WARM_STACKS_PER_STEP: usize = 8;
const BLOCKS_PER_STEP: usize = 2;
/// With less than this resident for each stack, there is too little to gain from trimming.
const LEAN_BYTES_PER_STACK: usize = 16 << 10;
/// Trimming takes at most one part in this many of the time. Pages that were needed after all cost as much again.
const TRIMMING_SHARE: u32 = 20;
/// Kept below a suspended goroutine's deepest frame, for the frames of the switch itself and of an inspector's look.
const SWITCH_MARGIN: usize = 4 << 10;

pub(super) struct Scavenger {
    next_round: Moment,
    rounds_left: u32,
    runs: u64,
    trimming: Option<Trimming>,
    /// When the last trimming began, and the soonest that the next may.
    last_trimming: Moment,
    next_trimming: Moment,
}

struct Trimming {
    start: Moment,
    next_warm_stack: usize,
    next_block: usize,
}

impl Scavenger {
    pub(super) fn new() -> Scavenger {
        let now = Moment::now();
        Scavenger {
            next_round: now + PERIOD,
            rounds_left: 0,
            runs: 0,
            trimming: None,
            last_trimming: now,
            next_trimming: now,
        }
    }

    /// `runs` is the number of goroutine runs so far. Returns when there is more to do.
    pub(super) fn step(&mut self, sched: &Sched, runs: u64, now: Moment) -> Moment {
        if mem::replace(&mut self.runs, runs) != runs {
            self.rounds_left = ROUNDS_TO_SETTLE;
        }
        let is_shedding = sched.stacks.has_surplus_blocks();
        if self.rounds_left == 0 && self.trimming.is_none() && !sched.stacks.has_unneeded() && !is_shedding {
            return Moment::NEVER;
        }
        if sched.inspection.is_under_way() {
            // Waiting for the end of a dump would hold up retakes and new threads.
            return now + TICK;
        }
        if sched.stacks.scavenge(STACKS_PER_STEP) || self.trim_some(sched, now) {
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
        sched.pool_idle_stacks();
        sched.stacks.age();
        if now < self.next_trimming {
            return;
        }
        self.rounds_left = self.rounds_left.saturating_sub(1);
        let stacks = observe::stats(sched).goroutines + sched.stacks.warm_count();
        if sys::resident_bytes().is_none_or(|resident| resident > stacks * LEAN_BYTES_PER_STACK) {
            self.trimming = Some(Trimming { start: now, next_warm_stack: 0, next_block: 0 });
        }
    }

    /// Does one step, and says whether there was one to do.
    fn trim_some(&mut self, sched: &Sched, now: Moment) -> bool {
        let Some(trimming) = &mut self.trimming else { return false };
        if sched.stacks.trim_warm(trimming.next_warm_stack, WARM_STACKS_PER_STEP) {
            trimming.next_warm_stack += WARM_STACKS_PER_STEP;
            return true;
        }
        let blocks = sched.gs.blocks(trimming.next_block, BLOCKS_PER_STEP);
        // A park is stamped with a clock that may be a tick behind.
        let last = ticks(self.last_trimming);
        let has_run_since = |g: &&Goroutine| match g.status() {
            Status::Waiting => g.parked_at.load(Relaxed).wrapping_sub(last) as i32 >= -1,
            status => status == Status::Runnable,
        };
        let mut due = blocks.iter().flat_map(|block| block.iter()).filter(has_run_since).peekable();
        if due.peek().is_some() {
            let Some(mut inspector) = observe::try_inspect(sched) else { return true };
            due.for_each(|g| inspector.visit(g, trim));
        }
        trimming.next_block += blocks.len();
        if blocks.is_empty() {
            self.next_trimming = trimming.start + now.since(trimming.start) * TRIMMING_SHARE;
            self.last_trimming = trimming.start;
            self.trimming = None;
        }
        true
    }
}

fn trim(subject: &Subject<'_>) {
    let Some(unused) = subject.unused_stack() else { return };
    let end = unused.end.saturating_sub(SWITCH_MARGIN) & !(sys::page_size() - 1);
    if unused.start < end {
        // SAFETY: these pages are below every frame of the goroutine, which cannot run meanwhile.
        unsafe { sys::discard_pages(unused.start..end) };
    }
}
