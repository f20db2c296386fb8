//! Timers that are channels. They cost nothing while nobody is waiting on them: see `chan::core`.

use crate::chan::{Core, Receiver, Source};
use crate::clock::Moment;
use std::sync::Arc;
use std::time::{Duration, Instant};

fn due_after(duration: Duration) -> Moment {
    Moment::after(duration).min(Moment::FAR_FUTURE)
}

fn ticks(first: Duration, period: Option<Duration>) -> Receiver<Instant> {
    Receiver(Arc::new(Core::new(0, due_after(first), Source::Ticks { period, value: Instant::from })))
}

/// A channel that gives one value, the time at which `duration` was up.
#[doc(alias = "After")]
pub fn after(duration: Duration) -> Receiver<Instant> {
    ticks(duration, None)
}

/// The channel of a [`Ticker`] that is never stopped.
///
/// # Panics
/// If `period` is zero.
#[track_caller]
pub fn tick(period: Duration) -> Receiver<Instant> {
    Ticker::new(period).0
}

/// One tick, at a time that can be changed. No earlier tick is ever seen after `stop` or `reset`.
///
/// ```
/// use gopark::time::{Duration, Timer};
///
/// let idle = Timer::new(Duration::from_secs(60));
/// assert!(idle.reset(Duration::from_millis(1)));
/// idle.chan().recv();
/// assert!(!idle.stop());
/// ```
#[derive(Debug)]
pub struct Timer(Receiver<Instant>);

impl Timer {
    /// A timer that ticks after `duration`.
    pub fn new(duration: Duration) -> Timer {
        Timer(after(duration))
    }

    /// The channel of the tick, whose value is the time at which it was due.
    #[doc(alias = "C")]
    pub fn chan(&self) -> &Receiver<Instant> {
        &self.0
    }

    /// Cancels the tick. Returns true if it had been neither received nor stopped. Never parks.
    pub fn stop(&self) -> bool {
        self.0.0.reschedule(Moment::NEVER, None)
    }

    /// Makes it tick once, `duration` from now. Returns what [`Timer::stop`] would have. Never parks.
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.0.reschedule(due_after(duration), None)
    }
}

/// A tick every period. A slow receiver gets one tick for all that it missed, and the phase is kept.
///
/// ```
/// use gopark::time::{Duration, Ticker};
///
/// let ticker = Ticker::new(Duration::from_millis(1));
/// for _ in ticker.chan().iter().take(3) {
///     println!("tick");
/// }
/// ```
#[derive(Debug)]
pub struct Ticker(Receiver<Instant>);

impl Ticker {
    /// A ticker whose first tick is one `period` from now.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn new(period: Duration) -> Ticker {
        Ticker(ticks(period, Some(checked(period))))
    }

    /// The channel of the ticks. Each value is the time at which that tick was due.
    #[doc(alias = "C")]
    pub fn chan(&self) -> &Receiver<Instant> {
        &self.0
    }

    /// Ends the ticks, one that is due included. The channel stays open. Never parks.
    pub fn stop(&self) {
        self.0.0.reschedule(Moment::NEVER, None);
    }

    /// Starts again from now, with a new period. Never parks.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        self.0.0.reschedule(due_after(period), Some(checked(period)));
    }
}

#[track_caller]
fn checked(period: Duration) -> Duration {
    assert!(!period.is_zero(), "a ticker's period must be above zero");
    period
}
