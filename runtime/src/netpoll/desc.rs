//! `PollDesc`: where a descriptor's reader and writer park, and where its edges arrive.
//!
//! `rg` and `wg` are [`Slot`]s, and the state diagram is there. This file adds the causes for which
//! a wait is interrupted: closing, and a changed deadline.
//!
//! | The waiter (`wait`)                | `evict` and `set_deadline`       |
//! |------------------------------------|----------------------------------|
//! | pdNil -> pdWait                    | store the cause                  |
//! | fence                              | fence                            |
//! | read `closing` and the deadline    | pdWait or a waiter -> pdNil      |
//! | set a timer, and park              |                                  |
//!
//! The kernel may report an edge after its descriptor has been closed. So a PollDesc is never freed,
//! only reused, and its token carries a tag that changes each time. The check of the tag and the
//! wake are two steps, so readiness can still be false, and every caller retries its system call.
#![allow(unsafe_code)]

use super::futures::Futures;
use super::watch::{self, watched};
use crate::clock::Moment;
use crate::shim::{AtomicBool, AtomicU32, AtomicU64, fence};
use crate::sys::{self, Event};
use crate::trace::Cause;
use crate::wait::{Slot, WaitReason, Waiter, park_on};
use crossbeam_queue::SegQueue;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, PoisonError};

/// A token is the address, less its six zero bits of alignment, under a 20-bit tag.
const ALIGNMENT_BITS: u32 = 6;
const TAG_SHIFT: u32 = 44;

static FREE: SegQueue<&'static PollDesc> = SegQueue::new();
static ALL: Mutex<Vec<&'static PollDesc>> = Mutex::new(Vec::new());
static POLLED_BY_FUTURES: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

/// Whether any descriptor may have a future waiting on it.
pub(crate) fn futures_are_waiting() -> bool {
    POLLED_BY_FUTURES.load(SeqCst) > 0
}

/// Makes every future that waits for a descriptor poll it again. That runs user code.
pub(crate) fn wake_all_futures() {
    let all = if futures_are_waiting() { ALL.lock().unwrap_or_else(PoisonError::into_inner).clone() } else { return };
    let polled = all.into_iter().filter(|desc| desc.has_futures.load(Relaxed));
    polled.flat_map(|desc| &desc.futures).for_each(|futures| crate::report::swallow_panic(|| futures.interrupt()));
}

/// Which half of a descriptor a call uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Reading, or accepting.
    Read,
    /// Writing, or connecting.
    Write,
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wakeup {
    Ready,
    TimedOut,
    Closing,
}

#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct PollDesc {
    rg: Slot,
    wg: Slot,
    deadlines: [AtomicU64; 2],
    tag: AtomicU32,
    closing: AtomicBool,
    /// Stays set after an end of file, an error or an urgent mark has been reported.
    exceptional: AtomicBool,
    /// Set once a future has polled the descriptor.
    has_futures: AtomicBool,
    futures: [Futures; 2],
}

impl PollDesc {
    pub(crate) fn new() -> PollDesc {
        PollDesc {
            rg: Slot::new(),
            wg: Slot::new(),
            deadlines: [(); 2].map(|()| AtomicU64::new(Moment::NEVER.0)),
            tag: AtomicU32::new(0),
            closing: AtomicBool::new(false),
            exceptional: AtomicBool::new(false),
            has_futures: AtomicBool::new(false),
            futures: Default::default(),
        }
    }

