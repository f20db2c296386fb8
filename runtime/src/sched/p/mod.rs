//! A P: the right to run goroutines, and what one needs at hand to do so without a lock.

pub(super) mod alarms;
pub(crate) mod counters;
pub(super) mod loan;
pub(crate) mod runq;
pub(super) mod timers;

use super::G;
use super::congestion::LastPick;
use super::g::pool::GCache;
use crate::clock::Moment;
use crate::stack::Stack;
use crate::sys::Selector;
use crate::timer::Timers;
use counters::{Counter, PCounters};
use loan::{Held, Loan};
use std::sync::Arc;

/// The part of a P that only its holder touches.
pub(crate) struct P {
    pub(crate) id: usize,
    pub(crate) runq: runq::Owner<G>,
    pub(super) free_gs: GCache,
    pub(super) free_stacks: Vec<Stack>,
    /// How many goroutines in a row have come from `runnext`.
    pub(super) runnext_streak: u32,
    /// Picks left until a busy P looks at its timers, the global queue and the poller.
    pub(super) until_timers: usize,
    pub(super) until_global: usize,
    pub(super) until_poll: usize,
    pub(super) last_poll: Moment,
    /// Its own hold on the poller's, so that a poll takes no lock. `None` once the runtime has been dropped.
    pub(crate) selector: Option<Arc<Selector>>,
    pub(crate) last_pick: LastPick,
}

pub(crate) type HeldP = Held<P>;

/// The part of a P that thieves and sysmon see.
pub(crate) struct SharedP {
    pub(crate) loan: Loan<P>,
    /// Goes up each time a goroutine is started or resumed.
    pub(crate) runs: Counter,
    /// Goes up with each new time slice. A goroutine from `runnext` inherits the current one.
    pub(crate) slices: Counter,
    pub(crate) runq: runq::Victim<G>,
    pub(crate) timers: Arc<Timers>,
    pub(crate) counters: PCounters,
}

pub(crate) fn new(id: usize, selector: Option<Arc<Selector>>) -> (SharedP, HeldP) {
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
        selector,
        last_pick: LastPick::default(),
    });
    let (runs, slices, counters) = Default::default();
    (SharedP { loan, runs, slices, runq: victim, timers: Arc::new(Timers::new()), counters }, held)
}
