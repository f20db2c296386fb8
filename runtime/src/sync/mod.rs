//! Synchronisation that parks a goroutine, and blocks a plain thread.
//!
//! Guards may be held across calls that park, and nothing is poisoned by a panic.

mod condvar;
mod err_group;
mod err_scope;
mod mutex;
mod once;
mod permits;
mod raw_mutex;
mod rw_lock;
pub(crate) mod scope;
mod semaphore;
mod single_flight;
mod wait_group;

#[cfg(all(test, loom))]
mod loom_tests;

pub use condvar::{Condvar, WaitTimeoutResult};
pub use err_group::ErrGroup;
pub use err_scope::ScopedErrGroup;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub(crate) use raw_mutex::RawMutex;
pub use rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub use single_flight::SingleFlight;
pub use wait_group::WaitGroup;

/// Shows a guard as the value that it guards.
macro_rules! format_as_target {
    ($($guard:ident),*) => {$(
        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized + std::fmt::Display> std::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

format_as_target!(MutexGuard, RwLockReadGuard, RwLockWriteGuard);
