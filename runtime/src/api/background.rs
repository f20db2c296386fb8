//! Where gopark's other crates run work beside their callers. None of this parks, unless it says so.

use crate::{Handle, goroutine};
use std::io;

pub use crate::report::panic_text;
pub use crate::sys::PerProcess;

/// The process-wide runtime, which no caller can drop.
pub fn runtime() -> io::Result<Handle> {
    goroutine::background().map(Handle::of)
}

/// The caller's runtime, if that is a simulation.
pub fn simulation() -> Option<Handle> {
    Handle::current().filter(|handle| handle.sched().director.is_some())
}

/// For work that may outlast its caller, or serve others. A simulation keeps its own, so that it follows the seed.
pub fn lasting() -> io::Result<Handle> {
    simulation().map_or_else(runtime, Ok)
}

/// For work that only its caller waits for, and that may as well be abandoned with it.
pub fn beside_caller() -> io::Result<Handle> {
    Handle::current().map_or_else(runtime, Ok)
}

/// Writes a line to standard error, as the runtime's own reports are written.
pub fn report(message: std::fmt::Arguments<'_>) {
    let _may_block = goroutine::stay_on_thread();
    crate::report(message);
}

/// Whether goroutines of `runtime` are waiting for stacks of the usual size.
#[inline]
pub fn is_short_of_stacks(runtime: &Handle) -> bool {
    runtime.sched().is_short_of_usual_stacks()
}

/// Drops the caller's goroutine-locals and lets it make new ones, for a goroutine that runs one job after another.
/// It parks if their destructors do.
#[inline]
pub fn renew_goroutine_locals() {
    goroutine::panic::drop_locals();
}
