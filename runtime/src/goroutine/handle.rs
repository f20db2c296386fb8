//! `Handle`.

use super::join::{self, JoinHandle};
use crate::config::Kind;
use crate::observe::{self, Stats};
use crate::sched::{self, Sched, SchedRef};
use crate::trace::Tracer;
use std::panic::{self, Location};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A way to start goroutines on a [`Runtime`](crate::Runtime) from anywhere. It does not keep the runtime running.
///
/// ```
/// let runtime = gopark::Runtime::new()?;
/// let handle = runtime.handle();
/// let sum = std::thread::spawn(move || handle.go(|| 2 + 2).join().unwrap());
/// assert_eq!(sum.join().unwrap(), 4);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Handle(SchedRef);

impl Handle {
    pub(crate) fn of(sched: &Arc<Sched>) -> Handle {
        Handle(SchedRef::new(sched))
    }

    #[inline]
    pub(crate) fn sched(&self) -> &Arc<Sched> {
        self.0.get()
    }

    /// The caller's runtime, for something that starts a goroutine.
    #[track_caller]
    pub(crate) fn expect_current() -> Handle {
        Handle::current().expect(super::spawn::NO_RUNTIME)
    }

    /// The runtime of the calling goroutine, or `None` on a plain thread.
    pub fn current() -> Option<Handle> {
        sched::current_sched_ref().map(Handle)
    }

    /// Starts a goroutine. If the runtime has been dropped it never runs, and `join` gives `Err`.
    /// Never parks.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        join::spawn_static(self.sched(), Location::caller(), None, f)
    }

    /// How the runtime's goroutines get their thread-locals.
    pub fn kind(&self) -> Kind {
        self.sched().config.kind
    }

    /// The runtime's counters.
    pub fn stats(&self) -> Stats {
        observe::stats(self.sched())
    }

    /// Replaces the [trace](crate::Builder::trace) file with the events so far, and returns its path. Recording
    /// goes on. Parks only afterwards, as [`blocking`](crate::blocking) does.
    ///
    /// # Errors
    /// If the runtime is not traced or has been dropped, or the file cannot be written.
    pub fn write_trace(&self) -> io::Result<PathBuf> {
        crate::blocking(|| Tracer::write(self.sched().tracer.as_deref()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.stats()).finish()
    }
}

// A panic cannot leave a runtime half changed.
impl panic::RefUnwindSafe for Handle {}
impl panic::UnwindSafe for Handle {}
