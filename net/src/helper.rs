//! Work that runs beside its caller, who may be a plain thread.

use gopark_runtime::{GoBuilder, Handle};
use std::{io, thread};

/// Runs `work` on a goroutine, or on a thread if the caller has no runtime.
pub(crate) fn spawn(options: GoBuilder, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    match Handle::current() {
        Some(runtime) => options.go_on(&runtime, work).map(drop),
        None => thread::Builder::new().spawn(work).map(drop),
    }
}
