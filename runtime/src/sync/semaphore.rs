//! `Semaphore`.

use super::permits::Permits;
use crate::clock::Moment;
use crate::context::{self, Context};
use crate::wait::{self, Until, WaitReason};
use std::fmt;
use std::sync::Arc;

/// Limits how much of something is in use at once. Waiters are served in order, so a large request
/// is not starved. Clones are handles to one semaphore.
///
/// ```
/// use gopark::{go, sync::Semaphore};
///
/// # gopark::run(|| {
/// let downloads = Semaphore::new(4);
/// for page in 0..20 {
///     let permit = downloads.acquire();
///     go(move || {
///         println!("fetching page {page}");
///         drop(permit);
///     });
/// }
/// let _all_are_done = downloads.acquire_many(4);
/// # });
/// ```
#[derive(Clone)]
#[doc(alias = "Weighted")]
pub struct Semaphore(Arc<Shared>);

struct Shared {
    permits: Permits,
    size: usize,
}

/// Permits of a [`Semaphore`]. Dropping it gives them back, and never parks.
#[derive(Debug)]
#[must_use = "the permits are given back when this is dropped"]
pub struct Permit {
    semaphore: Semaphore,
    count: usize,
}

impl Semaphore {
    /// A semaphore with `permits` permits. More than `usize::MAX / 2` count as that many.
    pub fn new(permits: usize) -> Semaphore {
        let size = permits.min(Permits::MAX);
        Semaphore(Arc::new(Shared { permits: Permits::new(size), size }))
    }

    /// Parks until one permit is free.
    ///
    /// # Panics
    /// If the semaphore has none at all.
    #[track_caller]
    pub fn acquire(&self) -> Permit {
        self.acquire_many(1)
    }

    /// Parks until `count` permits are free.
    ///
    /// # Panics
    /// If the semaphore has fewer than that in all.
    #[track_caller]
    pub fn acquire_many(&self, count: usize) -> Permit {
        self.acquire_until(count, Moment::NEVER).expect("never does not come")
    }

    /// Parks until `count` permits are free.
    ///
    /// # Errors
    /// If `context` ends first, or has ended.
    ///
    /// # Panics
    /// If the semaphore has fewer than that in all.
    #[track_caller]
    pub fn acquire_context(&self, context: &Context, count: usize) -> Result<Permit, context::Error> {
        context.check()?;
        self.acquire_until(count, context).ok_or_else(|| context.err().expect("only its end cuts the wait short"))
    }

    #[track_caller]
    fn acquire_until(&self, count: usize, until: impl Until) -> Option<Permit> {
        let size = self.0.size;
        assert!(count <= size, "asked for {count} permits of a semaphore that has {size} in all");
        wait::checkpoint();
        self.0.permits.acquire(count, WaitReason::Semaphore, until).then(|| self.permit(count))
    }

    /// One permit, if that needs no wait. Never parks.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.try_acquire_many(1)
    }

    /// `count` permits, if that needs no wait. Never parks.
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit> {
        (count <= self.0.size && self.0.permits.try_acquire(count)).then(|| self.permit(count))
    }

    /// How many permits are free.
    pub fn available_permits(&self) -> usize {
        self.0.permits.available()
    }

    fn permit(&self, count: usize) -> Permit {
        Permit { semaphore: self.clone(), count }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.semaphore.0.permits.release(self.count);
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Semaphore({} of {} free)", self.available_permits(), self.0.size)
    }
}
