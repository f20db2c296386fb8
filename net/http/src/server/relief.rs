//! Getting stacks back when they have run out.
//!
//! No goroutine can be started then, and the accept loops may be waiting for clients. So a process with a server has
//! one goroutine on the background runtime that got its stack in good time, and that sysmon wakes while a shortage lasts.

use super::{http1, registry};
use gopark_runtime::background::{self, PerProcess};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Frees what clients that have left or stalled are holding. Parks.
fn relieve() {
    let mut short = registry::ALL.connections();
    short.retain(|connection| connection.server.is_short_of_stacks(&connection.runtime));
    if !short.is_empty() {
        short.iter().for_each(|connection| http1::look_for_end(connection));
        registry::close_idlest();
    }
}

pub(super) fn stand_by() {
    static HAS_STARTED: PerProcess<AtomicBool> = PerProcess::new();
    if background::simulation().is_none()
        && let Ok(runtime) = background::runtime()
        && !HAS_STARTED.get().swap(true, Relaxed)
    {
        runtime.go(|| {
            loop {
                background::wait_for_stack_shortage();
                relieve();
            }
        });
    }
}
