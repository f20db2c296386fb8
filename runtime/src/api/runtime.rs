//! `Runtime`.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::config::Config;
use crate::goroutine::join::{self, JoinHandle};
use crate::sched::{Director, Options, Sched};
use crate::shim::Lock;
use crate::shutdown::{self, SysmonThread};
use crate::{Builder, Handle, Kind, Stats, debug, goroutine, monitor};
use std::panic::{self, AssertUnwindSafe, Location};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

/// Runs `main` as a goroutine on a new [`Runtime`] with the default options, and then drops that runtime.
/// As in Go, goroutines that are left when `main` returns are abandoned. Parks.
///
/// ```
/// let answer = gopark::run(|| gopark::go(|| 6 * 7).join().unwrap());
/// assert_eq!(answer, 42);
/// ```
///
/// # Panics
/// If the runtime cannot start, or if `main` panics, with its payload.
#[track_caller]
pub fn run<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    match Runtime::new() {
        Ok(runtime) => runtime.run(main),
        Err(error) => panic!("gopark cannot start: {error}"),
    }
}

/// A scheduler and its threads. Several may exist at once.
///
/// ```
/// let runtime = gopark::Runtime::new()?;
/// let answer = runtime.run(|| gopark::go(|| 6 * 7).join().unwrap());
/// assert_eq!(answer, 42);
/// # std::io::Result::Ok(())
/// ```
///
/// # Dropping
/// Dropping a runtime waits for no goroutine; [`Runtime::shutdown_timeout`] does.
///
/// Goroutines that have not finished are abandoned, as Go's are at exit, and a running one at its next call that parks:
/// `join` gives `Err`, and locks that they hold stay held. One that has not started has its closure dropped. One that
/// has started runs no destructor, and the runtime's stacks then stay for the life of the process.
///
/// The drop runs the destructors of the thread-locals that finished goroutines have left, but gives up on one after a
/// second if any goroutine is unfinished. The runtime's own descriptors are closed, and its threads end. Without glibc,
/// a thread whose thread-locals an abandoned goroutine was using sleeps for ever instead.
pub struct Runtime {
    handle: Handle,
    sysmon: Lock<Option<SysmonThread>>,
}

impl Runtime {
    /// A runtime with the default options. Goroutines share a few threads and move between them, and each has
    /// thread-locals of its own, as a job in a pool of threads does. `docs/safety.md` says how.
    ///
    /// Where the system does not allow that, each goroutine gets a thread. [`Runtime::kind`] tells which.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn new() -> io::Result<Runtime> {
        Runtime::builder().build()
    }

    /// A runtime in which each goroutine has a thread to itself from its start to its end. That makes
    /// goroutines as costly as threads, and lets C code and the kernel take them for threads in every way.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn thread_per_goroutine() -> io::Result<Runtime> {
        Runtime::builder().build_thread_per_goroutine()
    }

    /// The default options, to be changed and built.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(super) fn start(config: Config, director: Option<Arc<dyn Director>>) -> io::Result<Runtime> {
        let sched = Sched::new(config, goroutine::panic::run_task, director)?;
        let sysmon = monitor::start(&sched, debug::REPORTS)?;
        Ok(Runtime { handle: Handle::of(&sched), sysmon: Lock::new(Some(sysmon)) })
    }

    /// Runs `main` as a goroutine, and parks until it has ended. Other goroutines go on afterwards.
    ///
    /// # Panics
    /// If `main` does, with its payload.
    #[track_caller]
    pub fn run<T: Send>(&self, main: impl FnOnce() -> T + Send) -> T {
        // SAFETY: `join` returns only when `main` and its captures are gone. It cannot be abandoned
        // meanwhile, since `self` is borrowed, and if the caller is, its stack stays.
        let joined = unsafe { self.go_main_quietly(main) }.join();
        joined.and_then(|result| result).unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Starts the goroutine of [`Runtime::run`]. Its panic is returned, and not reported.
    ///
    /// # Safety
    /// What `main` and its result borrow must last until it has been joined.
    #[track_caller]
    pub(super) unsafe fn go_main_quietly<T: Send>(
        &self,
        main: impl FnOnce() -> T + Send,
    ) -> JoinHandle<thread::Result<T>> {
        let quiet_main = || panic::catch_unwind(AssertUnwindSafe(main));
        // SAFETY: the caller's promise.
        unsafe { join::spawn(self.handle.sched(), Location::caller(), self.main_options(), quiet_main) }
    }

    /// Starts a goroutine like that of [`Runtime::run`], and does not wait for it.
    #[track_caller]
    pub(crate) fn go_main<T: Send + 'static>(&self, main: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        join::spawn_static(self.handle.sched(), Location::caller(), self.main_options(), main)
    }

    fn main_options(&self) -> Option<Box<Options>> {
        let stack_size = Some(self.handle.sched().config.main_stack_size);
        Some(Box::new(Options { name: Some("main".into()), stack_size, ..Options::default() }))
    }

    /// Starts a goroutine on this runtime, from any thread. Never parks.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.handle.go(f)
    }

    /// How this runtime's goroutines get their thread-locals.
    pub fn kind(&self) -> Kind {
        self.handle.kind()
    }

    /// Why each goroutine has a thread, if the runtime was built to be M:N and the system did not allow it.
    ///
    /// ```
    /// if let Some(reason) = gopark::Runtime::new()?.fallback_reason() {
    ///     eprintln!("each goroutine takes a thread, because {reason}");
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    pub fn fallback_reason(&self) -> Option<&'static str> {
        self.handle.sched().config.fallback_reason
    }

    /// A handle that can be cloned and sent to other threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The runtime's counters.
    pub fn stats(&self) -> Stats {
        self.handle.stats()
    }

    /// Parks until every goroutine has ended, for at most `timeout`, and then drops the runtime. Returns how many were
    /// left, and so were abandoned. Nothing asks them to end: cancel their context first.
    ///
    /// ```
    /// use gopark::time::{self, Duration};
    ///
    /// let runtime = gopark::Runtime::new()?;
    /// runtime.go(|| time::sleep(Duration::from_millis(1)));
    /// assert_eq!(runtime.shutdown_timeout(Duration::from_secs(60)), 0);
    /// # std::io::Result::Ok(())
    /// ```
    pub fn shutdown_timeout(self, timeout: Duration) -> usize {
        let handle = self.handle();
        shutdown::wait_for_goroutines(handle.sched(), Moment::after(timeout));
        drop(self);
        handle.stats().goroutines
    }

    /// Writes the trace so far, as [`Handle::write_trace`] does.
    ///
    /// # Errors
    /// If the runtime is not traced, or the file cannot be written.
    pub fn write_trace(&self) -> io::Result<PathBuf> {
        self.handle.write_trace()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let sysmon = self.sysmon.lock().take();
        shutdown::shut_down(self.handle.sched(), sysmon.expect("a runtime is dropped once"));
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.stats()).finish()
    }
}

// A panic cannot leave a runtime half changed, so `catch_unwind(|| runtime.run(..))` needs no wrapper.
impl panic::RefUnwindSafe for Runtime {}
impl panic::UnwindSafe for Runtime {}
