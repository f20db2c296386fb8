//! `RwLock`. A reader takes one permit and a writer takes them all.
//!
//! Writers first settle among themselves with a mutex, so at most one is in the permits' line. Readers
//! that come after it wait for it, and the next writer waits for them. So neither side starves.
#![allow(unsafe_code)]

use super::RawMutex;
use super::permits::Permits;
use crate::clock::Moment;
use crate::shim::const_fn;
use crate::wait::{self, WaitReason};
use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A lock for many readers or one writer. A waiting writer keeps new readers out, so a goroutine
/// must not take a second read lock while it holds one.
///
/// ```
/// use gopark::sync::RwLock;
///
/// let routes = RwLock::new(vec!["/"]);
/// routes.write().push("/about");
/// assert_eq!(routes.read().len(), 2);
/// ```
#[doc(alias = "RWMutex")]
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    value: UnsafeCell<T>,
}

struct RawRwLock {
    writers: RawMutex,
    permits: Permits,
}

// SAFETY: readers share the value, and a writer has it alone.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    const_fn! {
        /// An unlocked lock.
        pub fn new(value: T) -> RwLock<T> {
            let raw = RawRwLock { writers: RawMutex::new(), permits: Permits::new(Permits::MAX) };
            RwLock { raw, value: UnsafeCell::new(value) }
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Parks until no writer has the lock or is ahead in line.
    #[doc(alias = "RLock")]
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        wait::checkpoint();
        self.raw.permits.acquire(1, WaitReason::RwLock, Moment::NEVER);
        RwLockReadGuard(self)
    }

    /// Parks until nobody else has the lock.
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        let raw = &self.raw;
        raw.writers.lock(WaitReason::RwLock);
        wait::on_abandon(
            || raw.writers.unlock(),
            || raw.permits.acquire(Permits::MAX, WaitReason::RwLock, Moment::NEVER),
        );
        RwLockWriteGuard(self)
    }

    /// Locks for reading if that needs no wait. Never parks.
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.permits.try_acquire(1).then(|| RwLockReadGuard(self))
    }

    /// Locks for writing if that needs no wait. Never parks.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        if !self.raw.writers.try_lock() {
            None
        } else if self.raw.permits.try_acquire(Permits::MAX) {
            Some(RwLockWriteGuard(self))
        } else {
            self.raw.writers.unlock();
            None
        }
    }

    /// The value, which needs no locking while the lock is borrowed mutably.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        RwLock::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        RwLock::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_read() {
            Some(value) => f.debug_tuple("RwLock").field(&value).finish(),
            None => f.write_str("RwLock(<locked>)"),
        }
    }
}

/// The value of an [`RwLock`] that is locked for reading. Dropping it unlocks, and never parks.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized>(&'a RwLock<T>);

/// The value of an [`RwLock`] that is locked for writing. Dropping it unlocks, and never parks.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized>(&'a RwLock<T>);

// SAFETY: it stands for a `&T`, and any thread may unlock.
unsafe impl<T: ?Sized + Sync> Send for RwLockReadGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for RwLockReadGuard<'_, T> {}
// SAFETY: it stands for a `&mut T`, and any thread may unlock.
unsafe impl<T: ?Sized + Send> Send for RwLockWriteGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard has a permit, so there is no writer.
        unsafe { &*self.0.value.get() }
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard has every permit.
        unsafe { &*self.0.value.get() }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard has every permit.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.raw.permits.release(1);
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    fn drop(&mut self) {
        self.0.raw.permits.release(Permits::MAX);
        self.0.raw.writers.unlock();
    }
}
