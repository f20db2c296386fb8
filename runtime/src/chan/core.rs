//! A channel: a lock, a buffer, and a line each of senders and receivers. Go's `hchan`.
//!
//! Whoever comes second does the whole exchange. A sender that finds a receiver in line puts the value
//! in that receiver's own cell, and a receiver that makes room moves the first sender's value in. So a
//! value is always in exactly one place, the lines are first come, first served, and a waiter that has
//! been served has nothing left to race for.
//!
//! Closing wakes every waiter unserved. Each looks again, and finds the channel closed.
//!
//! A timer's channel has no timer. It only knows when it is next `due`: a receiver that comes later
//! makes the tick itself, and one that comes earlier parks until then. So a timer that nobody waits
//! for costs nothing, and after `stop` there is no stale tick, because there never was one.
#![allow(unsafe_code)]

use crate::clock::{self, Moment};
use crate::shim::{AtomicU64, Lock, MutexGuard};
use crate::wait::{self, Claimed, Node, Wait, WaitList, WaitReason};
use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// A larger buffer starts at this size, and grows as it fills.
const PREALLOCATED_BYTES: usize = 64 << 10;

const UNKNOWN: u64 = 0;

/// The channel behind every handle.
pub struct Core<T> {
    /// Apart from `state`, so that a select can hold the locks of channels of different types.
    pub(super) lock: Lock<()>,
    /// Until this moment a receive would find nothing, so one that does not wait needs no lock. It is set by a receive
    /// that fails, and cleared by whoever next touches the state.
    empty_until: AtomicU64,
    state: UnsafeCell<State<T>>,
}

// SAFETY: `state` is used only under `lock`, and values are moved through it, never shared.
unsafe impl<T: Send> Sync for Core<T> {}

pub(crate) struct State<T> {
    pub(super) buffer: VecDeque<T>,
    pub(super) capacity: usize,
    is_closed: bool,
    senders: WaitList<Parcel<T>>,
    receivers: WaitList<Parcel<T>>,
    pub(super) due: Moment,
    source: Source<T>,
}

/// What happens when a channel is due.
pub(crate) enum Source<T> {
    Senders,
    /// It gives a value, and is due again after `period`, if there is one.
    Ticks {
        period: Option<Duration>,
        value: fn(Moment) -> T,
    },
    /// It closes. It also keeps alive the context that may close it sooner.
    Context {
        _node: Arc<dyn Any + Send + Sync>,
    },
}

/// A waiter's cell: full for a sender and empty for a receiver, until it is served.
pub(super) struct Parcel<T> {
    cell: *const Cell<Option<T>>,
    pub(super) is_served: bool,
}

// SAFETY: the waiter's claimant moves a `T` in or out of the cell, and nobody else touches it meanwhile.
unsafe impl<T: Send> Send for Parcel<T> {}

impl<T> Parcel<T> {
    #[inline]
    pub(super) fn new(cell: &Cell<Option<T>>) -> Self {
        Parcel { cell, is_served: false }
    }
}

/// Swaps the contents of a claimed waiter's cell.
#[inline]
fn serve<T>(waiter: &mut Claimed<Parcel<T>>, value: Option<T>) -> Option<T> {
    waiter.is_served = true;
    // SAFETY: the promise of `State::enqueue`.
    unsafe { &*waiter.cell }.replace(value)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Receive,
}

/// An operation that is over, by a value moving or by the channel being closed. It holds the waiter
/// that was served, if any, to be dropped after unlocking.
pub(super) type Done<T> = Option<Claimed<Parcel<T>>>;

impl<T> State<T> {
    /// Tries to empty `cell` into the channel, or to fill it from there. A closed channel leaves it as it is.
    #[inline]
    pub(super) fn attempt(&mut self, side: Side, cell: &Cell<Option<T>>) -> Option<Done<T>> {
        match side {
            Side::Send => self.attempt_send(cell),
            Side::Receive => self.attempt_receive(cell),
        }
    }

