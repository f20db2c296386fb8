//! Noticing that every M is held up, and that no other can be had.

use crate::clock::Moment;
use crate::observe::census;
use crate::sched::Sched;
use std::io;
use std::time::Duration;

const FIRST_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct ThreadWatch {
    /// The count of runs when the shortage was seen, and when to report it if that has not moved.
    suspicion: Option<(u64, Moment)>,
    /// It doubles with each report, since a program may mean to live at its cap.
    patience: Duration,
}

impl ThreadWatch {
    pub(super) fn new() -> ThreadWatch {
        ThreadWatch { suspicion: None, patience: FIRST_PATIENCE }
    }

    /// `refusal` is why the system gave no thread when it was last asked. Returns when to call again.
    pub(super) fn step(
        &mut self,
        sched: &Sched,
        refusal: Option<&io::Error>,
        now: Moment,
        report: impl FnOnce(String),
    ) -> Moment {
        if sched.is_below_thread_cap() && refusal.is_none() || sched.idle.has_resting_m() {
            self.suspicion = None;
            return Moment::NEVER;
        }
        let runs = sched.runs();
        // With no M to poll, nothing shows whether a socket is ready.
        let work_waits = || {
            sched.has_runnable()
                || sched.has_stackless()
                || sched.next_timer().has_passed()
                || census::expects_io(sched)
        };
        match self.suspicion {
            Some((seen, due)) if seen == runs && now < due => return due,
            Some((seen, _)) if seen == runs && work_waits() => {
                report(self.cause(sched, refusal));
                self.patience *= 2;
            }
            _ => {}
        }
        self.suspicion.insert((runs, now + self.patience)).1
    }

    fn cause(&self, sched: &Sched, refusal: Option<&io::Error>) -> String {
        let limit = match refusal {
            Some(error) => format!("the system gives no more ({error})"),
            None => format!("max_threads is {}", sched.config.max_threads),
        };
        let seconds = self.patience.as_secs();
        format!("no goroutine has started or resumed for {seconds} s: every thread is held up, and {limit}")
    }
}
