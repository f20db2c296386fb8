//! Panics stay in their goroutine.

use crate::sched;
use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::{mem, process, thread};

/// Go's exit status for a panic.
const PANIC_STATUS: i32 = 2;

/// Runs a goroutine's function. A panic is reported with the goroutine's name, and returned.
#[inline]
pub(crate) fn catch<T>(f: impl FnOnce() -> T) -> thread::Result<T> {
    let result = catch_only(f);
    drop_locals();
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
    if let Err(payload) = catch_only(f) {
        // The payload's own destructor may panic too, and so on.
        panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
    }
}

#[cold]
fn report(payload: &(dyn Any + Send)) {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    sched::with_current_g(|g| {
        let Some(g) = g else { return };
        crate::report(format_args!("{}, panicked: {}", g.identity(), text.unwrap_or("(not a string)")));
        if g.sched().config.exit_on_panic {
            g.sched().finish_trace();
            process::exit(PANIC_STATUS);
        }
    });
}
