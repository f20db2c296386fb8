//! Monotonic time as one word, so that it can sit in an atomic and be compared cheaply.

use once_cell::sync::Lazy;
use std::ops::Add;
use std::time::{Duration, Instant};

static EPOCH: Lazy<Instant> = Lazy::new(Instant::now);

/// Nanoseconds since the process first asked the time. Arithmetic saturates at [`Moment::NEVER`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    pub(crate) const NEVER: Moment = Moment(u64::MAX);

    #[inline]
    pub(crate) fn now() -> Moment {
        let epoch = *EPOCH;
        Moment(nanos(Instant::now().saturating_duration_since(epoch)))
    }

    /// The moment `duration` from now.
    #[inline]
    pub(crate) fn after(duration: Duration) -> Moment {
        Moment::now() + duration
    }

    /// Whether this moment has come. [`Moment::NEVER`] costs no clock read.
    #[inline]
    pub(crate) fn has_passed(self) -> bool {
        self != Moment::NEVER && self <= Moment::now()
    }

    pub(crate) fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// How long until this moment, or `None` for never.
    pub(crate) fn remaining(self) -> Option<Duration> {
        (self != Moment::NEVER).then(|| self.since(Moment::now()))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    #[inline]
    fn add(self, duration: Duration) -> Moment {
        Moment(self.0.saturating_add(nanos(duration)))
    }
}

impl From<Instant> for Moment {
    fn from(instant: Instant) -> Moment {
        Moment(nanos(instant.saturating_duration_since(*EPOCH)))
    }
}

impl From<Moment> for Instant {
    fn from(moment: Moment) -> Instant {
        *EPOCH + Duration::from_nanos(moment.0)
    }
}

/// `duration` in nanoseconds, saturating after 584 years.
#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}
