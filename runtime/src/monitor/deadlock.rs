//! When sysmon takes a [`census`].

use crate::clock::Moment;
use crate::observe::{self, census};
use crate::sched::Sched;
use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(100);
/// Nothing says when a plain thread ends, so the census is repeated while only such a thread can help.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A census reads every goroutine's status, and should take a small share of a processor.
const WAIT_PER_GOROUTINE: Duration = Duration::from_micros(1);

pub(super) struct DeadlockWatch {
    runs: u64,
    next_census: Moment,
    wait: Duration,
}

impl DeadlockWatch {
    pub(super) fn new() -> DeadlockWatch {
        DeadlockWatch { runs: 0, next_census: Moment::NEVER, wait: FIRST_WAIT }
    }

    /// Call when all Ps are idle. `report` says whether it could. Returns when to call again, if they still are.
    pub(super) fn step(&mut self, sched: &Sched, runs: u64, now: Moment, report: impl FnOnce() -> bool) -> Moment {
        if !sched.config.detect_deadlock {
            return Moment::NEVER;
        }
        if runs != self.runs {
            let goroutines = u32::try_from(observe::stats(sched).goroutines).unwrap_or(u32::MAX);
            let wait = FIRST_WAIT + WAIT_PER_GOROUTINE * goroutines;
            *self = DeadlockWatch { runs, next_census: now + wait, wait };
        } else if now >= self.next_census {
            // A run starts the watch again. Whatever else stands in the way of a report can go unnoticed.
            let is_in_doubt = observe::has_goroutines(sched) && !census::expects_a_run(sched);
            let is_reported = is_in_doubt && census::is_deadlocked() && report();
            self.wait = (self.wait * 2).min(LONGEST_WAIT).max(self.wait);
            self.next_census = if is_in_doubt && !is_reported { now + self.wait } else { Moment::NEVER };
        }
        self.next_census
    }
}