    #[inline]
    fn attempt_send(&mut self, cell: &Cell<Option<T>>) -> Option<Done<T>> {
        if self.is_closed {
            return Some(None);
        }
        let mut receiver = self.receivers.claim_first();
        match &mut receiver {
            Some(receiver) => drop(serve(receiver, cell.take())),
            None if self.buffer.len() < self.capacity => self.buffer.push_back(cell.take()?),
            None => return None,
        }
        Some(receiver)
    }

    #[inline]
    fn attempt_receive(&mut self, cell: &Cell<Option<T>>) -> Option<Done<T>> {
        let mut sender = self.senders.claim_first();
        let offered = sender.as_mut().and_then(|sender| serve(sender, None));
        let value = match (self.buffer.pop_front(), offered) {
            (Some(oldest), Some(offered)) => {
                self.buffer.push_back(offered);
                Some(oldest)
            }
            (None, None) if self.due != Moment::NEVER => self.tick(),
            (buffered, offered) => buffered.or(offered),
        };
        let is_done = value.is_some() || self.is_closed;
        cell.set(value);
        is_done.then_some(sender)
    }

    fn tick(&mut self) -> Option<T> {
        let (due, now) = (self.due, Moment::now());
        if now < due {
            return None;
        }
        self.due = Moment::NEVER;
        let Source::Ticks { period, value } = self.source else {
            // Those in line each have this deadline, and wake by themselves.
            self.is_closed = true;
            return None;
        };
        if let Some(period) = period {
            // Missed ticks are dropped, and the phase is kept.
            let late_by = (now.0 - due.0) % clock::nanos(period);
            self.due = Moment(now.0 - late_by) + period;
        }
        Some(value(due))
    }

    #[inline]
    fn line(&mut self, side: Side) -> &mut WaitList<Parcel<T>> {
        match side {
            Side::Send => &mut self.senders,
            Side::Receive => &mut self.receivers,
        }
    }

    /// # Safety
    /// As for [`WaitList::push_back`], and the same holds of the node's cell.
    #[inline]
    pub(super) unsafe fn enqueue(&mut self, side: Side, node: &Node<Parcel<T>>) {
        // SAFETY: the caller's promise.
        unsafe { self.line(side).push_back(node) }
    }

    /// # Safety
    /// `node` was enqueued here, on this `side`.
    #[inline]
    pub(super) unsafe fn dequeue(&mut self, side: Side, node: &Node<Parcel<T>>) {
        // SAFETY: the caller's promise.
        unsafe { self.line(side).remove(node) }
    }
}

pub(super) struct Locked<'a, T> {
    state: &'a UnsafeCell<State<T>>,
    _guard: MutexGuard<'a, ()>,
}

