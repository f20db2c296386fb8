//! Declaring a [congestion](crate::sched::congestion), and deciding how many Ps may serve its backlog.

use crate::clock::Moment;
use crate::sched::Sched;
use crate::sched::congestion::QUICK_RUN;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The queues have stalled if, in each of two such spans, picks were slow and the last in line faced a long wait.
const SPAN: Duration = Duration::from_millis(4);
const LONG_WAIT: Duration = Duration::from_millis(10);
/// After this many quick runs in a row, what is left in the backlog is taken to be harmless.
const QUICK_STREAK: usize = 256;
/// How long the backlog waits after one of its goroutines has kept a prompt one waiting, in a flood.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Computing,
    Sleeping,
}

#[derive(Default)]
pub(super) struct CongestionWatch {
    /// When the present span began, and the count of runs then.
    span: (Moment, u64),
    was_stalled: bool,
    last_retake: Option<Cause>,
    /// Whether goroutines that compute without a P have a thread for every processor.
    pub(super) are_processors_taken: bool,
    paused_until: Moment,
}

impl CongestionWatch {
    /// In a flood a P that is left idle wastes nothing, and a thread may wait long for its share of a processor.
    pub(super) fn is_flood(&self, sched: &Sched) -> bool {
        sched.congestion.is_on() && self.last_retake == Some(Cause::Computing) && self.are_processors_taken
    }

    /// Whether the queues have stalled behind goroutines that block their threads, of which some still do.
    pub(super) fn is_of_sleepers(&self, sched: &Sched) -> bool {
        sched.congestion.is_on()
            && self.last_retake == Some(Cause::Sleeping)
            && sched.threads.without_p.load(Relaxed) > 0
    }

    /// Call before the P is passed on. In a flood the backlog then waits for [`CongestionWatch::set_limit`].
    pub(super) fn note_retake(&mut self, sched: &Sched, was_computing: bool, has_delayed_prompt: bool, now: Moment) {
        self.last_retake = Some(if was_computing { Cause::Computing } else { Cause::Sleeping });
        if self.is_flood(sched) {
            sched.congestion.set_limit(0);
            if has_delayed_prompt {
                // Otherwise each wake-up would cost a retake and a thread.
                self.paused_until = now + PAUSE;
            }
        }
    }

    pub(super) fn step(&mut self, sched: &Sched, now: Moment) {
        let (start, runs_at_start) = self.span;
        if now.since(start) >= SPAN && !sched.config.debug.turns_off_a_policy() {
            self.span = (now, sched.runs());
            let waiting = sched.global.len() + sched.ps.iter().map(|p| p.runq.len()).sum::<usize>();
            let between_picks = now.since(start).div_f64((self.span.1 - runs_at_start + 1) as f64);
            self.judge(sched, waiting, between_picks);
        }
    }

    fn judge(&mut self, sched: &Sched, waiting: usize, between_picks: Duration) {
        let (congestion, procs) = (&sched.congestion, sched.ps.len());
        let is_stalled = waiting > procs
            && between_picks * procs as u32 >= QUICK_RUN
            && between_picks.mul_f64(waiting as f64) >= LONG_WAIT;
        let has_stalled_twice = std::mem::replace(&mut self.was_stalled, is_stalled) && is_stalled;
        if !congestion.is_on() && has_stalled_twice {
            congestion.begin(procs);
        } else if congestion.is_on()
            && (!is_stalled && congestion.backlog() == 0 || congestion.quick_streak() >= QUICK_STREAK)
        {
            sched.end_congestion();
        }
    }

    /// Decides how many Ps may serve the backlog.
    pub(super) fn set_limit(&self, sched: &Sched, can_get_threads: bool, now: Moment) {
        if sched.congestion.is_on() {
            let limit = match sched.ps.len() {
                _ if now < self.paused_until => 0,
                procs if !self.is_flood(sched) => procs,
                // One P stays free if there are several. So does one M, unless no other can be had.
                procs if can_get_threads => (procs - 1).max(1).min(sched.threads.available().saturating_sub(1)),
                procs => (procs - 1).max(1),
            };
            sched.congestion.set_limit(limit);
            if sched.congestion.can_admit() {
                sched.wake_p();
            }
        }
    }
}
