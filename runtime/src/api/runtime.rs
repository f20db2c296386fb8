//! `Runtime` and `Handle`.
#![allow(unsafe_code)]

use super::join::{self, JoinHandle};
use crate::Builder;
use crate::config::Config;
use crate::sched::{self, Options, Sched, Stats, SysmonThread};
use crate::shim::Lock;
use std::panic::{self, AssertUnwindSafe, Location};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A scheduler and its threads. Several may exist at once.
///
/// ```
/// // SAFETY: no code here uses a thread-local on both sides of a call that parks.
/// let runtime = unsafe { gopark::Runtime::new() }?;
/// let answer = runtime.run(|| gopark::go(|| 6 * 7).join().unwrap());
/// assert_eq!(answer, 42);
/// # std::io::Result::Ok(())
/// ```
///
/// # Dropping
/// Dropping a runtime returns promptly. If its goroutines have all finished, its threads, stacks and
/// descriptors are freed. Those that have not are abandoned, as Go's are at exit, and a running one
/// at its next call that parks: no destructor runs, `join` gives `Err`, and locks that they hold stay
/// held. If one had started, the runtime's stacks and sleeping threads stay for the life of the process.
pub struct Runtime {
    handle: Handle,
    sysmon: Lock<Option<SysmonThread>>,
}

impl Runtime {
    /// An M:N runtime with the default options: goroutines share threads, and move between them.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    ///
    /// # Safety
    /// A goroutine may wake on another thread than it parked on, and the compiler does not know it.
    /// So, in all code that runs on this runtime's goroutines:
    ///
    /// - No borrow of a thread-local, and no value that is tied to one, lives across a call that parks.
    ///   `rand::rng()`, `StdoutLock`, a `tracing` span guard and std's `MutexGuard` are such values.
    /// - No function, after inlining, uses a thread-local on both sides of a call that parks. errno is
    ///   one, so put calls that read it, such as those of `std::fs`, inside [`blocking`](crate::blocking).
    ///
    /// Only calls whose documentation says "parks" do. `docs/safety.md` has examples of both sides of
    /// the line. A goroutine under [`lock_os_thread`](crate::lock_os_thread) is exempt.
    pub unsafe fn new() -> io::Result<Runtime> {
        // SAFETY: the caller's promise is the same.
        unsafe { Runtime::builder().build() }
    }

    /// A runtime in which each goroutine has a thread to itself from its start to its end. That makes
    /// thread-locals safe, and makes goroutines as costly as threads.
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

    pub(super) fn start(config: Config) -> io::Result<Runtime> {
        let (sched, sysmon) = Sched::start(config, crate::debug::REPORTS)?;
        Ok(Runtime { handle: Handle(sched), sysmon: Lock::new(Some(sysmon)) })
    }

    /// Runs `main` as a goroutine, and parks until it has ended. Other goroutines go on afterwards.
    ///
    /// # Panics
    /// If `main` does, with its payload.
    #[track_caller]
    pub fn run<T: Send>(&self, main: impl FnOnce() -> T + Send) -> T {
        let quiet_main = || panic::catch_unwind(AssertUnwindSafe(main));
        // SAFETY: `join` returns only when `main` and its captures are gone. It cannot be abandoned
        // meanwhile, since `self` is borrowed, and if the caller is, its stack stays.
        let joined = unsafe { join::spawn(&self.handle.0, Location::caller(), self.main_options(), quiet_main) }.join();
        joined.and_then(|result| result).unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Starts a goroutine like that of [`Runtime::run`], and does not wait for it.
    #[track_caller]
    pub(crate) fn go_main<T: Send + 'static>(&self, main: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        join::spawn_static(&self.handle.0, Location::caller(), self.main_options(), main)
    }

    fn main_options(&self) -> Option<Box<Options>> {
        let stack_size = Some(self.handle.0.config.main_stack_size);
        Some(Box::new(Options { name: Some("main".into()), stack_size, own_thread: false }))
    }

    /// Starts a goroutine on this runtime, from any thread. Never parks.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.handle.go(f)
    }

    /// A handle that can be cloned and sent to other threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The runtime's counters. It takes no lock.
    pub fn stats(&self) -> Stats {
        self.handle.stats()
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
        self.handle.0.shut_down(sysmon.expect("a runtime is dropped once"));
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.stats()).finish()
    }
}

/// A way to start goroutines on a [`Runtime`] from anywhere. It does not keep the runtime running.
///
/// ```
/// let runtime = gopark::Runtime::thread_per_goroutine()?;
/// let handle = runtime.handle();
/// let sum = std::thread::spawn(move || handle.go(|| 2 + 2).join().unwrap());
/// assert_eq!(sum.join().unwrap(), 4);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Sched>);

impl Handle {
    /// The runtime of the calling goroutine, or `None` on a plain thread.
    pub fn current() -> Option<Handle> {
        sched::with_current_sched(|sched| sched.cloned().map(Handle))
    }

    /// Starts a goroutine. If the runtime has been dropped it never runs, and `join` gives `Err`.
    /// Never parks.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        join::spawn_static(&self.0, Location::caller(), None, f)
    }

    /// The runtime's counters. It takes no lock.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Replaces the [trace](Builder::trace) file with the events so far, and returns its path. Recording
    /// goes on. Parks only afterwards, as [`blocking`](crate::blocking) does.
    ///
    /// # Errors
    /// If the runtime is not traced or has been dropped, or the file cannot be written.
    pub fn write_trace(&self) -> io::Result<PathBuf> {
        crate::blocking(|| self.0.write_trace())
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.stats()).finish()
    }
}

// A panic cannot leave a runtime half changed, so `catch_unwind(|| runtime.run(..))` needs no wrapper.
impl panic::RefUnwindSafe for Handle {}
impl panic::UnwindSafe for Handle {}
impl panic::RefUnwindSafe for Runtime {}
impl panic::UnwindSafe for Runtime {}
