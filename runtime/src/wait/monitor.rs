//! A line of waiters and some state behind one lock: the safe face of a [`WaitList`].
#![allow(unsafe_code)]

use super::list::Claims;
use super::{Claimed, Node, Until, Wait, WaitList, WaitReason};
use crate::sched;
use crate::shim::{Lock, MutexGuard, const_fn};
use std::ops::{Deref, DerefMut};

/// `S` is the state, and `T` is what each waiter exchanges with its waker.
pub(crate) struct Monitor<S, T = ()>(Lock<(S, WaitList<T>)>);

pub(crate) struct MonitorGuard<'a, S, T> {
    monitor: &'a Monitor<S, T>,
    inner: MutexGuard<'a, (S, WaitList<T>)>,
}

/// Where a waiter joins the line.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Front,
    Back,
}

impl<S, T> Monitor<S, T> {
    const_fn! {
        pub(crate) fn new(state: S) -> Self {
            Monitor(Lock::new((state, WaitList::new())))
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MonitorGuard<'_, S, T> {
        MonitorGuard { monitor: self, inner: self.0.lock() }
    }
}

impl<S, T> MonitorGuard<'_, S, T> {
    /// Joins the line, unlocks and parks. Returns `data` as the waker left it, or `None` when `until` comes.
    #[inline]
    pub(crate) fn wait(self, data: T, reason: WaitReason, until: impl Until) -> Option<T> {
        self.wait_or_settle(Place::Back, data, reason, until, |_| {})
    }

    /// Like [`MonitorGuard::wait`]. If the goroutine is abandoned, another thread takes it out of line
    /// and calls `settle`, with whether it had been claimed, to pass on what it was given.
    #[inline]
    pub(crate) fn wait_or_settle(
        self,
        place: Place,
        data: T,
        reason: WaitReason,
        until: impl Until,
        settle: impl Fn(bool) + Sync,
    ) -> Option<T> {
        let MonitorGuard { monitor, mut inner } = self;
        let wait = Wait::new();
        let node = Node::new(&wait, data);
        // SAFETY: below, the node is either removed or its claimant is waited for, and nothing unwinds.
        unsafe {
            match place {
                Place::Front => inner.1.push_front(&node),
                Place::Back => inner.1.push_back(&node),
            }
        }
        drop(inner);
        // Takes the node out of line, and says whether that was before any claim.
        let leave = AssertSync(|| {
            let mut inner = monitor.0.lock();
            // SAFETY: this is the list that the node was pushed on.
            unsafe { inner.1.remove(&node) };
            !wait.is_claimed()
        });
        let is_claimed = sched::on_abandon(
            || settle(!leave.call()),
            || wait.park(reason, until) || !leave.call() && wait.await_claimant(reason),
        );
        is_claimed.then(|| node.into_data())
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.inner.1.is_empty()
    }

    pub(crate) fn claim_first(&mut self) -> Option<Claimed<T>> {
        self.inner.1.claim_first()
    }

    pub(crate) fn claim_first_if(&mut self, test: impl Fn(&T) -> bool) -> Option<Claimed<T>> {
        self.inner.1.claim_first_if(test)
    }

    pub(crate) fn claim_all(&mut self) -> Claims<T> {
        self.inner.1.claim_all()
    }
}

impl<S, T> Deref for MonitorGuard<'_, S, T> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.inner.0
    }
}

impl<S, T> DerefMut for MonitorGuard<'_, S, T> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.inner.0
    }
}

struct AssertSync<F>(F);

// SAFETY: it wraps one closure, above, which touches nothing but under the monitor's lock.
unsafe impl<F> Sync for AssertSync<F> {}

impl<F: Fn() -> bool> AssertSync<F> {
    fn call(&self) -> bool {
        self.0()
    }
}
