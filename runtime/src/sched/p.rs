//! A P: the right to run goroutines, and what one needs at hand to do so without a lock.

use super::g_pool::GCache;
use super::loan::{Held, Loan};
use super::stats::{Counter, PCounters};
use super::timers::Timers;
use super::{G, runq};
use crate::clock::Moment;
use crate::stack::Stack;

/// The part of a P that only its holder touches.
pub(super) struct P {
    pub(super) id: usize,
    pub(super) runq: runq::Owner<G>,
    pub(super) free_gs: GCache,
    pub(super) free_stacks: Vec<Stack>,
    /// How many goroutines in a row have come from `runnext`.
    pub(super) runnext_streak: u32,
    /// Picks left until a busy P looks at its timers, the global queue and the poller.
    pub(super) until_timers: usize,
    pub(super) until_global: usize,
    pub(super) until_poll: usize,
    pub(super) last_poll: Moment,
}

pub(super) type HeldP = Held<P>;

/// The part of a P that thieves and sysmon see.
pub(super) struct SharedP {
    pub(super) loan: Loan<P>,
    /// Goes up each time a goroutine is started or resumed.
    pub(super) runs: Counter,
    /// Goes up with each new time slice. A goroutine from `runnext` inherits the current one.
    pub(super) slices: Counter,
    pub(super) runq: runq::Victim<G>,
    pub(super) timers: Timers,
    pub(super) counters: PCounters,
}

pub(super) fn new(id: usize) -> (SharedP, HeldP) {
    let (owner, victim) = runq::new();
    let (loan, held) = Loan::new(P {
        id,
        runq: owner,
        free_gs: GCache::default(),
        free_stacks: Vec::new(),
        runnext_streak: 0,
        until_timers: 0,
        until_global: super::find_runnable::GLOBAL_TICK,
        until_poll: 0,
        last_poll: Moment::default(),
    });
    let (runs, slices, counters) = Default::default();
    (SharedP { loan, runs, slices, runq: victim, timers: Timers::new(), counters }, held)
}
