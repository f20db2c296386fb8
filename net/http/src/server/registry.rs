//! Finding open connections: a server's, to shut it down, and those of all servers, when descriptors or stacks run short.
//!
//! Each accept loop has a list of its own, which connections never touch. So serving takes no lock that they share.

use super::connection::Connection;
use crate::{lock, push_pruning};
use gopark_runtime::time;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// A client that was heard this recently is about to be heard again.
pub(super) const SHORTEST_IDLENESS: Duration = Duration::from_millis(250);
/// A look at every connection is worth making only for many, and not again at once.
const SHARE_TO_CLOSE: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);

/// The connections that one call of `serve` has accepted.
#[derive(Default)]
pub(super) struct Accepted(Mutex<Vec<Weak<Connection>>>);

/// The lists of one server, or of all. Each lasts as long as its accept loop or any of its connections.
pub(super) struct Lists(Mutex<Vec<Weak<Accepted>>>);

pub(super) static ALL: Lists = Lists::new();

impl Accepted {
    pub(super) fn new(servers_lists: &Lists) -> Arc<Accepted> {
        let accepted = Arc::default();
        // A shortage in the real world must not close the connections of a virtual network.
        let all = gopark_runtime::sim::hosts::life().is_none().then_some(&ALL);
        for lists in [servers_lists].into_iter().chain(all) {
            push_pruning(&mut lock(&lists.0), Arc::downgrade(&accepted), |list| list.strong_count() > 0);
        }
        accepted
    }

    pub(super) fn add(&self, connection: &Arc<Connection>) {
        push_pruning(&mut lock(&self.0), Arc::downgrade(connection), |known| known.strong_count() > 0);
    }
}

impl Lists {
    pub(super) const fn new() -> Lists {
        Lists(Mutex::new(Vec::new()))
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        let lists: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        lists.iter().flat_map(|list| lock(&list.0).clone()).filter_map(|known| known.upgrade()).collect()
    }

    /// Makes room, by ending the connections that have been without a request for longest.
    pub(super) fn stop_unused(&self) {
        let unused = self.idlest(|connection| connection.handlers() == 0 && !connection.is_stopping());
        unused.iter().for_each(|connection| connection.stop());
    }

    fn idlest(&self, may_go: impl Fn(&Connection) -> bool) -> Vec<Arc<Connection>> {
        let (open, now) = (self.connections(), time::now());
        let most = open.len().div_ceil(SHARE_TO_CLOSE);
        let mut idle: Vec<_> = open.into_iter().filter_map(|it| Some((it.idle_since()?, it))).collect();
        idle.retain(|(since, connection)| *since + SHORTEST_IDLENESS <= now && may_go(connection));
        idle.sort_unstable_by_key(|(since, _)| *since);
        idle.into_iter().take(most).map(|(_, connection)| connection).collect()
    }
}

/// Makes room, by closing the connections whose clients have kept us waiting longest.
pub(super) fn close_idlest() {
    static LAST_CLOSING: Mutex<Option<Instant>> = Mutex::new(None);
    let (mut last_closing, real_now) = (lock(&LAST_CLOSING), Instant::now());
    if last_closing.is_some_and(|at| real_now < at + PAUSE) {
        return;
    }
    *last_closing = Some(real_now);
    drop(last_closing);
    ALL.idlest(|_| true).iter().for_each(Connection::abort);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_of_a_virtual_network_are_not_among_those_of_the_process() {
        gopark_runtime::sim::run(1, || {
            let is_listed = |it: Arc<Accepted>| lock(&ALL.0).iter().any(|list| list.as_ptr() == Arc::as_ptr(&it));
            assert!(is_listed(Accepted::new(&Lists::new())));
            gopark_net::sim::Network::new();
            assert!(!is_listed(Accepted::new(&Lists::new())));
        });
    }
}
