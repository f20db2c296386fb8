//! Getting stacks back when they have run out.
//!
//! No goroutine can be started then, and the accept loop may be waiting for a client. So each listener has a goroutine
//! that got its stack in good time, and that sysmon wakes for as long as the shortage lasts.

use super::registry::{self, Accepted};
use super::{Server, http1};
use gopark_runtime::{Handle, background};
use std::sync::Arc;

/// The goroutine ends with the accept loop and the last of its connections.
pub(super) fn start(server: &Arc<Server>, runtime: &Handle, accepted: &Arc<Accepted>) {
    let (server, life, accepted) = (Arc::downgrade(server), accepted.life().clone(), Arc::downgrade(accepted));
    let watched = runtime.clone();
    runtime.go(move || {
        while background::wait_for_stack_shortage(&watched, &life).is_ok() {
            if server.upgrade().is_some_and(|server| server.is_short_of_stacks(&watched)) {
                let connections = accepted.upgrade().map(|accepted| accepted.connections()).unwrap_or_default();
                connections.iter().for_each(|connection| http1::look_for_end(connection));
                registry::close_idlest();
            }
        }
    });
}