impl<T> Deref for Locked<'_, T> {
    type Target = State<T>;

    #[inline]
    fn deref(&self) -> &State<T> {
        // SAFETY: we hold the lock.
        unsafe { &*self.state.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State<T> {
        // SAFETY: we hold the lock.
        unsafe { &mut *self.state.get() }
    }
}

impl<T> Core<T> {
    pub(crate) fn new(capacity: usize, due: Moment, source: Source<T>) -> Self {
        let buffer = VecDeque::with_capacity(capacity.min(PREALLOCATED_BYTES / size_of::<T>().max(1)));
        let (senders, receivers) = (WaitList::new(), WaitList::new());
        let state = State { buffer, capacity, is_closed: false, senders, receivers, due, source };
        Core { lock: Lock::new(()), empty_until: AtomicU64::new(UNKNOWN), state: UnsafeCell::new(state) }
    }

    /// Call with the lock held, before touching the state.
    #[inline]
    fn forget_emptiness(&self) {
        if self.empty_until.load(Relaxed) != UNKNOWN {
            self.empty_until.store(UNKNOWN, SeqCst);
        }
    }

    #[inline]
    pub(super) fn locked(&self) -> Locked<'_, T> {
        let _guard = self.lock.lock();
        self.forget_emptiness();
        Locked { _guard, state: &self.state }
    }

    /// # Safety
    /// The caller holds `lock`, and makes no other reference to the state while it uses this one.
    #[inline]
    pub(super) unsafe fn with_state<R>(&self, f: impl FnOnce(&mut State<T>) -> R) -> R {
        self.forget_emptiness();
        // SAFETY: the caller's promise.
        f(unsafe { &mut *self.state.get() })
    }

    /// Sends or receives through `cell` if that needs no wait, and says whether the operation is over.
    #[inline]
    pub(super) fn try_exchange(&self, side: Side, cell: &Cell<Option<T>>) -> bool {
        self.attempt(side, cell).is_some()
    }

    /// [`State::attempt`], with the lock if it needs it.
    #[inline]
    pub(super) fn attempt(&self, side: Side, cell: &Cell<Option<T>>) -> Option<Done<T>> {
        if side == Side::Receive {
            // So that this and a send are ordered with users' own `SeqCst` flags, as they would be by the lock.
            let empty_until = self.empty_until.load(SeqCst);
            if empty_until != UNKNOWN && !Moment(empty_until).has_passed() {
                return None;
            }
        }
        let mut state = self.locked();
        let done = state.attempt(side, cell);
        if done.is_none() && side == Side::Receive {
            self.empty_until.store(state.due.0, Relaxed);
        }
        done
    }

    /// Sends or receives through `cell`. Returns false if `deadline` comes first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn exchange(&self, side: Side, cell: &Cell<Option<T>>, deadline: Moment) -> bool {
        wait::checkpoint();
        let reason = if side == Side::Send { WaitReason::ChanSend } else { WaitReason::ChanReceive };
        let mut has_waited = false;
        loop {
            let mut state = self.locked();
            if let Some(_served) = state.attempt(side, cell) {
                drop(state);
                return true;
            }
            if has_waited && deadline.has_passed() {
                return false;
            }
            let (wait, until) = (Wait::new(), deadline.min(state.due));
            let node = Node::new(&wait, Parcel::new(cell));
            // SAFETY: below, the node is either dequeued or its claimant is waited for, and nothing unwinds.
            unsafe { state.enqueue(side, &node) };
            drop(state);
            if !wait.park(reason, until) {
                // SAFETY: it was enqueued just above.
                unsafe { self.locked().dequeue(side, &node) };
                if wait.is_claimed() {
                    wait.await_claimant(reason);
                }
            }
            if node.into_data().is_served {
                return true;
            }
            has_waited = true;
        }
    }

    pub(crate) fn close(&self) {
        let mut state = self.locked();
        state.is_closed = true;
        state.due = Moment::NEVER;
        let _woken = (state.receivers.claim_all(), state.senders.claim_all());
        drop(state);
    }

    pub(super) fn is_closed(&self) -> bool {
        let state = self.locked();
        state.is_closed || matches!(state.source, Source::Context { .. }) && state.due.has_passed()
    }

    /// Changes when a timer's channel is due, and says whether it still owed a tick.
    pub(crate) fn reschedule(&self, due: Moment, new_period: Option<Duration>) -> bool {
        let mut state = self.locked();
        if let Source::Ticks { period, .. } = &mut state.source {
            *period = new_period;
        }
        let was_due = std::mem::replace(&mut state.due, due);
        // Those in line have parked until the old moment, or an earlier one.
        let _woken = (due < was_due).then(|| state.receivers.claim_all());
        drop(state);
        was_due != Moment::NEVER
    }
}

impl<T> std::fmt::Debug for Core<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let state = self.locked();
        let (len, capacity, is_closed) = (state.buffer.len(), state.capacity, state.is_closed);
        drop(state);
        write!(f, "{len} of {capacity}{}", if is_closed { ", closed" } else { "" })
    }
}

// No user code runs under the lock, so a panic cannot leave a channel half changed.
impl<T> std::panic::RefUnwindSafe for Core<T> {}
