//! The clock, and waiting for it.

mod after_func;
mod future;
mod limiter;
mod timer;

pub use after_func::{AfterFunc, after_func};
pub use future::Sleep;
pub use limiter::Limiter;
pub use std::time::{Duration, Instant};
pub use timer::{Ticker, Timer, after, tick};

use crate::clock::{self, Moment};
use crate::wait::{self, Slot, WaitReason, park_on};
use std::time::SystemTime;

/// The current time on the clock that timers and deadlines use. It is virtual under [`sim`](crate::sim).
pub fn now() -> Instant {
    clock::virtual_now().map_or_else(Instant::now, Instant::from)
}

/// The date and time, as from `SystemTime::now`. Under [`sim`](crate::sim) it is virtual, and starts at midnight UTC on
/// 1 January 2000.
///
/// ```
/// let seconds = gopark::sim::run(1, || gopark::time::system_now().duration_since(std::time::UNIX_EPOCH));
/// assert_eq!(seconds.unwrap().as_secs(), 946_684_800);
/// ```
#[inline]
pub fn system_now() -> SystemTime {
    const YEAR_2000: Duration = Duration::from_secs(946_684_800);
    clock::virtual_age().map_or_else(SystemTime::now, |age| SystemTime::UNIX_EPOCH + YEAR_2000 + age)
}

/// The time from `earlier` to now, or zero if it is in the future.
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}

/// The time from now to `later`, or zero if it is past.
pub fn until(later: Instant) -> Duration {
    later.saturating_duration_since(now())
}

/// Parks for at least `duration`. Zero returns at once, and `Duration::MAX` never does.
///
/// ```
/// use gopark::time;
/// use std::time::Duration;
///
/// let start = time::now();
/// time::sleep(Duration::from_millis(2));
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// ```
pub fn sleep(duration: Duration) {
    if duration.is_zero() {
        wait::checkpoint();
    } else {
        park_on(&Slot::prepared(), WaitReason::Sleep, Moment::after(duration));
    }
}
