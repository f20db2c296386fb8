//! A line of waits. Its nodes live on the waiters' stacks, so waiting allocates nothing.
//!
//! A list sits behind its owner's lock. A waker *claims* the first node under that lock, which
//! takes it out of the line and gives the waker the node's data. Dropping the claim, best done after
//! unlocking, ends the wait. A waiter that times out takes the lock too: if its node is still in
//! line it leaves, and if not, it has been claimed and must stay for the waker.
#![allow(unsafe_code)]

use super::{Slot, Until, WaitReason};
use crate::clock::Moment;
use crate::sched::Lifeline;
use crate::shim::AtomicBool;
use std::cell::{Cell, UnsafeCell};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// One wait by the current goroutine or thread.
pub(crate) struct Wait {
    slot: Slot,
    lifeline: Lifeline,
    is_claimed: AtomicBool,
    /// Whether it is in several lists, whose wakers share no lock.
    is_select: bool,
}

impl Wait {
    #[inline]
    pub(crate) fn new() -> Wait {
        let is_claimed = AtomicBool::new(false);
        Wait { slot: Slot::prepared(), lifeline: Lifeline::current(), is_claimed, is_select: false }
    }

    /// A wait that may have a node in each of several lists. Only one of them is ever claimed.
    #[inline]
    pub(crate) fn for_select() -> Wait {
        Wait { is_select: true, ..Wait::new() }
    }

    #[inline]
    fn claim(&self) -> bool {
        if !self.lifeline.is_alive() {
            false
        } else if self.is_select {
            !self.is_claimed.swap(true, Relaxed)
        } else {
            self.is_claimed.store(true, Relaxed);
            true
        }
    }

    /// Parks until a claim on this wait is dropped (true) or `until` comes (false).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn park(&self, reason: WaitReason, until: impl Until) -> bool {
        until.park_on(&self.slot, reason);
        self.slot.is_ready()
    }

    /// Final once every node has been taken out of line, under its list's lock.
    pub(crate) fn is_claimed(&self) -> bool {
        self.is_claimed.load(Relaxed)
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

    /// Claims the first waiter, passing over selects that have been won and goroutines that are abandoned.
    #[inline]
    pub(crate) fn claim_first(&mut self) -> Option<Claimed<T>> {
        self.claim_first_if(|_| true)
    }

    /// Like [`WaitList::claim_first`], but leaves the first waiter in line unless its data passes `test`.
    #[inline]
    pub(crate) fn claim_first_if(&mut self, test: impl Fn(&T) -> bool) -> Option<Claimed<T>> {
        loop {
            let first = self.first?;
            // SAFETY: a node in line is alive, and so is its wait.
            let (node, wait) = unsafe { (first.as_ref(), first.as_ref().wait.as_ref()) };
            // SAFETY: the data of a node in line belongs to the list.
            if !test(unsafe { &*node.data.get() }) && wait.lifeline.is_alive() {
                return None;
            }
            // SAFETY: it is this list's first node.
            unsafe { self.remove(node) };
            if wait.claim() {
                return Some(Claimed(first));
            }
        }
    }

    /// Claims every waiter. Dropping the result wakes them in order.
    pub(crate) fn claim_all(&mut self) -> Claims<T> {
        let mut claims = Claims::new();
        while let Some(claimed) = self.claim_first() {
            claims.push(claimed);
        }
        claims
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
pub(crate) struct Claims<T> {
    first: Link<T>,
    last: Link<T>,
}

impl<T> Claims<T> {
    pub(crate) fn new() -> Self {
        Claims { first: None, last: None }
    }

    pub(crate) fn push(&mut self, claimed: Claimed<T>) {
        let node = Some(claimed.0);
        mem::forget(claimed);
        match mem::replace(&mut self.last, node) {
            // SAFETY: a claimed node is alive, and its `next` is the claimant's.
            Some(last) => unsafe { last.as_ref() }.next.set(node),
            None => self.first = node,
        }
    }
}

impl<T> Drop for Claims<T> {
    fn drop(&mut self) {
        while let Some(node) = self.first {
            // SAFETY: the node is alive until its claim is dropped, on the next line.
            self.first = unsafe { node.as_ref() }.next.get();
            drop(Claimed(node));
        }
    }
}
