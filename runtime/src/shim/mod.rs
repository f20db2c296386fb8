//! The concurrency primitives of the racy protocols: std's, or loom's under `--cfg loom`.
//!
//! This is what lets loom check the production code and not a copy of it. Under `--cfg gopark_jitter`,
//! for the stress program, each use of one may first be delayed. Under `--cfg gopark_count`, for
//! `bench/scaling`, each write is counted.

#[cfg(gopark_count)]
mod count;
#[cfg(gopark_jitter)]
mod jitter;

use std::sync::{PoisonError, TryLockError};

#[cfg(loom)]
use loom as platform;
#[cfg(not(loom))]
use std as platform;

#[cfg(gopark_count)]
pub(crate) use count::*;
#[cfg(gopark_jitter)]
pub(crate) use jitter::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use platform::sync::atomic::fence;
#[cfg(not(any(gopark_jitter, gopark_count)))]
pub(crate) use platform::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use platform::sync::{Arc, Condvar, MutexGuard, RwLock, RwLockReadGuard};
#[cfg(not(loom))]
pub(crate) use std::thread;

#[cfg(not(gopark_count))]
pub(crate) use uncounted::*;

/// What stands for `count` in every other build.
#[cfg(not(gopark_count))]
mod uncounted {
    pub(crate) fn count_writes_inside<T>(_runtime: &T) {}

    #[inline(always)]
    pub(crate) fn count_write<T: ?Sized>(_place: &T) {}

    #[inline(always)]
    pub(crate) fn count_wake_up() {}

    #[inline(always)]
    pub(crate) fn count_steal_round<T>(round: impl FnOnce() -> T) -> T {
        round()
    }
}

/// Defines a constructor that is `const`, except under loom, whose types cannot be.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_fn;

/// A lock that blocks the thread. It guards a few instructions, and is never held across a park.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(platform::sync::Mutex<T>);

impl<T> Lock<T> {
    const_fn! {
        pub(crate) fn new(value: T) -> Self {
            Self(platform::sync::Mutex::new(value))
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        #[cfg(gopark_jitter)]
        jitter::delay();
        count_write(self);
        if !cfg!(loom)
            && let Ok(guard) = self.0.try_lock()
        {
            return guard;
        }
        self.lock_contended()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            result => result.ok(),
        }
    }

    /// Backs off first. That lets the holder do a run of operations with the lock in its cache, where
    /// taking turns would move it between processors for each one.
    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        for round in (0..5).filter(|_| !cfg!(loom)) {
            (0..16 << round).for_each(|_| std::hint::spin_loop());
            if let Ok(guard) = self.0.try_lock() {
                return guard;
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Blocks until the thread is unparked or `limit` has passed, or for no reason.
#[cfg(not(loom))]
pub(crate) use std::thread::park_timeout;

/// loom has no clock, so every limit passes at once, at each point that loom can choose.
#[cfg(loom)]
pub(crate) fn park_timeout(_limit: std::time::Duration) {}

/// Parking with a token per thread, as std's has. loom's own `unpark` also wakes a thread that is
/// waiting for a lock or a join, which a late one does here.
#[cfg(loom)]
pub(crate) mod thread {
    use loom::sync::Notify;
    pub(crate) use loom::thread::yield_now;
    use std::sync::Arc;

    #[derive(Clone)]
    pub(crate) struct Thread(Arc<Notify>);

    loom::thread_local!(static CURRENT: Thread = Thread(Arc::new(Notify::new())));

    pub(crate) fn current() -> Thread {
        CURRENT.with(Thread::clone)
    }

    pub(crate) fn park() {
        current().0.wait();
    }

    impl Thread {
        pub(crate) fn unpark(&self) {
            self.0.notify();
        }
    }
}

/// What the loom tests share. A lost wake-up fails one as a deadlock.
#[cfg(all(test, loom))]
pub(crate) mod model {
    use loom::cell::UnsafeCell;
    use loom::thread::JoinHandle;
    use std::sync::Arc;

    /// Runs `test` in every interleaving with up to `preemptions` forced switches of thread, or
    /// `LOOM_MAX_PREEMPTIONS` if that is set.
    pub(crate) fn check(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(preemptions);
        builder.check(test);
    }

    /// Starts a thread with a handle to `shared`. std's `Arc` adds no ordering that loom can see.
    pub(crate) fn spawn<S: 'static, T: 'static>(shared: &Arc<S>, f: impl FnOnce(&S) -> T + 'static) -> JoinHandle<T> {
        let shared = shared.clone();
        loom::thread::spawn(move || f(&shared))
    }

    /// A number in plain memory. loom fails the test unless each change is ordered with every other use.
    #[derive(Debug, Default)]
    pub(crate) struct Plain(UnsafeCell<usize>);

    #[allow(unsafe_code)]
    // SAFETY: loom runs one thread at a time, and panics before an access that would race.
    unsafe impl Sync for Plain {}

    #[allow(unsafe_code)]
    impl Plain {
        pub(crate) fn get(&self) -> usize {
            // SAFETY: as above.
            self.0.with(|number| unsafe { *number })
        }

        pub(crate) fn add(&self, amount: usize) {
            // SAFETY: as above.
            self.0.with_mut(|number| unsafe { *number += amount });
        }
    }
}
