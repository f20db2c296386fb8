//! The connections that are kept for later requests.
//!
//! One that speaks HTTP/1 is taken out while it is in use. One that speaks HTTP/2 stays, and is shared.

use super::connect::Link;
use super::target::Origin;
use crate::lock;
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::time;
use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub(super) struct Pool {
    pub(super) capacity: usize,
    pub(super) idle_timeout: Duration,
    state: Mutex<State>,
    /// Ends with the pool, and takes the timer with it.
    life: (Context, Cancel),
}

#[derive(Default)]
struct State {
    /// With the time of its last use, the oldest first.
    kept: VecDeque<(Link, Instant)>,
    has_timer: bool,
}

impl Pool {
    pub(super) fn new(capacity: usize, idle_timeout: Duration) -> Arc<Pool> {
        Arc::new(Pool { capacity, idle_timeout, state: Mutex::default(), life: Context::background().with_cancel() })
    }

    /// The connection to `origin` that was used last, and so is the least likely to have been closed.
    pub(super) fn take(&self, origin: &Origin) -> Option<Link> {
        loop {
            let mut state = lock(&self.state);
            let index = state.kept.iter().rposition(|(link, _)| link.origin == *origin)?;
            let (link, _) = state.kept.remove(index)?;
            if !link.is_dead() {
                state.kept.extend(link.share().map(|shared| (shared, time::now())));
                return Some(link);
            }
            drop(state);
        }
    }

    /// Offers a new connection to other requests, if it can be shared. Requests that start together
    /// each make their own, so all but the first are given that one instead.
    pub(super) fn share(self: &Arc<Self>, link: Link) -> Link {
        let Some(shared) = link.share() else { return link };
        let state = lock(&self.state);
        let mut live = state.kept.iter().filter(|(kept, _)| kept.origin == link.origin && !kept.is_dead());
        if let Some(first) = live.find_map(|(kept, _)| kept.share()) {
            drop(state);
            return first;
        }
        self.keep(state, shared);
        link
    }

    /// Takes back a connection whose response has been read to its end.
    pub(super) fn put(self: &Arc<Self>, link: Link) {
        if link.share().is_none() && !link.is_dead() {
            self.keep(lock(&self.state), link);
        }
    }

    fn keep(self: &Arc<Self>, mut state: MutexGuard<'_, State>, link: Link) {
        state.kept.push_back((link, time::now()));
        let _oldest = if state.kept.len() > self.capacity { state.kept.pop_front() } else { None };
        let needs_timer = !mem::replace(&mut state.has_timer, true);
        drop(state);
        if needs_timer {
            self.sweep_after(self.idle_timeout);
        }
    }

    /// Gives no further request a shared connection that has failed or is going away.
    pub(super) fn retire(&self, link: &Link) {
        lock(&self.state).kept.retain(|(kept, _)| !kept.is(link));
    }

    pub(super) fn clear(&self) {
        let _kept = mem::take(&mut lock(&self.state).kept);
    }

    /// A context's timer, since it needs no runtime and outlives any.
    fn sweep_after(self: &Arc<Self>, delay: Duration) {
        let ((due, cancel), pool) = (self.life.0.with_timeout(delay), Arc::downgrade(self));
        due.on_done(move || pool.upgrade().iter().for_each(Pool::sweep)).detach();
        cancel.detach();
    }

    fn sweep(self: &Arc<Self>) {
        let time_left = |(_, since): &(Link, Instant)| self.idle_timeout.saturating_sub(time::since(*since));
        let mut state = lock(&self.state);
        let expired = state.kept.partition_point(|entry| time_left(entry).is_zero());
        let _expired: Vec<_> = state.kept.drain(..expired).collect();
        let next = state.kept.front().map(time_left);
        state.has_timer = next.is_some();
        drop(state);
        next.into_iter().for_each(|delay| self.sweep_after(delay));
    }
}
