//! The clock, and waiting for it.

use crate::clock::Moment;
use crate::sched;
use crate::wait::{Slot, WaitReason, park_on};
use std::time::{Duration, Instant};

/// The current time on the clock that timers and deadlines use.
pub fn now() -> Instant {
    Instant::now()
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
        sched::checkpoint();
    } else {
        park_on(&Slot::prepared(), WaitReason::Sleep, Moment::after(duration));
    }
}
