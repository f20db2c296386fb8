//! Telling the user what has gone wrong.

use crate::shim::Lock;
use crate::sys;
use std::any::Any;
use std::fmt::Arguments;
use std::io::Write;
use std::mem;
use std::panic::{self, AssertUnwindSafe, Location};

/// Writes a line to standard error in one piece. It goes round std's lock, which a parked goroutine may hold.
pub(crate) fn report(message: Arguments<'_>) {
    let _ = sys::RawStderr.write_all(format!("gopark: {message}\n").as_bytes());
}

/// Like [`report`], for a thread that must not wait. Returns false, and writes nothing, if standard error is stalled.
pub(crate) fn try_report(message: Arguments<'_>) -> bool {
    (!sys::RawStderr::is_stalled()).then(|| report(message)).is_some()
}

/// For a broken invariant, after which nothing can be trusted.
#[cold]
pub(crate) fn fatal(message: Arguments<'_>) -> ! {
    report(format_args!("fatal error: {message}"));
    std::process::abort()
}

/// The message in a panic's payload.
pub fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(not a string)")
}

/// Runs user code whose panic has nobody to go to. The panic hook has printed its message.
pub(crate) fn swallow_panic(f: impl FnOnce()) {
    panic::catch_unwind(AssertUnwindSafe(f)).unwrap_or_else(drop_payload);
}

/// The payload's own destructor may panic too, and so on, so a second payload is leaked.
pub(crate) fn drop_payload(payload: Box<dyn Any + Send>) {
    panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
}

/// How reports name a goroutine. Showing it allocates nothing.
pub(crate) struct Identity<'a> {
    pub(crate) id: u64,
    pub(crate) name: Option<&'a str>,
    pub(crate) site: &'static Location<'static>,
}

impl std::fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "goroutine {}", self.id)?;
        self.name.iter().try_for_each(|name| write!(f, " {name:?}"))?;
        write!(f, ", spawned at {}", self.site)
    }
}

/// The panics of one runtime that nobody has been given yet.
#[derive(Default)]
pub(crate) struct Panics {
    /// The address of each payload, and its report. Only a test or a simulation keeps these.
    pub(crate) unseen: Lock<Vec<(usize, String)>>,
    /// The goroutines whose unwinding has stopped to wait, and their messages.
    pub(crate) held_up: Lock<Vec<(u64, String)>>,
}

impl Panics {
    /// Their reports, each on a new line.
    pub(crate) fn unseen(&self) -> String {
        self.unseen.lock().iter().map(|(_, report)| format!("\n{report}")).collect()
    }

    pub(crate) fn held_up(&self, goroutine: u64) -> Option<String> {
        self.held_up.lock().iter().find(|(id, _)| *id == goroutine).map(|(_, message)| message.clone())
    }
}
