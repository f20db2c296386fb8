//! A line of waits. Its nodes live on the waiters' stacks, so waiting allocates nothing.
//!
//! A list sits behind its owner's lock. A waker *claims* the first node under that lock, which
//! takes it out of the line and gives the waker the node's data. Dropping the claim, best done after
//! unlocking, ends the wait. A waiter that times out takes the lock too: if its node is still in
//! line it leaves, and if not, it has been claimed and must stay for the waker.
#![allow(unsafe_code)]

use super::{Slot, WaitReason, park_on};
use crate::clock::Moment;
use crate::sched::Lifeline;
use std::cell::{Cell, UnsafeCell};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// One wait by the current goroutine or thread.
pub(crate) struct Wait {
    slot: Slot,
    lifeline: Lifeline,
    /// Set under the lock of the list.
    is_claimed: Cell<bool>,
}

impl Wait {
    #[inline]
    pub(crate) fn new() -> Wait {
        Wait { slot: Slot::prepared(), lifeline: Lifeline::current(), is_claimed: Cell::new(false) }
    }

    /// Parks until a claim on this wait is dropped (true) or `deadline` comes (false).
    #[inline]
    pub(crate) fn park(&self, reason: WaitReason, deadline: Moment) -> bool {
        park_on(&self.slot, reason, deadline);
        self.slot.is_ready()
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.is_claimed.get()
    }

    /// Parks again after a time-out, for the waker that claimed this wait meanwhile. Returns true.
    pub(crate) fn await_claimant(&self, reason: WaitReason) -> bool {
        !self.slot.prepare() || self.park(reason, Moment::NEVER)
    }
}

type Link<T> = Option<NonNull<Node<T>>>;

/// A wait's place in one list, with the data that it exchanges with its waker.
pub(crate) struct Node<T> {
    wait: NonNull<Wait>,
    previous: Cell<Link<T>>,
    next: Cell<Link<T>>,
    in_line: Cell<bool>,
    data: UnsafeCell<T>,
}

impl<T> Node<T> {
    #[inline]
    pub(crate) fn new(wait: &Wait, data: T) -> Node<T> {
        let (previous, next) = (Cell::new(None), Cell::new(None));
        Node { wait: wait.into(), previous, next, in_line: Cell::new(false), data: UnsafeCell::new(data) }
    }

    #[inline]
    pub(crate) fn into_data(self) -> T {
        self.data.into_inner()
    }
}

pub(crate) struct WaitList<T> {
    first: Link<T>,
    last: Link<T>,
}

// SAFETY: the list gives its holder the nodes' data and nothing else of the waiters'.
unsafe impl<T: Send> Send for WaitList<T> {}

impl<T> WaitList<T> {
    pub(crate) const fn new() -> Self {
        WaitList { first: None, last: None }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// # Safety
    /// `node` is in no list. It and its wait stay in place, and its data untouched, until it is
    /// out of line and any claim on it has been dropped.
    #[inline]
    pub(crate) unsafe fn push_back(&mut self, node: &Node<T>) {
        self.link(node, self.last, None);
    }

    /// # Safety
    /// As for [`WaitList::push_back`].
    pub(crate) unsafe fn push_front(&mut self, node: &Node<T>) {
        self.link(node, None, self.first);
    }

    #[inline]
    fn link(&mut self, node: &Node<T>, previous: Link<T>, next: Link<T>) {
        node.in_line.set(true);
        self.join(previous, Some(node.into()));
        self.join(Some(node.into()), next);
    }

    /// Makes `left` and `right` neighbours. `None` is the list's end.
    #[inline]
    fn join(&mut self, left: Link<T>, right: Link<T>) {
        match left {
            // SAFETY: a node in line is alive, and its links belong to the list.
            Some(left) => unsafe { left.as_ref() }.next.set(right),
            None => self.first = right,
        }
        match right {
            // SAFETY: as above.
            Some(right) => unsafe { right.as_ref() }.previous.set(left),
            None => self.last = left,
        }
    }

    /// Takes `node` out of line, unless a waker already has.
    ///
    /// # Safety
    /// `node` was pushed on this list.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: &Node<T>) {
        if node.in_line.replace(false) {
            self.join(node.previous.get(), node.next.take());
        }
    }

    /// Claims the first waiter that can still run. Those of a dropped runtime are passed over.
    #[inline]
    pub(crate) fn claim_first(&mut self) -> Option<Claimed<T>> {
        loop {
            let first = self.first?;
            // SAFETY: a node in line is alive, and so is its wait.
            let wait = unsafe {
                self.remove(first.as_ref());
                first.as_ref().wait.as_ref()
            };
            if wait.lifeline.is_alive() {
                wait.is_claimed.set(true);
                return Some(Claimed(first));
            }
        }
    }

    /// Claims every waiter. Dropping the result wakes them in order.
    pub(crate) fn claim_all(&mut self) -> Crowd<T> {
        let mut crowd = Crowd { first: None, last: None };
        while let Some(claimed) = self.claim_first() {
            crowd.push(claimed);
        }
        crowd
    }
}

/// A claimed waiter's data. Dropping this wakes the waiter.
pub(crate) struct Claimed<T>(NonNull<Node<T>>);

impl<T> Deref for Claimed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the waiter leaves its node alone until the claim is dropped.
        unsafe { &*self.0.as_ref().data.get() }
    }
}

impl<T> DerefMut for Claimed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and a node is claimed once.
        unsafe { &mut *self.0.as_ref().data.get() }
    }
}

impl<T> Drop for Claimed<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the wait lasts until its slot is ready, and `notify` touches nothing of it after that.
        unsafe { &(*self.0.as_ref().wait.as_ptr()).slot }.notify();
    }
}

/// Several claims, chained through their nodes' `next`.
pub(crate) struct Crowd<T> {
    first: Link<T>,
    last: Link<T>,
}

impl<T> Crowd<T> {
    fn push(&mut self, claimed: Claimed<T>) {
        let node = Some(claimed.0);
        mem::forget(claimed);
        match mem::replace(&mut self.last, node) {
            // SAFETY: a claimed node is alive, and its `next` is the claimant's.
            Some(last) => unsafe { last.as_ref() }.next.set(node),
            None => self.first = node,
        }
    }
}

impl<T> Drop for Crowd<T> {
    fn drop(&mut self) {
        while let Some(node) = self.first {
            // SAFETY: the node is alive until its claim is dropped, on the next line.
            self.first = unsafe { node.as_ref() }.next.get();
            drop(Claimed(node));
        }
    }
}
