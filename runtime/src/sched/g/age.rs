//! How long a goroutine has been parked, for dumps and the scavenger.

use super::Goroutine;
use crate::clock::Moment;
use crate::sched::Sched;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The unit of the clock that parks are stamped with. It wraps after 497 days.
pub(crate) const TICK: Duration = Duration::from_millis(10);

pub(crate) fn ticks(moment: Moment) -> u32 {
    (moment.0 / TICK.as_nanos() as u64) as u32
}

impl Sched {
    /// Advances the clock that parks are stamped with, so that they need not read the real one.
    pub(crate) fn set_coarse_clock(&self, now: Moment) {
        if self.coarse_clock.load(Relaxed) != ticks(now) {
            self.coarse_clock.store(ticks(now), Relaxed);
        }
    }

    pub(crate) fn parked_for(&self, g: &Goroutine) -> Duration {
        TICK * ticks(Moment::now()).wrapping_sub(g.parked_at.load(Relaxed))
    }
}
