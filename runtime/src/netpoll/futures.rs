//! One direction of a PollDesc, for futures.
//!
//! A future cannot hold a descriptor's turn between polls, so it does not use `rg` or `wg`. It has
//! this, which every edge also reaches once the descriptor has been polled. An edge and a wait both
//! change one word, so an edge either makes the wait fail or sees `AWAITED`. That bit is set under the
//! lock that covers the wakers, so an edge that sees it finds the waker too.

use crate::clock::Moment;
use crate::shim::{AtomicBool, AtomicU64, Lock};
use crate::timer::{Action, Alarm};
use crate::wait::Waiter;
use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Waker;

/// A future that is dropped leaves its waker behind. Past this many, they are woken, and the live ones come back.
const MANY_WAKERS: usize = 64;

/// Since the last edge, a system call has left nothing to read or no room to write.
const EXHAUSTED: u64 = 1;
/// Since the last edge, a waker has been kept.
const AWAITED: u64 = 2;
const FLAGS: u64 = EXHAUSTED | AWAITED;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Futures {
    /// A count of edges, above the flags.
    word: AtomicU64,
    is_announced: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// There is seldom a second, and this one costs an edge no visit to the heap.
    first: Option<Waker>,
    others: Vec<Waker>,
    /// How many wakers were left after they were last thinned out.
    survivors: usize,
    alarm: Option<(Moment, Alarm)>,
}

impl Futures {
    /// Returns once a call of `announce` has ended, this one or any since the last interrupt.
    #[inline]
    pub(super) fn announce_once(&self, announce: impl FnOnce()) {
        if !self.is_announced.load(Acquire) {
            announce();
            self.is_announced.store(true, Release);
        }
    }

    /// The count of edges, unless the descriptor is known to have nothing to offer.
    #[inline]
    pub(crate) fn readiness(&self) -> Option<u64> {
        Some(self.word.load(Acquire)).filter(|word| word & EXHAUSTED == 0)
    }

    /// Records that a system call, made after `readiness` gave `edges`, used up all there was.
    #[inline]
    pub(crate) fn set_exhausted(&self, edges: u64) {
        let _ = self.word.compare_exchange(edges, edges | EXHAUSTED, AcqRel, Acquire);
    }

    /// Keeps `waker` for the next edge, or for `deadline`. Returns false if there has been an edge already.
    pub(crate) fn wait(
        &'static self,
        waker: &Waker,
        deadline: Moment,
        set_alarm: impl FnOnce(Moment, Action) -> Alarm,
    ) -> bool {
        let waker = waker.clone();
        let mut state = self.state.lock();
        if self.word.fetch_update(AcqRel, Acquire, |word| (word & EXHAUSTED != 0).then_some(word | AWAITED)).is_err() {
            return false;
        }
        let mut thinned_out = Vec::new();
        if state.first.is_none() {
            state.first = Some(waker);
        } else if !state.first.iter().chain(&state.others).any(|known| known.will_wake(&waker)) {
            if state.others.len() >= MANY_WAKERS + 2 * state.survivors {
                state.survivors = state.others.len();
                thinned_out = mem::take(&mut state.others);
            }
            state.others.push(waker);
        }
        // An alarm that is set for sooner will do: the future then looks again. So a deadline that
        // moves on with each request costs nothing.
        if deadline < state.alarm.as_ref().map_or(Moment::NEVER, |(when, _)| *when) {
            state.cancel_alarm();
            state.alarm = Some((deadline, set_alarm(deadline, Box::new(|| self.interrupt()))));
        }
        drop(state);
        thinned_out.into_iter().for_each(Waker::wake);
        true
    }

    /// Clears the flags, and says whether there may be wakers.
    fn count_edge(&self) -> bool {
        let (Ok(word) | Err(word)) = self.word.fetch_update(AcqRel, Acquire, |word| Some((word | FLAGS) + 1));
        word & AWAITED != 0
    }

    /// `wake` only collects the waiters.
    pub(super) fn set_ready(&self, wake: impl FnMut(Waiter)) {
        if self.count_edge() {
            let State { first, others, survivors, .. } = &mut *self.state.lock();
            *survivors = 0;
            first.take().into_iter().chain(others.drain(..)).filter_map(Waiter::from_waker).for_each(wake);
        }
    }

    /// Makes every future look again, as after an edge.
    pub(super) fn interrupt(&self) {
        // The PollDesc may be on its way to another descriptor.
        self.is_announced.store(false, Relaxed);
        let mut state = self.state.lock();
        self.count_edge();
        state.cancel_alarm();
        let wakers = state.first.take().into_iter().chain(mem::take(&mut state.others));
        drop(state);
        wakers.for_each(Waker::wake);
    }

    /// Like [`Futures::interrupt`], if a new `deadline` would otherwise be missed.
    pub(super) fn notice_deadline(&self, deadline: Moment) {
        let state = self.state.lock();
        let is_covered = state.alarm.as_ref().map_or(Moment::NEVER, |(when, _)| *when) <= deadline;
        if !is_covered && state.first.is_some() {
            drop(state);
            self.interrupt();
        }
    }
}

impl State {
    fn cancel_alarm(&mut self) {
        self.alarm.take().map(|(_, alarm)| alarm.cancel());
    }
}

impl std::fmt::Debug for Futures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Futures").finish_non_exhaustive()
    }
}
