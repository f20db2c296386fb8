//! The select protocol: exactly one of several channel operations happens.
//!
//! 1. Try the arms in a random order, one lock at a time. Usually one is ready, and that is all.
//! 2. Lock every channel, in the order of their addresses, and try again. Now "none is ready" is true
//!    of one instant, which is what `default` promises.
//! 3. Still holding the locks, put a node in each channel's line. All belong to one [`Wait`], which
//!    can be claimed once, so only one waker can serve this select. It cannot meet itself, because it
//!    makes no attempt while it is in line.
//! 4. Unlock and park. On waking, take the other nodes out of line.
//! 5. If it was woken unserved, by a close or by a timer that is due, start again.
#![allow(unsafe_code)]

use super::core::{Core, Done, Parcel, Side};
use super::{Chan, CloseGuard, Receiver, Sender};
use crate::clock::Moment;
use crate::random::random;
use crate::shim::{Lock, MutexGuard};
use crate::wait::{self, Node, Wait, WaitReason};
use std::borrow::Borrow;
use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

/// What a `recv` arm takes: a [`Chan`], a [`Receiver`], a reference to one, or an `Option` of those.
#[diagnostic::on_unimplemented(
    message = "cannot receive from `{Self}`",
    label = "expected a `Chan`, a `Receiver`, a reference to one, or an `Option` of those"
)]
pub trait Receivable {
    /// The type of the channel's values.
    type Item;

    #[doc(hidden)]
    fn receiving_core(&self) -> Option<&Core<Self::Item>>;
}

/// What a `send` arm takes: a [`Chan`], a [`Sender`], a reference to one, or an `Option` of those.
#[diagnostic::on_unimplemented(
    message = "cannot send on `{Self}`",
    label = "expected a `Chan`, a `Sender`, a reference to one, or an `Option` of those"
)]
pub trait Sendable {
    /// The type of the channel's values.
    type Item;

    #[doc(hidden)]
    fn sending_core(&self) -> Option<&Core<Self::Item>>;
}

macro_rules! operands {
    ($operand:ident, $core:ident, $view:ident) => {
        operands!(@handles $operand, $core, Chan, $view);
        operands!(@pointers $operand, $core, &C, &mut C, Box<C>, Arc<C>);

        impl<C: $operand> $operand for Option<C> {
            type Item = C::Item;

            #[inline]
            fn $core(&self) -> Option<&Core<C::Item>> {
                self.as_ref()?.$core()
            }
        }
    };
    (@handles $operand:ident, $core:ident, $($handle:ident),*) => {$(
        impl<T> $operand for $handle<T> {
            type Item = T;

            #[inline]
            fn $core(&self) -> Option<&Core<T>> {
                Some(&self.0)
            }
        }
    )*};
    (@pointers $operand:ident, $core:ident, $($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<C: $operand> $operand for $pointer {
            type Item = C::Item;

            #[inline]
            fn $core(&self) -> Option<&Core<C::Item>> {
                (**self).$core()
            }
        }
    )*};
}

operands!(Receivable, receiving_core, Receiver);
operands!(Sendable, sending_core, Sender);

impl<T> Sendable for CloseGuard<T> {
    type Item = T;

    fn sending_core(&self) -> Option<&Core<T>> {
        self.0.sending_core()
    }
}

/// One operation of a select. `C` is its cell, or a reference to one that it shares with other arms.
pub(super) struct Case<'a, T, C> {
    /// `None` is a nil channel, which is never ready.
    core: Option<&'a Core<T>>,
    side: Side,
    pub(super) cell: C,
    node: Option<Node<Parcel<T>>>,
    /// `Some` once this arm has won.
    done: Option<Done<T>>,
}

impl<'a, T, C> Case<'a, T, C> {
    #[inline]
    pub(super) fn new(core: Option<&'a Core<T>>, side: Side, cell: C) -> Self {
        Case { core, side, cell, node: None, done: None }
    }

    /// Also wakes whoever this arm served.
    #[inline]
    pub(super) fn take_win(&mut self) -> bool {
        self.done.take().is_some()
    }
}

/// A [`Case`], whatever its channel carries.
pub(super) trait Arm<'a> {
    fn lock(&self) -> Option<&'a Lock<()>>;

    fn attempt(&mut self) -> bool;

    fn has_won(&self) -> bool;

    /// # Safety
    /// The caller holds this arm's lock.
    unsafe fn attempt_locked(&mut self) -> bool;

    /// Returns when the channel is next due.
    ///
    /// # Safety
    /// The caller holds this arm's lock. The arm and `wait` stay in place until it has called
    /// `dequeue`, and has seen the end of any claim on `wait`.
    unsafe fn enqueue(&mut self, wait: &Wait) -> Moment;

    fn dequeue(&self);

    /// Says whether this arm was served while it was in line.
    ///
    /// # Safety
    /// It has been dequeued, and any claim on its wait has ended.
    unsafe fn collect(&mut self) -> bool;
}

