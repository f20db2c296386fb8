//! The one place that tells a goroutine from a plain thread.
#![allow(unsafe_code)]

use super::{Slot, WaitReason};
use crate::clock::Moment;
use crate::netpoll::{watched, watched_commit};
use crate::sched::{self, G, SlotTimer, Word};
use crate::shim::{self, AtomicBool, thread};
use crate::trace::Cause;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Set in the word of a thread's waiter. Both kinds point to something aligned.
pub(super) const THREAD_TAG: usize = 1;

/// The right to wake one parked goroutine or blocked thread. It sleeps until this is used.
#[must_use]
pub(crate) enum Waiter {
    Goroutine(G),
    Thread(BlockedThread),
    /// Never stored in a slot, and never woken inside the scheduler.
    Future(Box<std::task::Waker>),
}

/// Points to the [`Sleeper`] on the stack of a thread that waits for [`Waiter::wake`].
pub(crate) struct BlockedThread(*const Sleeper);

impl Waiter {
    #[inline]
    pub(crate) fn wake(self) {
        match self {
            Waiter::Goroutine(g) => sched::goready(g),
            Waiter::Thread(thread) => thread.unblock(),
            Waiter::Future(waker) => waker.wake(),
        }
    }

    #[inline]
    pub(super) fn into_word(self) -> usize {
        match self {
            Waiter::Goroutine(g) => g.into_word(),
            Waiter::Thread(BlockedThread(sleeper)) => sleeper.expose_provenance() | THREAD_TAG,
            Waiter::Future(_) => unreachable!("a future does not park"),
        }
    }

    /// # Safety
    /// `word` came from `into_word`, and is turned back only once.
    #[inline]
    pub(super) unsafe fn from_word(word: usize) -> Waiter {
        if word & THREAD_TAG == 0 {
            // SAFETY: the caller's promise.
            Waiter::Goroutine(unsafe { G::from_word(word) })
        } else {
            Waiter::Thread(BlockedThread(ptr::with_exposed_provenance(word & !THREAD_TAG)))
        }
    }
}

impl BlockedThread {
    fn unblock(self) {
        // SAFETY: the sleeper stays until it sees `woken`, and nothing touches it after that store.
        let thread = unsafe {
            if (*self.0).is_dormant {
                crate::wait::count_dormant(-1);
            }
            let thread = (*self.0).thread.clone();
            (*self.0).woken.store(true, Release);
            thread
        };
        thread.unpark();
    }
}

pub(crate) struct Sleeper {
    thread: thread::Thread,
    woken: AtomicBool,
    /// Whether only another thread can end the wait, which the search for deadlocks needs to know.
    is_dormant: bool,
}

impl Sleeper {
    pub(super) fn new() -> Sleeper {
        Sleeper { thread: thread::current(), woken: AtomicBool::new(false), is_dormant: false }
    }

    /// # Safety
    /// `self` stays in place until the waiter has been woken or dropped.
    pub(super) unsafe fn waiter(&self) -> Waiter {
        Waiter::Thread(BlockedThread(self))
    }

    pub(super) fn is_woken(&self) -> bool {
        self.woken.load(Acquire)
    }
}

/// What cuts a wait short: a moment, or a context.
pub(crate) trait Until: Copy {
    /// Waits on a prepared `slot`, and interrupts it when the time comes.
    fn park_on(self, slot: &Slot, reason: WaitReason);
}

impl Until for Moment {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn park_on(self, slot: &Slot, reason: WaitReason) {
        park_on(slot, reason, self);
    }
}

/// Waits until a prepared `slot` is made ready or interrupted. `deadline` interrupts it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn park_on(slot: &Slot, reason: WaitReason, deadline: Moment) {
    if !sched::can_park() {
        return block_thread_on(slot, reason, deadline);
    }
    let commit = move |g: G| match watched_commit(slot, g.id(), |slot| slot.commit(Waiter::Goroutine(g))) {
        Err(Waiter::Goroutine(g)) => Err(g),
        _ => Ok(()),
    };
    let _timer = (deadline != Moment::NEVER).then(|| {
        // SAFETY: it is dropped at the end of this function.
        unsafe { SlotTimer::set(slot, deadline) }
    });
    sched::gopark(reason, commit);
}

#[inline(never)]
fn block_thread_on(slot: &Slot, reason: WaitReason, deadline: Moment) {
    let sleeper = Sleeper { is_dormant: deadline == Moment::NEVER && !reason.can_end_by_itself(), ..Sleeper::new() };
    // SAFETY: this function returns only when the waiter has been refused, withdrawn or woken.
    let waiter = unsafe { sleeper.waiter() };
    if watched(slot, Cause::Commit, |slot| slot.commit(waiter)).is_err() {
        return;
    }
    sched::enter_syscall_block();
    if sleeper.is_dormant {
        crate::wait::count_dormant(1);
    }
    while let Some(remaining) = deadline.remaining() {
        if sleeper.is_woken() {
            return;
        } else if !remaining.is_zero() {
            shim::park_timeout(remaining);
        } else if watched(slot, Cause::Timer, Slot::interrupt).is_some() {
            return;
        } else {
            // A waker has the waiter, and is about to use it.
            break;
        }
    }
    while !sleeper.is_woken() {
        thread::park();
    }
}
