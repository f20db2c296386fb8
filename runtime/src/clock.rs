//! Monotonic time as one word, so that it can sit in an atomic and be compared cheaply.

use once_cell::sync::Lazy;
use std::cell::RefCell;
use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

static EPOCH: Lazy<Instant> = Lazy::new(Instant::now);

/// Nanoseconds since the process first asked the time. Arithmetic saturates at [`Moment::NEVER`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    pub(crate) const NEVER: Moment = Moment(u64::MAX);
    /// The last moment that is not "never", so that a timer set for ever still counts as running.
    pub(crate) const FAR_FUTURE: Moment = Moment(u64::MAX - 1);

    #[inline]
    pub(crate) fn now() -> Moment {
        virtual_now().unwrap_or_else(|| {
            let epoch = *EPOCH;
            Moment(nanos(Instant::now().saturating_duration_since(epoch)))
        })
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

/// A simulation's clock, which moves only when it is set. It starts at the real time.
#[derive(Clone)]
pub(crate) struct VirtualClock {
    now: Arc<AtomicU64>,
    start: Moment,
}

/// Spares a process that has had no simulation the look at a thread-local.
static ANY_IS_VIRTUAL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static ADOPTED: RefCell<Option<VirtualClock>> = const { RefCell::new(None) };
}

impl VirtualClock {
    pub(crate) fn new() -> VirtualClock {
        ANY_IS_VIRTUAL.store(true, Relaxed);
        let start = Moment::now();
        VirtualClock { now: Arc::new(start.0.into()), start }
    }

    pub(crate) fn now(&self) -> Moment {
        Moment(self.now.load(Relaxed))
    }

    pub(crate) fn set(&self, now: Moment) {
        self.now.store(now.0, Relaxed);
    }

    /// Makes it the calling thread's clock until the result is dropped. The caller must not park meanwhile.
    pub(crate) fn adopt(&self) -> Adopted {
        Adopted(ADOPTED.replace(Some(self.clone())))
    }
}

/// Holds the clock that the thread had before.
pub(crate) struct Adopted(Option<VirtualClock>);

impl Drop for Adopted {
    fn drop(&mut self) {
        ADOPTED.set(self.0.take());
    }
}

/// The time in the caller's simulation, if it is in one.
#[inline]
pub(crate) fn virtual_now() -> Option<Moment> {
    read_adopted(VirtualClock::now)
}

/// How long the caller's simulation has run, if it is in one.
#[inline]
pub(crate) fn virtual_age() -> Option<Duration> {
    read_adopted(|clock| clock.now().since(clock.start))
}

#[inline]
fn read_adopted<T>(read: impl FnOnce(&VirtualClock) -> T) -> Option<T> {
    // Never inlined, because it uses a thread-local and its callers park.
    #[inline(never)]
    #[cold]
    fn look<T>(read: impl FnOnce(&VirtualClock) -> T) -> Option<T> {
        ADOPTED.try_with(|clock| clock.borrow().as_ref().map(read)).ok()?
    }

    if ANY_IS_VIRTUAL.load(Relaxed) { look(read) } else { None }
}
