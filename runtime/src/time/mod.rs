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

/// The current time on the clock that timers and deadlines use. It is virtual under [`sim`](crate::sim).
pub fn now() -> Instant {
    clock::virtual_now().map_or_else(Instant::now, Instant::from)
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
