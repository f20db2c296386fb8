//! Panics stay in their goroutine.

use crate::observe::census;
use crate::report::{drop_payload, panic_text};
use crate::sched::{self, Goroutine, Sched, Task};
use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{process, ptr, thread};

/// Go's exit status for a panic.
const PANIC_STATUS: i32 = 2;
/// How long a panic is held up in silence. What it waits for may be waiting for the code that panicked.
const PATIENCE: Duration = Duration::from_secs(1);

/// The whole life of every goroutine.
pub(crate) fn run_task(task: Task) {
    contain(|| task.run());
    drop_locals();
}

/// Runs a goroutine's function. A panic is reported with the goroutine's name, and returned.
#[inline]
pub(crate) fn catch<T>(f: impl FnOnce() -> T) -> thread::Result<T> {
    let result = catch_only(f);
    drop_locals();
    sched::count_as_finished();
    result
}

#[inline]
fn catch_only<T>(f: impl FnOnce() -> T) -> thread::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(f)).inspect_err(|payload| report(&**payload))
}

/// Drops the goroutine's locals, and those that their destructors make.
#[inline]
pub(crate) fn drop_locals() {
    while let Some(value) = sched::with_current_g(|g| g?.locals.pop()) {
        contain(|| drop(value));
    }
}

/// Runs code whose panic has nobody to go to.
#[inline]
pub(crate) fn contain(f: impl FnOnce()) {
    catch_only(f).unwrap_or_else(drop_payload);
}

/// Call when the payload of a goroutine's panic is given to another.
#[cold]
pub(crate) fn mark_seen(payload: &(dyn Any + Send)) {
    let forget = |sched: &Arc<Sched>| {
        let mut unseen = sched.panics.unseen.lock();
        // An earlier payload at this address has been freed, and so will never be seen.
        let latest = unseen.iter().rposition(|(address, _)| *address == ptr::from_ref(payload).addr())?;
        Some(unseen.remove(latest))
    };
    // A plain thread may have joined a goroutine of any runtime.
    sched::with_current_sched(|own| own.map_or_else(|| census::runtimes().iter().find_map(forget), forget));
}

/// Waits for what a caught panic needs before it can go on. `wait` says whether that came within its limit.
/// After [`PATIENCE`] the panic is reported, and shown in dumps. Parks.
#[cold]
pub(crate) fn hold_up(payload: &(dyn Any + Send), awaited: &str, wait: impl Fn(Duration) -> bool) {
    let message = format!("{}, and waits for {awaited}", panic_text(payload));
    sched::with_current_g(|g| {
        // The goroutine may be abandoned in the wait, and a simulation must fail all the same.
        g.inspect(|g| keep_unseen(g, payload, format!("{}, panicked: {message}", g.identity())));
        if !wait(PATIENCE) {
            match g {
                Some(g) => {
                    announce(g, &message);
                    g.sched().panics.held_up.lock().push((g.id(), message));
                }
                None => crate::report(format_args!("a thread panicked: {message}")),
            }
            wait(Duration::MAX);
            g.inspect(|g| g.sched().panics.held_up.lock().retain(|(id, _)| *id != g.id()));
        }
    });
    mark_seen(payload);
}

fn keep_unseen(g: &Goroutine, payload: &(dyn Any + Send), report: String) {
    if g.sched().config.keeps_panics {
        g.sched().panics.unseen.lock().push((ptr::from_ref(payload).addr(), report));
    }
}

#[cold]
fn report(payload: &(dyn Any + Send)) {
    sched::with_current_g(|g| {
        g.inspect(|g| keep_unseen(g, payload, announce(g, panic_text(payload))));
    });
}

/// Prints the report, and returns it unless the runtime ends the process on a panic.
fn announce(g: &Goroutine, message: &str) -> String {
    let report = format!("{}, panicked: {message}", g.identity());
    crate::report(format_args!("{report}"));
    if g.sched().config.exit_on_panic {
        g.sched().finish_trace();
        process::exit(PANIC_STATUS);
    }
    report
}
