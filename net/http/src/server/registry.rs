//! Finding open connections: a server's, to shut it down, and those of all servers, when descriptors or stacks run short.
//!
//! Each accept loop has a list of its own, which connections never touch. So serving takes no lock that they share.

use super::connection::Connection;
use crate::{lock, push_pruning};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::time;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// A client that was heard this recently is about to be heard again.
const SHORTEST_IDLENESS: Duration = Duration::from_millis(250);
/// A look at every connection is worth making only for many, and not again at once.
const SHARE_TO_CLOSE: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);

/// The connections that one call of `serve` has accepted.
pub(super) struct Accepted {
    list: Mutex<Vec<Weak<Connection>>>,
    life: (Context, Cancel),
}

/// The lists of one server, or of all. Each lasts as long as its accept loop or any of its connections.
pub(super) struct Lists(Mutex<Vec<Weak<Accepted>>>);

static ALL: Lists = Lists::new();

impl Accepted {
    pub(super) fn new(servers_lists: &Lists) -> Arc<Accepted> {
        let accepted = Arc::new(Accepted { list: Mutex::default(), life: Context::background().with_cancel() });
        for lists in [servers_lists, &ALL] {
            push_pruning(&mut lock(&lists.0), Arc::downgrade(&accepted), |list| list.strong_count() > 0);
        }
        accepted
    }

    pub(super) fn add(&self, connection: &Arc<Connection>) {
        push_pruning(&mut lock(&self.list), Arc::downgrade(connection), |known| known.strong_count() > 0);
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        let list = lock(&self.list).clone();
        list.iter().filter_map(Weak::upgrade).collect()
    }

    /// Ends when this is dropped.
    pub(super) fn life(&self) -> &Context {
        &self.life.0
    }
}

impl Lists {
    pub(super) const fn new() -> Lists {
        Lists(Mutex::new(Vec::new()))
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        let lists: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        lists.iter().flat_map(|list| list.connections()).collect()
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
    let (open, now) = (ALL.connections(), time::now());
    let mut idle: Vec<_> = open.iter().filter_map(|connection| Some((connection.idle_since()?, connection))).collect();
    idle.retain(|(since, _)| *since + SHORTEST_IDLENESS <= now);
    idle.sort_unstable_by_key(|(since, _)| *since);
    for (_, connection) in idle.into_iter().take(open.len().div_ceil(SHARE_TO_CLOSE)) {
        connection.abort();
    }
}
