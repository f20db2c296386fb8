//! The connections that are kept for later requests.
//!
//! One that speaks HTTP/1 is taken out while it is in use. One that speaks HTTP/2 stays, and is shared.

use super::connect::Link;
use super::target::Origin;
use crate::lock;
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::time;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{iter, mem};

pub(super) struct Pool {
    pub(super) capacity: usize,
    pub(super) idle_timeout: Duration,
    state: Mutex<State>,
    /// Ends with the pool, and takes the timer with it.
    life: (Context, Cancel),
}

#[derive(Default)]
struct State {
    /// Each with the time of its last use, under a number that grows with that time.
    kept: BTreeMap<u64, (Link, Instant)>,
    /// The same numbers, for each origin that has any.
    by_origin: HashMap<Origin, BTreeSet<u64>>,
    last_number: u64,
    has_timer: bool,
}

impl State {
    fn insert(&mut self, link: Link) {
        self.last_number += 1;
        self.by_origin.entry(link.origin.clone()).or_default().insert(self.last_number);
        self.kept.insert(self.last_number, (link, time::now()));
    }

    fn remove(&mut self, number: u64) -> Option<Link> {
        let (link, _) = self.kept.remove(&number)?;
        let numbers = self.by_origin.get_mut(&link.origin)?;
        numbers.remove(&number);
        if numbers.is_empty() {
            self.by_origin.remove(&link.origin);
        }
        Some(link)
    }

    fn remove_oldest(&mut self) -> Option<Link> {
        self.remove(*self.kept.first_key_value()?.0)
    }

    /// The newest first.
    fn of(&self, origin: &Origin) -> impl Iterator<Item = (u64, &Link)> {
        self.by_origin.get(origin).into_iter().flatten().rev().map(|number| (*number, &self.kept[number].0))
    }
}

impl Pool {
    pub(super) fn new(capacity: usize, idle_timeout: Duration) -> Arc<Pool> {
        Arc::new(Pool { capacity, idle_timeout, state: Mutex::default(), life: Context::background().with_cancel() })
    }

    /// The connection to `origin` that was used last, and so is the least likely to have been closed.
    pub(super) fn take(&self, origin: &Origin) -> Option<Link> {
        loop {
            let mut state = lock(&self.state);
            let (newest, _) = state.of(origin).next()?;
            let link = state.remove(newest)?;
            if !link.is_dead() {
                link.share().into_iter().for_each(|shared| state.insert(shared));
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
        let first = state.of(&link.origin).filter(|(_, kept)| !kept.is_dead()).find_map(|(_, kept)| kept.share());
        if let Some(first) = first {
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
        state.insert(link);
        let _oldest = if state.kept.len() > self.capacity { state.remove_oldest() } else { None };
        let needs_timer = !mem::replace(&mut state.has_timer, true);
        drop(state);
        if needs_timer {
            self.sweep_after(self.idle_timeout);
        }
    }

    /// Gives no further request a shared connection that has failed or is going away.
    pub(super) fn retire(&self, link: &Link) {
        let mut state = lock(&self.state);
        let found = state.of(&link.origin).find(|(_, kept)| kept.is(link)).map(|(number, _)| number);
        found.and_then(|number| state.remove(number));
    }

    pub(super) fn clear(&self) {
        let mut state = lock(&self.state);
        let _kept: Vec<_> = iter::from_fn(|| state.remove_oldest()).collect();
        drop(state);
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
        let expired = state.kept.values().take_while(|entry| time_left(entry).is_zero()).count();
        let _expired: Vec<_> = (0..expired).map(|_| state.remove_oldest()).collect();
        let next = state.kept.values().next().map(time_left);
        state.has_timer = next.is_some();
        drop(state);
        next.into_iter().for_each(|delay| self.sweep_after(delay));
    }
}