    pub(crate) fn open() -> &'static PollDesc {
        FREE.pop().unwrap_or_else(|| {
            let desc: &PollDesc = Box::leak(Box::new(PollDesc::new()));
            ALL.lock().unwrap_or_else(PoisonError::into_inner).push(desc);
            desc
        })
    }

    /// Resets a PollDesc that nobody is using, and keeps it for the next descriptor.
    pub(crate) fn recycle(&'static self) {
        self.tag.fetch_add(1, Relaxed);
        watch::stop(self.slots());
        self.rg.finish();
        self.wg.finish();
        self.deadlines.iter().for_each(|deadline| deadline.store(Moment::NEVER.0, Relaxed));
        self.closing.store(false, Relaxed);
        self.exceptional.store(false, Relaxed);
        if self.has_futures.swap(false, Relaxed) {
            POLLED_BY_FUTURES.fetch_sub(1, SeqCst);
            self.futures.iter().for_each(Futures::interrupt);
        }
        FREE.push(self);
    }

    pub(crate) fn token(&'static self) -> u64 {
        let address = ptr::from_ref(self).expose_provenance() as u64 >> ALIGNMENT_BITS;
        assert!(address >> TAG_SHIFT == 0, "addresses here have more than 50 bits");
        u64::from(self.tag.load(Relaxed)) << TAG_SHIFT | address
    }

    fn address_in(event: Event) -> usize {
        ((event.token & ((1 << TAG_SHIFT) - 1)) << ALIGNMENT_BITS) as usize
    }

    pub(super) fn prefetch(event: Event) {
        sys::prefetch(PollDesc::address_in(event), 1);
    }

    /// The PollDesc that `event` is for, unless it has been recycled since.
    pub(crate) fn from_event(event: Event) -> Option<&'static PollDesc> {
        // SAFETY: a selector reports only tokens that `token` made, of PollDescs that are never freed.
        let desc: &PollDesc = unsafe { &*ptr::with_exposed_provenance(PollDesc::address_in(event)) };
        (desc.token() == event.token).then_some(desc)
    }

    #[inline]
    fn slot(&self, direction: Direction) -> &Slot {
        match direction {
            Direction::Read => &self.rg,
            Direction::Write => &self.wg,
        }
    }

    pub(super) fn slots(&self) -> [&Slot; 2] {
        [&self.rg, &self.wg]
    }

    /// Records an edge, and passes on each waiter that must now be woken.
    pub(crate) fn set_ready(&self, event: Event, mut wake: impl FnMut(Waiter)) {
        if event.exceptional {
            // Before the slot changes, so that whoever consumes the edge sees this too.
            self.exceptional.store(true, Relaxed);
            // A future's first poll either sees the flag, or is seen below. See `futures`.
            fence(SeqCst);
        }
        for (has_edge, slot) in [(event.readable, &self.rg), (event.writable, &self.wg)] {
            if has_edge && let Some(waiter) = watched(slot, Cause::Edge, Slot::set_ready) {
                wake(waiter);
            }
        }
        // A future's flag is set before its system call, and the kernel orders that before the edge.
        if self.has_futures.load(Relaxed) {
            for (has_edge, futures) in [event.readable, event.writable].into_iter().zip(&self.futures) {
                if has_edge {
                    futures.set_ready(&mut wake);
                }
            }
        }
    }

    /// Where futures wait. From now on, edges and interrupts go there too.
    #[inline]
    pub(crate) fn futures(&self, direction: Direction) -> &Futures {
        let futures = &self.futures[direction as usize];
        futures.announce_once(|| {
            POLLED_BY_FUTURES.fetch_add(usize::from(!self.has_futures.swap(true, Relaxed)), SeqCst);
            // Pairs with the fence in `interrupt`. Later polls come after it, and need none of their own.
            fence(SeqCst);
        });
        futures
    }

    /// Forgets past edges. Do it only just before a system call, which sees whatever they announced.
    #[inline]
    pub(crate) fn reset(&self, direction: Direction) {
        watched(self.slot(direction), Cause::Reset, Slot::clear);
    }

    #[inline]
    pub(crate) fn is_exceptional(&self) -> bool {
        self.exceptional.load(Relaxed)
    }

    #[inline]
    pub(crate) fn deadline(&self, direction: Direction) -> Moment {
        Moment(self.deadlines[direction as usize].load(Relaxed))
    }

    /// Parks until an edge, the deadline, `timeout` or a close. One caller per direction at a time.
    #[inline]
    pub(crate) fn wait(&self, direction: Direction, timeout: Moment) -> Wakeup {
        let slot = self.slot(direction);
        while watched(slot, Cause::Prepare, Slot::prepare) {
            fence(SeqCst);
            let deadline = self.deadline(direction).min(timeout);
            let is_closing = self.closing.load(Relaxed);
            if is_closing || deadline.has_passed() {
                // An edge that came meanwhile stays for the next caller.
                self.withdraw(direction);
                return if is_closing { Wakeup::Closing } else { Wakeup::TimedOut };
            }
            // Leaves pdReady for `prepare` to consume, or pdNil after an interrupt.
            park_on(slot, WaitReason::Io, deadline);
        }
        Wakeup::Ready
    }

    /// Ends a wait on behalf of a waiter that is not to be woken: the caller, or an abandoned goroutine.
    pub(crate) fn withdraw(&self, direction: Direction) {
        drop(watched(self.slot(direction), Cause::Withdraw, Slot::interrupt));
    }

    /// A waiter wakes to look at the new deadline, and sets its timer again.
    pub(crate) fn set_deadline(&self, direction: Direction, deadline: Moment) {
        self.deadlines[direction as usize].store(deadline.0, Relaxed);
        self.interrupt(direction, Cause::SetDeadline);
        if self.has_futures.load(Relaxed) {
            self.futures[direction as usize].notice_deadline(deadline);
        }
    }

    /// Ends both waits, and every later one.
    pub(crate) fn evict(&self) {
        self.closing.store(true, Relaxed);
        self.interrupt(Direction::Read, Cause::Close);
        self.interrupt(Direction::Write, Cause::Close);
        if self.has_futures.load(Relaxed) {
            self.futures.iter().for_each(Futures::interrupt);
        }
    }

    fn interrupt(&self, direction: Direction, cause: Cause) {
        fence(SeqCst);
        if let Some(waiter) = watched(self.slot(direction), cause, Slot::interrupt) {
            waiter.wake();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_event_for_a_recycled_desc_is_dropped() {
        let desc = PollDesc::open();
        let event = Event { token: desc.token(), readable: true, ..Event::default() };
        assert!(PollDesc::from_event(event).is_some_and(|found| ptr::eq(found, desc)));
        desc.recycle();
        assert!(PollDesc::from_event(event).is_none());
    }
}
