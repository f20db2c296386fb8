//! `Builder`: a runtime's options.
#![allow(unsafe_code)]

use crate::config::{self, Config, DebugSwitches, OnDeadlock};
use crate::sched::Director;
use crate::{Kind, Runtime, stack, sys};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const STACK_SIZE: usize = 256 << 10;
const MAIN_STACK_SIZE: usize = 8 << 20;

/// The options of a [`Runtime`]. A bad one is reported when the runtime is built.
///
/// ```
/// let runtime = gopark::Runtime::builder().procs(2).stack_size(64 << 10).build()?;
/// assert_eq!(runtime.stats().procs, 2);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    kind: Kind,
    procs: Option<usize>,
    stack_size: usize,
    max_threads: usize,
    exit_on_panic: bool,
    detect_deadlock: bool,
    on_deadlock: Option<OnDeadlock>,
    dump_on_sigquit: bool,
    report_retakes: bool,
    raise_open_file_limit: bool,
    io_uring: bool,
    trace_file: Option<PathBuf>,
    trace_events: Option<usize>,
    debug: String,
    seed: Option<u64>,
    is_test: bool,
    test_timeout: Duration,
}

impl Builder {
    pub(super) fn new() -> Builder {
        Builder {
            kind: Kind::OwnThreadLocals,
            procs: None,
            stack_size: STACK_SIZE,
            max_threads: config::MAX_THREADS,
            exit_on_panic: false,
            detect_deadlock: true,
            on_deadlock: None,
            dump_on_sigquit: false,
            report_retakes: false,
            raise_open_file_limit: true,
            io_uring: false,
            trace_file: None,
            trace_events: None,
            debug: String::new(),
            seed: None,
            is_test: false,
            test_timeout: super::test::TIMEOUT,
        }
    }

    /// The number of Ps, which is how many goroutines are scheduled at once: from 1 to 4,096.
    ///
    /// The default is `GOPARK_MAXPROCS`, or else the processors that the CPU affinity allows. As in Go, a cgroup's
    /// quota lowers that, but is rounded up and gives at least 2.
    ///
    /// It does not bound the use of processors: a goroutine that computes without a call that parks loses its P, and
    /// runs on beside the others. A [`Semaphore`](crate::sync::Semaphore) around such work does bound it.
    #[doc(alias = "GOMAXPROCS")]
    pub fn procs(self, n: usize) -> Self {
        Builder { procs: Some(n), ..self }
    }

