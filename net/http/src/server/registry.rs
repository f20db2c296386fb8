//! Making room when descriptors run short, by closing the connections whose clients have kept us waiting longest.
//!
//! Descriptors are the process's, so this looks at the connections of all its servers.

use super::connection::{Connection, Order};
use crate::{lock, push_pruning};
use gopark_runtime::time;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// A client that was heard this recently is about to be heard again.
const SHORTEST_IDLENESS: Duration = Duration::from_millis(250);
/// A look at every connection is worth making only for many, and not again at once.
const SHARE_TO_CLOSE: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);

struct Registry {
    members: Vec<Weak<Connection>>,
    last_closing: Option<Instant>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { members: Vec::new(), last_closing: None });

pub(super) fn add(connection: &Arc<Connection>) {
    push_pruning(&mut lock(&REGISTRY).members, Arc::downgrade(connection), |member| member.strong_count() > 0);
}

pub(super) fn close_idlest() {
    let (mut registry, real_now) = (lock(&REGISTRY), Instant::now());
    if registry.last_closing.is_some_and(|at| real_now < at + PAUSE) {
        return;
    }
    registry.last_closing = Some(real_now);
    let open: Vec<_> = registry.members.iter().filter_map(Weak::upgrade).collect();
    drop(registry);
    let now = time::now();
    let mut idle: Vec<_> = open.iter().filter_map(|connection| Some((connection.idle_since()?, connection))).collect();
    idle.retain(|(since, _)| *since + SHORTEST_IDLENESS <= now);
    idle.sort_unstable_by_key(|(since, _)| *since);
    for (_, connection) in idle.into_iter().take(open.len().div_ceil(SHARE_TO_CLOSE)) {
        connection.order(Order::Abort);
    }
}
