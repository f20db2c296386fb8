//! The connections that are kept for later requests.
//!
//! One that speaks HTTP/1 is taken out while it is in use. One that speaks HTTP/2 stays, and is shared.

use super::checkout::{Host, Key};
use super::connect::Link;
use crate::lock;
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::time;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};
use std::{iter, mem};

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) capacity: usize,
    pub(super) idle_timeout: Duration,
    pub(super) most_per_host: Option<usize>,
}

pub(super) struct Pool {
    pub(super) settings: Settings,
    state: Mutex<State>,
    /// Ends with the pool, and takes the timer with it.
    life: (Context, Cancel),
}

#[derive(Default)]
struct State {
    /// Each with the time of its last use, under a number that grows with that time.
    kept: BTreeMap<u64, (Link, Instant)>,
    /// The same numbers, for each key that has any.
    by_key: HashMap<Key, BTreeSet<u64>>,
    hosts: HashMap<Key, Weak<Host>>,
    last_number: u64,
    has_timer: bool,
}

impl State {
    fn insert(&mut self, link: Link) {
        self.last_number += 1;
        self.by_key.entry(link.state.key.clone()).or_default().insert(self.last_number);
        self.kept.insert(self.last_number, (link, time::now()));
    }

    fn remove(&mut self, number: u64) -> Option<Link> {
        let (link, _) = self.kept.remove(&number)?;
        let numbers = self.by_key.get_mut(&link.state.key)?;
        numbers.remove(&number);
        if numbers.is_empty() {
            self.by_key.remove(&link.state.key);
        }
        Some(link)
    }

    fn remove_oldest(&mut self) -> Option<Link> {
        self.remove(*self.kept.first_key_value()?.0)
    }

    /// The newest first.
    fn of(&self, key: &Key) -> impl Iterator<Item = (u64, &Link)> {
        self.by_key.get(key).into_iter().flatten().rev().map(|number| (*number, &self.kept[number].0))
    }
}

impl Pool {
    pub(super) fn new(settings: Settings) -> Arc<Pool> {
        Arc::new(Pool { settings, state: Mutex::default(), life: Context::background().with_cancel() })
    }

    pub(super) fn host(&self, key: &Key) -> Arc<Host> {
        let hosts = &mut lock(&self.state).hosts;
        hosts.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if hosts.len() == hosts.capacity() {
                hosts.retain(|_, host| host.strong_count() > 0);
                hosts.reserve(hosts.len());
            }
            let host = Arc::new(Host::new(self.settings.most_per_host));
            hosts.insert(key.clone(), Arc::downgrade(&host));
            host
        })
    }

    /// The connection for `key` that was used last, and so is the least likely to have been closed.
    pub(super) fn take(&self, key: &Key) -> Option<Link> {
        loop {
            let mut state = lock(&self.state);
            let (newest, _) = state.of(key).next()?;
            let link = state.remove(newest)?;
            if !link.is_dead() {
                link.share().into_iter().for_each(|shared| state.insert(shared));
                return Some(link);
            }
            drop(state);
        }
    }

    /// Offers a new connection to other requests, if it can be shared. If another has got there first, that one is
    /// given instead.
    pub(super) fn share(self: &Arc<Self>, link: Link) -> Link {
        let Some(shared) = link.share() else { return link };
        let state = lock(&self.state);
        let first = state.of(&link.state.key).filter(|(_, kept)| !kept.is_dead()).find_map(|(_, kept)| kept.share());
        if let Some(first) = first {
            drop(state);
            return first;
        }
        self.keep(state, shared);
        link
    }

    /// Takes back a connection whose response is done with.
    pub(super) fn put(self: &Arc<Self>, link: Link) {
        if link.is_reusable && !link.is_shared() && !link.is_dead() {
            self.keep(lock(&self.state), link);
        }
    }

    fn keep(self: &Arc<Self>, mut state: MutexGuard<'_, State>, link: Link) {
        state.insert(link);
        let _oldest = if state.kept.len() > self.settings.capacity { state.remove_oldest() } else { None };
        let needs_timer = !mem::replace(&mut state.has_timer, true);
        drop(state);
        if needs_timer {
            self.sweep_after(self.settings.idle_timeout);
        }
    }

    /// Gives no further request a shared connection that has failed or is going away.
    pub(super) fn retire(&self, link: &Link) {
        let mut state = lock(&self.state);
        let found = state.of(&link.state.key).find(|(_, kept)| kept.is(link)).map(|(number, _)| number);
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
        let time_left = |(_, since): &(Link, Instant)| self.settings.idle_timeout.saturating_sub(time::since(*since));
        let mut state = lock(&self.state);
        let expired = state.kept.values().take_while(|entry| time_left(entry).is_zero()).count();
        let _expired: Vec<_> = (0..expired).map(|_| state.remove_oldest()).collect();
        let next = state.kept.values().next().map(time_left);
        state.has_timer = next.is_some();
        drop(state);
        next.into_iter().for_each(|delay| self.sweep_after(delay));
    }
}