    /// The size of a goroutine's stack, from 16 KiB to 1 GiB. The default is 256 KiB. One under
    /// 64 KiB gets 64 KiB, so that a panic has room to print its backtrace.
    ///
    /// Stacks do not grow, and only the pages that are touched take memory. The goroutine of
    /// [`Runtime::run`] gets at least 8 MiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Builder { stack_size: bytes, ..self }
    }

    /// The most Ms that may be started. The default is 10,000.
    ///
    /// At the cap, work waits until a thread is free. If no goroutine starts or resumes for 3 seconds, a report says
    /// so. Threads that parked goroutines keep, as under [`lock_os_thread`](crate::lock_os_thread), do not count.
    #[doc(alias = "SetMaxThreads")]
    pub fn max_threads(self, n: usize) -> Self {
        Builder { max_threads: n, ..self }
    }

    /// Whether a goroutine's panic ends the process with status 2, as in Go. By default it ends that
    /// goroutine only. The panic of [`Runtime::run`]'s goroutine is still passed to its caller, unless it has
    /// waited for a second for the goroutines of a [`scope`](crate::scope).
    pub fn exit_on_panic(self, exit: bool) -> Self {
        Builder { exit_on_panic: exit, ..self }
    }

    /// Whether to print a [dump](crate::debug::dump) and exit with status 2 when this runtime has
    /// goroutines, and nothing in the process can ever wake one. On by default.
    ///
    /// That takes about 100 ms, or up to a second if the last step was a plain thread's exit, plus a microsecond for
    /// each goroutine. `docs/debugging.md` lists the deadlocks that it cannot see.
    pub fn detect_deadlock(self, detect: bool) -> Self {
        Builder { detect_deadlock: detect, ..self }
    }

    /// Calls `f` with the dump when this runtime finds a deadlock, in place of printing it and exiting. `f` runs on a
    /// plain thread, once for each deadlock. It may exit, or end the deadlock by closing a channel or cancelling.
    ///
    /// ```
    /// let builder = gopark::Runtime::builder().on_deadlock(|dump| {
    ///     eprintln!("{{\"level\": \"fatal\", \"deadlock\": {dump:?}}}");
    ///     std::process::exit(70);
    /// });
    /// ```
    pub fn on_deadlock(self, f: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Builder { on_deadlock: Some(OnDeadlock(Arc::new(f))), ..self }
    }

    /// Whether SIGQUIT (`Ctrl-\`) prints a [dump](crate::debug::dump) to standard error. The program
    /// goes on, and the signal no longer ends it even after the runtime is dropped. Off by default.
    pub fn dump_on_sigquit(self, dump: bool) -> Self {
        Builder { dump_on_sigquit: dump, ..self }
    }

    /// Whether to name, on standard error, each goroutine that loses its P outside [`blocking`](crate::blocking). With
    /// glibc the report has its stack, for which its thread is sent SIGURG: a call that blocks may give `Interrupted`.
    /// Off unless `GOPARK_DEBUG` has `reportretakes=1`.
    ///
    /// The signal takes a few KiB of the goroutine's stack. A goroutine that may only have waited for a processor is
    /// named if it goes on to compute or block, or has not parked a second later.
    pub fn report_retakes(self, report: bool) -> Self {
        Builder { report_retakes: report, ..self }
    }

    /// Whether to raise the process's soft limit on open files to the hard one, much as Go does. On by
    /// default. Turn it off if the program uses `select(2)`, which fails on high descriptors.
    pub fn raise_open_file_limit(self, raise: bool) -> Self {
        Builder { raise_open_file_limit: raise, ..self }
    }

    /// Whether goroutines read, write and sync regular files through io_uring, so that a slow call holds
    /// no thread. Off by default, since a write that the page cache takes is slower this way.
    ///
    /// It needs Linux 5.15. Where the system has no io_uring or refuses one, or each goroutine has a thread, the calls
    /// are system calls as usual, and [`Stats::io_uring_calls`](crate::Stats::io_uring_calls) is `None`.
    ///
    /// ```
    /// let runtime = gopark::Runtime::builder().io_uring(true).build()?;
    /// if runtime.stats().io_uring_calls.is_none() {
    ///     eprintln!("no io_uring here: slow file calls will hold threads");
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    #[cfg(feature = "io-uring")]
    pub fn io_uring(self, on: bool) -> Self {
        Builder { io_uring: on, ..self }
    }

    /// Records the scheduler's decisions, in place of `GOPARK_TRACE`. A `path` that ends in `.html` gets a
    /// page that steps through them, and one that ends in `.json` is for Perfetto. See `docs/tracing.md`.
    ///
    /// The file is written when the runtime is dropped, by [`Runtime::write_trace`], and on SIGQUIT
    /// (`Ctrl-\`), which then no longer ends the program.
    ///
    /// ```
    /// let path = std::env::temp_dir().join(format!("gopark-{}.html", std::process::id()));
    /// let runtime = gopark::Runtime::builder().trace(&path).build()?;
    /// runtime.run(|| gopark::go(gopark::yield_now).join().unwrap());
    /// drop(runtime);
    /// assert!(std::fs::read_to_string(&path)?.contains("<title>"));
    /// # std::fs::remove_file(path)?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Builder { trace_file: Some(path.into()), ..self }
    }

    /// How many of the latest events a trace keeps, from 1 to 10,000,000. The default is `traceevents` in
    /// `GOPARK_DEBUG`, or else 200,000.
    pub fn trace_events(self, n: usize) -> Self {
        Builder { trace_events: Some(n), ..self }
    }

    /// Settings in the form of `GOPARK_DEBUG`. They come after the variable's, and so win. They are for this runtime
    /// alone, except that `noblockcopies` and `nofsgsbase` hold for the whole process.
    ///
    /// ```
    /// let runtime = gopark::Runtime::builder().debug("noowntls=1").build()?;
    /// assert_eq!(runtime.kind(), gopark::Kind::ThreadPerGoroutine);
    /// # std::io::Result::Ok(())
    /// ```
    pub fn debug(self, settings: impl Into<String>) -> Self {
        Builder { debug: settings.into(), ..self }
    }

    /// How long [`Builder::test`] lets its `main` run. The default is 60 seconds. Its other limits are a tenth of this.
    pub fn test_timeout(self, timeout: Duration) -> Self {
        Builder { test_timeout: timeout, ..self }
    }

    /// The lean mode: goroutines use the thread-locals of whichever thread they are on. A parked goroutine takes
    /// half the memory, a new stack is several times cheaper, and the runtime is M:N on every system.
    ///
    /// `docs/lean.md` has examples, and says which common crates break the contract.
    ///
    /// # Safety
    /// A goroutine may wake on another thread than it parked on, and the compiler does not know it.
    /// So, in all code that runs on this runtime's goroutines, that of its dependencies included:
    ///
    /// - No borrow of a thread-local, and no value that is tied to one, lives across a call that parks.
    ///   `rand::rng()`, `StdoutLock`, a `tracing` span guard and std's `MutexGuard` are such values.
    /// - No function, after inlining, uses a thread-local on both sides of a call that parks. errno is
    ///   one, so put calls that read it, such as those of `std::fs`, inside [`blocking`](crate::blocking).
    ///
    /// Only calls whose documentation says "parks" do. A park does not count if the goroutine has
    /// [a thread of its own](crate::GoBuilder::own_thread), or holds a [`lock_os_thread`](crate::lock_os_thread)
    /// guard at that park. Every other park in the same function still counts.
    pub unsafe fn share_thread_locals(self) -> Self {
        Builder { kind: Kind::SharedThreadLocals, ..self }
    }

    /// Builds a runtime, as [`Runtime::new`] does.
    ///
    /// # Errors
    /// If an option or an environment variable is bad, or the system has no thread or descriptor to spare. And on a
    /// simulation's virtual network, which a new runtime would not be on.
    pub fn build(self) -> io::Result<Runtime> {
        // A new thread takes after the one that starts it, and a goroutine is none.
        crate::with_os_thread(|| self.start(None))
    }

    /// Builds a runtime in which each goroutine keeps a thread, as [`Runtime::thread_per_goroutine`] does.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn build_thread_per_goroutine(self) -> io::Result<Runtime> {
        Builder { kind: Kind::ThreadPerGoroutine, ..self }.build()
    }

    pub(super) fn start_test(self) -> io::Result<(Runtime, Duration)> {
        let timeout = self.test_timeout;
        Ok((Builder { is_test: true, ..self }.build()?, timeout))
    }

    pub(crate) fn start_simulation(self, seed: u64, director: Arc<dyn Director>) -> io::Result<Runtime> {
        let builder = Builder { seed: Some(seed), procs: Some(1), kind: Kind::ThreadPerGoroutine, ..self };
        crate::with_os_thread(|| builder.start(Some(director)))
    }

    fn start(self, director: Option<Arc<dyn Director>>) -> io::Result<Runtime> {
        if crate::sim::hosts::life().is_some() {
            let problem = "a runtime cannot be built on a virtual network, since its sockets would be real";
            return Err(io::Error::new(io::ErrorKind::Unsupported, problem));
        }
        if self.max_threads == 0 {
            return Err(config::invalid("max_threads is 0, but must be at least 1".into()));
        }
        let stack_size = stack::checked_size(self.stack_size)?;
        let mut debug = DebugSwitches::new(&self.debug)?;
        // A simulation draws from the ring alone.
        debug.no_runnext |= self.seed.is_some();
        debug.tls_check &= self.kind == Kind::SharedThreadLocals;
        let (kind, blocks, fallback_reason) = self.kind.or_fallback(&debug)?;
        let config = Config {
            procs: config::procs(self.procs)?,
            stack_size,
            main_stack_size: stack_size.max(MAIN_STACK_SIZE),
            max_threads: self.max_threads,
            kind,
            blocks,
            fallback_reason,
            exit_on_panic: self.exit_on_panic,
            detect_deadlock: self.detect_deadlock,
            on_deadlock: self.on_deadlock,
            dump_on_sigquit: self.dump_on_sigquit,
            report_retakes: self.report_retakes || debug.report_retakes,
            trace_file: self.trace_file.or_else(config::trace_file),
            trace_events: config::trace_events(self.trace_events, &debug)?,
            seed: self.seed,
            keeps_panics: self.is_test || self.seed.is_some(),
            debug,
        };
        if config.debug.tls_check {
            sys::reserve_quarantine().map_err(|error| io::Error::new(error.kind(), format!("tlscheck=1: {error}")))?;
        }
        sys::explain_faults(crate::debug::explain_fault);
        if self.raise_open_file_limit {
            sys::raise_open_file_limit();
        }
        let runtime = Runtime::start(config, director)?;
        // A goroutine that keeps its thread has no use for an io_uring.
        if self.io_uring && kind != Kind::ThreadPerGoroutine {
            runtime.handle().sched().poller.start_uring()?;
        }
        Ok(runtime)
    }
}