impl<'a, T, C: Borrow<Cell<Option<T>>>> Arm<'a> for Case<'a, T, C> {
    fn lock(&self) -> Option<&'a Lock<()>> {
        self.core.map(|core| &core.lock)
    }

    fn attempt(&mut self) -> bool {
        self.done = self.core.and_then(|core| core.attempt(self.side, self.cell.borrow()));
        self.done.is_some()
    }

    fn has_won(&self) -> bool {
        self.done.is_some()
    }

    unsafe fn attempt_locked(&mut self) -> bool {
        // SAFETY: the caller holds the lock.
        self.done =
            self.core.and_then(|core| unsafe { core.with_state(|state| state.attempt(self.side, self.cell.borrow())) });
        self.done.is_some()
    }

    unsafe fn enqueue(&mut self, wait: &Wait) -> Moment {
        let Some(core) = self.core else { return Moment::NEVER };
        let node = self.node.insert(Node::new(wait, Parcel::new(self.cell.borrow())));
        // SAFETY: the caller's promise.
        unsafe {
            core.with_state(|state| {
                state.enqueue(self.side, node);
                state.due
            })
        }
    }

    fn dequeue(&self) {
        if let Some((core, node)) = self.core.zip(self.node.as_ref()) {
            // SAFETY: `enqueue` made the node, and put it there.
            unsafe { core.locked().dequeue(self.side, node) };
        }
    }

    unsafe fn collect(&mut self) -> bool {
        self.done = self.node.take().is_some_and(|node| node.into_data().is_served).then_some(None);
        self.done.is_some()
    }
}

/// Room for one arm's lock.
#[derive(Default)]
pub(super) struct Hold<'a> {
    lock: Option<&'a Lock<()>>,
    guard: Option<MutexGuard<'a, ()>>,
}

/// Makes one of `arms` win, unless none is ready and it may not wait. `holds` gives room for one
/// [`Hold`] per arm.
#[inline]
pub(super) fn select<'a, H: AsMut<[Hold<'a>]>>(
    arms: &mut [&mut dyn Arm<'a>],
    holds: impl FnOnce() -> H,
    may_wait: bool,
) {
    if may_wait {
        wait::checkpoint();
    }
    let mut random = random();
    for tried in 0..arms.len() {
        arms.swap(tried, random.usize(tried..arms.len()));
        if arms[tried].attempt() {
            return;
        }
    }
    if may_wait || arms.len() > 1 {
        select_locked(arms, holds().as_mut(), may_wait);
    }
}

fn select_locked<'a>(arms: &mut [&mut dyn Arm<'a>], holds: &mut [Hold<'a>], may_wait: bool) {
    assert_eq!(arms.len(), holds.len());
    holds.iter_mut().zip(&*arms).for_each(|(hold, arm)| hold.lock = arm.lock());
    holds.sort_unstable_by_key(|hold| hold.lock.map(ptr::from_ref));
    loop {
        lock_all(holds);
        // SAFETY: every lock is held.
        if arms.iter_mut().any(|arm| unsafe { arm.attempt_locked() }) || !may_wait {
            return unlock_all(holds);
        }
        let wait = Wait::for_select();
        // SAFETY: every lock is held, the rest of the promise is kept just below, and nothing unwinds.
        let due = arms.iter_mut().map(|arm| unsafe { arm.enqueue(&wait) }).min();
        unlock_all(holds);

        let was_woken = wait.park(WaitReason::Select, due.unwrap_or(Moment::NEVER));

        arms.iter().for_each(|arm| arm.dequeue());
        if !was_woken && wait.is_claimed() {
            wait.await_claimant(WaitReason::Select);
        }
        // SAFETY: done just above.
        if arms.iter_mut().any(|arm| unsafe { arm.collect() }) {
            return;
        }
    }
}

fn lock_all(holds: &mut [Hold<'_>]) {
    let mut previous = None;
    for hold in holds {
        // Several arms may name one channel.
        let address = hold.lock.map(ptr::from_ref);
        if address != previous {
            hold.guard = hold.lock.map(Lock::lock);
        }
        previous = address;
    }
}

fn unlock_all(holds: &mut [Hold<'_>]) {
    holds.iter_mut().for_each(|hold| hold.guard = None);
}
