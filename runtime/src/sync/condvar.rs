//! `Condvar`.

use super::MutexGuard;
use crate::clock::Moment;
use crate::shim::const_fn;
use crate::wait::{Monitor, Place, WaitReason};
use std::fmt;
use std::time::Duration;

/// A place to wait until what a [`Mutex`](super::Mutex) guards has changed. Waiters are woken in
/// order, and only by a notification or their time-out.
///
/// ```
/// use gopark::sync::{Condvar, Mutex};
///
/// # gopark::run(|| {
/// let (is_ready, changed) = (Mutex::new(false), Condvar::new());
/// gopark::scope(|s| {
///     s.go(|| {
///         *is_ready.lock() = true;
///         changed.notify_all();
///     });
///     let _ready = changed.wait_while(is_ready.lock(), |is_ready| !*is_ready);
/// });
/// # });
/// ```
#[doc(alias = "Cond")]
pub struct Condvar(Monitor<()>);

/// Says how a [`Condvar::wait_timeout`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    const_fn! {
        /// A condition variable with no waiters.
        pub fn new() -> Condvar {
            Condvar(Monitor::new(()))
        }
    }

    /// Unlocks, parks until notified, and locks again.
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.wait_until(guard, Moment::NEVER).0
    }

    /// Parks for as long as `condition` is true.
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.wait_timeout_while(guard, Duration::MAX, condition).0
    }

    /// Parks like [`Condvar::wait`], for at most `timeout`.
    pub fn wait_timeout<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        self.wait_until(guard, Moment::after(timeout))
    }

    /// Parks like [`Condvar::wait_while`], for at most `timeout` in all.
    pub fn wait_timeout_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let deadline = Moment::after(timeout);
        while condition(&mut guard) {
            if deadline.has_passed() {
                return (guard, WaitTimeoutResult(true));
            }
            guard = self.wait_until(guard, deadline).0;
        }
        (guard, WaitTimeoutResult(false))
    }

    fn wait_until<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Moment,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let mutex = guard.mutex;
        // The line is locked first, so a notification that follows the unlock finds this waiter in it.
        let line = self.0.lock();
        drop(guard);
        let pass_on = |was_notified| {
            if was_notified {
                self.notify_one();
            }
        };
        let timed_out = line.wait_or_settle(Place::Back, (), WaitReason::Condvar, deadline, pass_on).is_none();
        (mutex.lock(), WaitTimeoutResult(timed_out))
    }

    /// Wakes the waiter that has waited longest. Never parks.
    #[doc(alias = "Signal")]
    pub fn notify_one(&self) {
        let _woken = self.0.lock().claim_first();
    }

    /// Wakes every waiter. Never parks.
    #[doc(alias = "Broadcast")]
    pub fn notify_all(&self) {
        let _woken = self.0.lock().claim_all();
    }
}

impl Default for Condvar {
    fn default() -> Condvar {
        Condvar::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
