//! One direction of a PollDesc, for futures.
//!
//! A future cannot hold a descriptor's turn between polls, so it does not use `rg` or `wg`. It has
//! this, which every edge also reaches once the descriptor has been polled. One lock covers the
//! readiness and the wakers, so an edge either is seen by the poll or finds its waker.

use crate::clock::Moment;
use crate::sched::Alarm;
use crate::shim::Lock;
use crate::wait::Waiter;
use std::mem;
use std::task::Waker;

/// A future that is dropped leaves its waker behind. Past this many, all are woken, and the live ones come back.
const MANY_WAKERS: usize = 64;

#[derive(Default)]
pub(crate) struct Futures(Lock<State>);

#[derive(Default)]
struct State {
    /// Goes up with each edge.
    edges: u64,
    /// The count of edges before a system call that left nothing to read or no room to write.
    exhausted_at: Option<u64>,
    wakers: Vec<Waker>,
    /// How many wakers were left after they were last thinned out.
    crowd: usize,
    alarm: Option<(Moment, Alarm)>,
}

impl Futures {
    /// The count of edges, unless the descriptor is known to have nothing to offer.
    pub(crate) fn readiness(&self) -> Option<u64> {
        let state = self.0.lock();
        Some(state.edges).filter(|&edges| state.exhausted_at != Some(edges))
    }

    /// Records that a system call, made after `readiness` gave `edges`, used up all there was.
    pub(crate) fn set_exhausted(&self, edges: u64) {
        self.0.lock().exhausted_at = Some(edges);
    }

    /// Keeps `waker` for the next edge, or for `deadline`. Returns false if there has been an edge already.
    pub(crate) fn wait(&'static self, waker: &Waker, deadline: Moment) -> bool {
        let waker = waker.clone();
        let mut state = self.0.lock();
        if state.exhausted_at != Some(state.edges) {
            return false;
        }
        let mut thinned_out = Vec::new();
        if !state.wakers.iter().any(|known| known.will_wake(&waker)) {
            if state.wakers.len() >= MANY_WAKERS + 2 * state.crowd {
                state.crowd = state.wakers.len();
                thinned_out = mem::take(&mut state.wakers);
            }
            state.wakers.push(waker);
        }
        // An alarm that is set for sooner will do: the future then looks again. So a deadline that
        // moves on with each request costs nothing.
        if deadline < state.alarm.as_ref().map_or(Moment::NEVER, |(when, _)| *when) {
            state.cancel_alarm();
            state.alarm = Some((deadline, Alarm::anywhere(deadline, Box::new(|| self.interrupt()))));
        }
        drop(state);
        thinned_out.into_iter().for_each(Waker::wake);
        true
    }

    /// `wake` only collects the waiters.
    pub(super) fn set_ready(&self, wake: impl FnMut(Waiter)) {
        let mut state = self.0.lock();
        state.edges += 1;
        state.crowd = 0;
        state.wakers.drain(..).filter_map(Waiter::from_waker).for_each(wake);
    }

    /// Makes every future look again, as after an edge.
    pub(super) fn interrupt(&self) {
        let mut state = self.0.lock();
        state.edges += 1;
        state.cancel_alarm();
        let wakers = mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Like [`Futures::interrupt`], if a new `deadline` would otherwise be missed.
    pub(super) fn notice_deadline(&self, deadline: Moment) {
        let state = self.0.lock();
        let is_covered = state.alarm.as_ref().map_or(Moment::NEVER, |(when, _)| *when) <= deadline;
        if !is_covered && !state.wakers.is_empty() {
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
