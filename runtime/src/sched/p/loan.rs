//! How a P changes hands while a goroutine runs.
//!
//! A P's private fields have no lock. They go with one token, [`Held`], which the scheduler has
//! while it works. Before it runs user code, an M *lends* the token to that code, by storing its own
//! number in the P's `borrower` word. Whoever changes that word from the M's number to nobody has
//! the token again:
//!
//! - the M itself, when the goroutine parks, spawns or wakes another, or
//! - sysmon, when the goroutine has run or blocked too long (a *retake*).
//!
//! It is one CAS for both, so exactly one wins, and the M learns of a retake by losing.
//!
//! The word has to name the M. Were it a flag, an M that had lost the P could take it back from
//! under the M that has it now.
//!
//! Nothing can take a `Held`, so whoever has one runs no user code, and makes no wait that has no end.
#![allow(unsafe_code)]

use crate::shim::AtomicUsize;
use std::mem;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const NOBODY: usize = 0;

/// Sole ownership of a `T`, like a `Box`.
pub(crate) struct Held<T>(NonNull<T>);

/// The place where a [`Held`] lies while it is lent.
pub(crate) struct Loan<T> {
    borrower: AtomicUsize,
    item: NonNull<T>,
}

// SAFETY: both pass a `T` from thread to thread, and neither shares it.
unsafe impl<T: Send> Send for Held<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Send for Loan<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Loan<T> {}

impl<T> Loan<T> {
    pub(crate) fn new(item: T) -> (Loan<T>, Held<T>) {
        let item = NonNull::from(Box::leak(Box::new(item)));
        (Loan { borrower: AtomicUsize::new(NOBODY), item }, Held(item))
    }

    #[inline]
    pub(crate) fn lend(&self, held: Held<T>, borrower: NonZeroUsize) {
        assert!(held.0 == self.item, "a P was lent through another's word");
        mem::forget(held);
        self.borrower.store(borrower.get(), Release);
    }

    /// Ends the loan, if it is to `borrower`.
    #[inline]
    pub(crate) fn take_from(&self, borrower: NonZeroUsize) -> Option<Held<T>> {
        self.borrower.compare_exchange(borrower.get(), NOBODY, Acquire, Relaxed).ok().map(|_| Held(self.item))
    }

    /// If it is on loan, makes the caller's earlier writes visible to whoever takes it next.
    pub(crate) fn publish_to_borrower(&self) -> bool {
        self.borrower.fetch_update(AcqRel, Acquire, |borrower| (borrower != NOBODY).then_some(borrower)).is_ok()
    }

    pub(crate) fn borrower(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.borrower.load(Acquire))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is one `Held` per item, made by `new` or by the CAS that ended its loan.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Held<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // SAFETY: the item came from a `Box`. It is not on loan, and now never can be.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
