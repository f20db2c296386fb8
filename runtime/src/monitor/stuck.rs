//! Noticing that every M is held up, and that no other can be had.

use super::Reports;
use crate::clock::Moment;
use crate::observe::census;
use crate::sched::Sched;
use std::io;
use std::time::Duration;

const FIRST_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct ThreadWatch {
    /// Why the system gave no thread when it was last asked.
    pub(super) refusal: Option<io::Error>,
    /// The count of runs when the shortage was seen, and when to report it if that has not moved.
    suspicion: Option<(u64, Moment)>,
    /// It doubles with each report, since a program may mean to live at its cap.
    patience: Duration,
}

impl ThreadWatch {
    pub(super) fn new() -> ThreadWatch {
        ThreadWatch { refusal: None, suspicion: None, patience: FIRST_PATIENCE }
    }

    /// Returns when to call again.
    pub(super) fn step(&mut self, sched: &Sched, reports: &Reports, runs: u64, now: Moment) -> Moment {
        if sched.is_below_thread_cap() && self.refusal.is_none() || sched.idle.has_resting_m() {
            self.suspicion = None;
            return Moment::NEVER;
        }
        match self.suspicion {
            Some((seen, due)) if seen == runs && now < due => return due,
            Some((seen, _)) if seen == runs => self.report_if_work_waits(sched, reports),
            _ => {}
        }
        self.suspicion.insert((runs, now + self.patience)).1
    }

    fn report_if_work_waits(&mut self, sched: &Sched, reports: &Reports) {
        // With no M to poll, nothing shows whether a socket is ready.
        if !(sched.has_runnable() || sched.next_timer().has_passed() || census::expects_io(sched)) {
            return;
        }
        let limit = match &self.refusal {
            Some(error) => format!("the system gives no more ({error})"),
            None => format!("max_threads is {}", sched.config.max_threads),
        };
        let seconds = self.patience.as_secs();
        let cause =
            format!("no goroutine has started or resumed for {seconds} s: every thread is held up, and {limit}");
        (reports.stuck)(sched, &cause);
        self.patience *= 2;
    }
}
