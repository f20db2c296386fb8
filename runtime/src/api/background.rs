//! Where gopark's other crates run work beside their callers. None of this parks, unless it says so.

use crate::sched::g::stacks::SHORTAGE_WATCHERS;
use crate::{Handle, block_on, goroutine};
use std::future::poll_fn;
use std::sync::PoisonError;
use std::task::Poll;
use std::{io, mem};

pub use crate::report::panic_text;
pub use crate::stack::checked_size as checked_stack_size;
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

/// The size of the stacks that `go` gives on `runtime`.
#[inline]
pub fn usual_stack_size(runtime: &Handle) -> usize {
    runtime.sched().config.stack_size
}

/// Whether goroutines of `runtime` are waiting for stacks, other than ones that are much larger than `size`.
#[inline]
pub fn is_short_of_stacks(runtime: &Handle, size: usize) -> bool {
    runtime.sched().is_short_of_stacks(size)
}

/// Parks until a sysmon next finds goroutines waiting for stacks.
pub fn wait_for_stack_shortage() {
    let mut has_waited = false;
    block_on(poll_fn(|task| {
        if mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        SHORTAGE_WATCHERS.get().lock().unwrap_or_else(PoisonError::into_inner).push(task.waker().clone());
        Poll::Pending
    }));
}

/// Drops the caller's goroutine-locals and lets it make new ones, for a goroutine that runs one job after another.
/// It parks if their destructors do.
#[inline]
pub fn renew_goroutine_locals() {
    goroutine::panic::drop_locals();
}
