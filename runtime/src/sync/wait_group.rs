//! `WaitGroup`.

use crate::clock::Moment;
use crate::goroutine::spawn;
use crate::wait::{self, Monitor, WaitReason};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

/// Waits for a number of tasks to finish. Clones are handles to one counter.
///
/// ```
/// use gopark::sync::WaitGroup;
///
/// # gopark::run(|| {
/// let group = WaitGroup::new();
/// for job in 0..3 {
///     group.go(move || println!("job {job}"));
/// }
/// group.wait();
/// # });
/// ```
#[derive(Clone)]
pub struct WaitGroup(Arc<Counter>);

struct Counter {
    /// Reaches zero only under the monitor's lock, so a waiter cannot miss it or be woken by an old one.
    count: AtomicUsize,
    waiters: Monitor<()>,
}

impl WaitGroup {
    /// A group with a count of zero.
    pub fn new() -> WaitGroup {
        WaitGroup(Arc::new(Counter { count: AtomicUsize::new(0), waiters: Monitor::new(()) }))
    }

    /// Adds `tasks` to the count. Call it before they start.
    ///
    /// # Panics
    /// If the count would overflow.
    #[track_caller]
    #[inline]
    pub fn add(&self, tasks: usize) {
        let added = self.0.count.fetch_update(Relaxed, Relaxed, |count| count.checked_add(tasks));
        assert!(added.is_ok(), "WaitGroup counter overflow");
    }

    /// Takes one from the count, and wakes the waiters if that leaves zero. Never parks.
    ///
    /// # Panics
    /// If the count is already zero.
    #[track_caller]
    #[inline]
    pub fn done(&self) {
        // A guess and not a load: even a CAS that fails fetches the cache line for writing, in one trip.
        let mut count = 2;
        while count > 1 {
            match self.0.count.compare_exchange(count, count - 1, AcqRel, Relaxed) {
                Ok(_) => return,
                Err(actual) => count = actual,
            }
        }
        assert!(self.0.finish_last(), "negative WaitGroup counter: `done` was called more often than `add` allowed");
    }

    /// Runs `f` on a new goroutine, and counts it until it returns or panics. Never parks.
    ///
    /// # Panics
    /// If the caller is not a goroutine.
    #[track_caller]
    pub fn go(&self, f: impl FnOnce() + Send + 'static) {
        let site = std::panic::Location::caller();
        spawn::with_runtime(|sched| {
            let group = self.clone();
            self.add(1);
            spawn::detached(sched, site, None, f, move |_| group.done());
        });
    }

    /// Parks until the count is zero.
    pub fn wait(&self) {
        self.wait_until(Moment::NEVER);
    }

    /// Parks until the count is zero, and returns false if `timeout` passes first.
    #[must_use]
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.wait_until(Moment::after(timeout))
    }

    fn wait_until(&self, deadline: Moment) -> bool {
        wait::checkpoint();
        let waiters = self.0.waiters.lock();
        self.0.count.load(Acquire) == 0 || waiters.wait((), WaitReason::WaitGroup, deadline).is_some()
    }
}

impl Counter {
    /// Returns false if the count was zero.
    fn finish_last(&self) -> bool {
        let mut waiters = self.waiters.lock();
        let before = self.count.fetch_update(AcqRel, Relaxed, |count| count.checked_sub(1));
        let _woken = (before == Ok(1)).then(|| waiters.claim_all());
        drop(waiters);
        before.is_ok()
    }
}

impl Default for WaitGroup {
    fn default() -> WaitGroup {
        WaitGroup::new()
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup").field("count", &self.0.count).finish()
    }
}
