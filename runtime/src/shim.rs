//! The concurrency primitives of the racy protocols: std's, or loom's under `--cfg loom`.
//!
//! This is what lets loom check the production code and not a copy of it.

use std::sync::PoisonError;

#[cfg(loom)]
use loom as platform;
#[cfg(not(loom))]
use std as platform;

pub(crate) use platform::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
pub(crate) use platform::sync::{Arc, MutexGuard};
pub(crate) use platform::thread;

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
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Blocks until the thread is unparked or `limit` has passed, or for no reason.
#[cfg(not(loom))]
pub(crate) use std::thread::park_timeout;

/// loom has no clock, so every limit passes at once, at each point that loom can choose.
#[cfg(loom)]
pub(crate) fn park_timeout(_limit: std::time::Duration) {}
