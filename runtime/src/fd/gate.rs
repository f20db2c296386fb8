//! The close protocol: no descriptor is closed under a system call that is using its number.
//!
//! Each operation passes through the gate for the length of one system call, never for a wait.
//! Closing shuts the gate, and then waits for those inside. The count and the shut bit share a word,
//! so an operation is either counted before the gate shuts or sees it shut, and exactly one of the
//! closer and the last to leave finds both "shut" and "empty".
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::shim::AtomicUsize;
use crate::wait::{Slot, WaitReason, park_on};
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const SHUT: usize = 1;
const ONE_INSIDE: usize = 2;

/// Shares a `T` until someone shuts the gate and takes it.
#[derive(Debug)]
pub(super) struct Gate<T> {
    state: AtomicUsize,
    emptied: Slot,
    item: UnsafeCell<Option<T>>,
}

// SAFETY: those inside share the item, and the closer moves it out once they have left.
unsafe impl<T: Send + Sync> Sync for Gate<T> {}

/// The right to use the item. Nothing parks while it has one, but for a call in the io_uring.
pub(super) struct Pass<'a, T>(&'a Gate<T>);

/// The right to take the item, which only the first closer gets.
pub(super) struct Closer<'a, T> {
    gate: &'a Gate<T>,
    was_empty: bool,
}

impl<T> Gate<T> {
    pub(super) fn new(item: T) -> Self {
        Gate { state: AtomicUsize::new(0), emptied: Slot::new(), item: UnsafeCell::new(Some(item)) }
    }

    #[inline]
    pub(super) fn is_shut(&self) -> bool {
        self.state.load(Relaxed) & SHUT != 0
    }

    #[inline]
    pub(super) fn enter(&self) -> Option<Pass<'_, T>> {
        let enter = |state| (state & SHUT == 0).then_some(state + ONE_INSIDE);
        self.state.fetch_update(Acquire, Relaxed, enter).ok().map(|_| Pass(self))
    }

    pub(super) fn shut(&self) -> Option<Closer<'_, T>> {
        let before = self.state.fetch_or(SHUT, AcqRel);
        (before & SHUT == 0).then_some(Closer { gate: self, was_empty: before == 0 })
    }

    pub(super) fn take(&mut self) -> Option<T> {
        self.item.get_mut().take()
    }
}

impl<T> Closer<'_, T> {
    /// The item, if [`Closer::take`] might have to wait for it. Without a `take` it stays in the gate.
    pub(super) fn in_use(&self) -> Option<&T> {
        // SAFETY: only `take` changes the item, and it needs this closer.
        unsafe { &*self.gate.item.get() }.as_ref().filter(|_| !self.was_empty)
    }

    /// Parks until those inside have left.
    pub(super) fn take(self) -> T {
        if !self.was_empty && self.gate.emptied.prepare() {
            park_on(&self.gate.emptied, WaitReason::Close, Moment::NEVER);
        }
        // SAFETY: the gate is shut and empty, and there is only one closer.
        unsafe { &mut *self.gate.item.get() }.take().expect("only the closer takes the item")
    }
}

impl<T> Deref for Pass<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the closer waits for this pass to be dropped.
        unsafe { &*self.0.item.get() }.as_ref().expect("the gate was open")
    }
}

impl<T> Drop for Pass<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.fetch_sub(ONE_INSIDE, AcqRel) == SHUT | ONE_INSIDE {
            self.0.emptied.notify();
        }
    }
}
