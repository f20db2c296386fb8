//! A runtime's settings, and the environment variables that feed them.

use crate::sys::{self, Blocks};
use std::env::{self, VarError};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{fmt, io, thread};

/// Far above any machine's cores, and low enough that a slip of the keyboard is refused.
const MOST_PROCS: usize = 4096;
pub(crate) const MAX_THREADS: usize = 10_000;
/// The background runtime calls users' readers and resolvers, and cannot know what stacks they are used to.
const BACKGROUND_STACK_SIZE: usize = 1 << 20;
const TRACE_EVENTS: usize = 200_000;
const MOST_TRACE_EVENTS: usize = 10_000_000;

/// How a [`Runtime`](crate::Runtime)'s goroutines get their thread-locals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// M:N, and each goroutine has thread-locals of its own. This is the default where the system allows it.
    OwnThreadLocals,
    /// M:N, and goroutines use their thread's: [`Builder::share_thread_locals`](crate::Builder::share_thread_locals).
    SharedThreadLocals,
    /// Each goroutine has a thread to itself, by choice or [for want of a better way](crate::Runtime::fallback_reason).
    ThreadPerGoroutine,
}

impl Kind {
    /// The kind that a runtime which asks for this one gets, with its blocks, or with the reason why it has none.
    pub(crate) fn or_fallback(
        self,
        debug: &DebugSwitches,
    ) -> io::Result<(Kind, Option<&'static Blocks>, Option<&'static str>)> {
        if self != Kind::OwnThreadLocals {
            return Ok((self, None, None));
        }
        if debug.no_fsgsbase {
            sys::avoid_fsgsbase();
        }
        if debug.no_block_copies {
            sys::avoid_copies();
        }
        let blocks = if debug.no_own_tls { Err("the debug setting noowntls=1 says so") } else { Blocks::get()? };
        Ok(match blocks.inspect(|blocks| warn_if_unwrapped(blocks)) {
            Ok(blocks) => (self, Some(blocks), None),
            Err(reason) => (Kind::ThreadPerGoroutine, None, Some(reason)),
        })
    }
}

/// Says once that the program's allocator needs `PerThread`, if the check at start-up found so.
fn warn_if_unwrapped(blocks: &Blocks) {
    static WARNING: Once = Once::new();
    if blocks.multiplies_heaps {
        WARNING.call_once(|| {
            crate::report(format_args!(
                "the global allocator keeps a heap for each thread, and so will keep one for each goroutine: \
                 wrap it in `gopark::alloc::PerThread::new(..)`"
            ));
        });
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) procs: usize,
    pub(crate) stack_size: usize,
    pub(crate) main_stack_size: usize,
    pub(crate) max_threads: usize,
    pub(crate) kind: Kind,
    /// There for [`Kind::OwnThreadLocals`] alone.
    pub(crate) blocks: Option<&'static Blocks>,
    /// Why it has a thread for each goroutine, if it did not ask for that.
    pub(crate) fallback_reason: Option<&'static str>,
    pub(crate) exit_on_panic: bool,
    pub(crate) detect_deadlock: bool,
    pub(crate) on_deadlock: Option<OnDeadlock>,
    pub(crate) dump_on_sigquit: bool,
    pub(crate) report_retakes: bool,
    pub(crate) trace_file: Option<PathBuf>,
    pub(crate) trace_events: usize,
    /// Makes the runtime a simulation.
    pub(crate) seed: Option<u64>,
    /// Whether to remember the panics that nobody has joined, so that a test or a simulation fails on them.
    pub(crate) keeps_panics: bool,
    pub(crate) debug: DebugSwitches,
}

/// Is given the dump.
#[derive(Clone)]
pub(crate) struct OnDeadlock(pub(crate) Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for OnDeadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnDeadlock")
    }
}

// Its panics are caught, and the builder stays usable inside `catch_unwind`.
impl std::panic::RefUnwindSafe for OnDeadlock {}
impl std::panic::UnwindSafe for OnDeadlock {}

impl Config {
    /// Of the environment it heeds only what chooses between the system's paths, and the number of Ps.
    /// A bad value there is for the program's own runtime to report.
    pub(crate) fn of_background() -> io::Result<Config> {
        let DebugSwitches { no_guard_markers, no_fsgsbase, no_block_copies, no_own_tls, .. } =
            DebugSwitches::new("").unwrap_or_default();
        let debug = DebugSwitches { no_guard_markers, no_fsgsbase, no_block_copies, no_own_tls, ..Default::default() };
        let (kind, blocks, fallback_reason) = Kind::OwnThreadLocals.or_fallback(&debug)?;
        Ok(Config {
            procs: procs(None).unwrap_or(1),
            stack_size: BACKGROUND_STACK_SIZE,
            main_stack_size: BACKGROUND_STACK_SIZE,
            max_threads: MAX_THREADS,
            kind,
            blocks,
            fallback_reason,
            exit_on_panic: false,
            detect_deadlock: false,
            on_deadlock: None,
            dump_on_sigquit: false,
            report_retakes: false,
            trace_file: None,
            trace_events: TRACE_EVENTS,
            seed: None,
            keeps_panics: false,
            debug,
        })
    }
}

/// The keys of `GOPARK_DEBUG`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DebugSwitches {
    pub(crate) no_guard_markers: bool,
    pub(crate) no_fsgsbase: bool,
    /// Have a thread make each block of thread-locals, as before glibc 2.34.
    pub(crate) no_block_copies: bool,
    pub(crate) no_own_tls: bool,
    pub(crate) tls_check: bool,
    pub(crate) report_retakes: bool,
    pub(crate) sched_trace: Option<Duration>,
    trace_events: Option<usize>,
    // Each of these turns a policy off, to show why it exists.
    pub(crate) no_runnext: bool,
    pub(crate) no_steal: bool,
    pub(crate) no_spinning: bool,
    pub(crate) no_global_tick: bool,
    pub(crate) no_busy_poll: bool,
    pub(crate) no_sysmon_poll: bool,
    pub(crate) no_retake: bool,
}

pub(crate) fn invalid(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}

/// A variable's value without surrounding spaces. An empty one counts as unset.
fn variable(name: &str) -> io::Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(error) => Err(invalid(format!("{name}: {error}"))),
    }
}

/// The number of Ps: the builder's, or `GOPARK_MAXPROCS`, or what affinity and the cgroup allow.
pub(crate) fn procs(from_builder: Option<usize>) -> io::Result<usize> {
    let checked = |name: &str, text: &str| {
        let procs = text.parse().ok().filter(|procs| (1..=MOST_PROCS).contains(procs));
        procs.ok_or_else(|| invalid(format!("{name} is {text:?}, but must be a whole number from 1 to {MOST_PROCS}")))
    };
    let from_env = variable("GOPARK_MAXPROCS")?.map(|text| checked("GOPARK_MAXPROCS", &text)).transpose()?;
    let from_builder = from_builder.map(|procs| checked("procs", &procs.to_string())).transpose()?;
    Ok(from_builder.or(from_env).unwrap_or_else(|| default_procs().min(MOST_PROCS)))
}

/// Go's rule: a cgroup's quota is rounded up, and gives at least 2 if the affinity allows as many.
fn default_procs() -> usize {
    // std rounds down, but also heeds the quotas of enclosing cgroups. `num_cpus` rounds up, and reads only ours.
    let rounded_down = thread::available_parallelism().map_or(1, usize::from);
    match sys::allowed_processors().filter(|&allowed| allowed > rounded_down) {
        Some(allowed) => num_cpus::get().clamp(2, rounded_down + 1).min(allowed),
        None => rounded_down,
    }
}

/// The file that `GOPARK_TRACE` names.
pub(crate) fn trace_file() -> Option<PathBuf> {
    let path = env::var_os("GOPARK_TRACE")?;
    Some(PathBuf::from(OsStr::from_bytes(path.as_bytes().trim_ascii()))).filter(|path| !path.as_os_str().is_empty())
}

pub(crate) fn trace_events(from_builder: Option<usize>, debug: &DebugSwitches) -> io::Result<usize> {
    match from_builder.or(debug.trace_events).unwrap_or(TRACE_EVENTS) {
        events @ 1..=MOST_TRACE_EVENTS => Ok(events),
        events => {
            let name = if from_builder.is_some() { "trace_events" } else { "traceevents in GOPARK_DEBUG" };
            Err(invalid(format!("{name} is {events}, but must be from 1 to {MOST_TRACE_EVENTS}")))
        }
    }
}

impl DebugSwitches {
    /// Whether a policy is off, whose absence nothing else should make up for.
    pub(crate) fn turns_off_a_policy(&self) -> bool {
        self.no_runnext
            || self.no_steal
            || self.no_spinning
            || self.no_global_tick
            || self.no_busy_poll
            || self.no_sysmon_poll
            || self.no_retake
    }

    pub(crate) fn new(from_builder: &str) -> io::Result<DebugSwitches> {
        let mut switches = DebugSwitches::default();
        switches.set("GOPARK_DEBUG", &variable("GOPARK_DEBUG")?.unwrap_or_default())?;
        switches.set("the builder's `debug`", from_builder)?;
        Ok(switches)
    }

    fn set(&mut self, source: &str, text: &str) -> io::Result<()> {
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let refuse = |problem: &str| invalid(format!("{source} has {setting:?}, but {problem}"));
            let (key, value) = setting.split_once('=').ok_or_else(|| refuse("each setting is key=value"))?;
            let flag = || match value.trim() {
                "0" => Ok(false),
                "1" => Ok(true),
                _ => Err(refuse("its value must be 0 or 1")),
            };
            let number = || value.trim().parse::<u32>().map_err(|_| refuse("its value must be a whole number"));
            match key.trim().to_ascii_lowercase().as_str() {
                "noguardmarkers" => self.no_guard_markers = flag()?,
                "noblockcopies" => self.no_block_copies = flag()?,
                "nofsgsbase" => self.no_fsgsbase = flag()?,
                "noowntls" => self.no_own_tls = flag()?,
                "tlscheck" => self.tls_check = flag()?,
                "reportretakes" => self.report_retakes = flag()?,
                "schedtrace" => {
                    let period = Duration::from_millis(number()?.into());
                    self.sched_trace = Some(period).filter(|period| !period.is_zero());
                }
                "traceevents" => self.trace_events = Some(number()? as usize),
                "norunnext" => self.no_runnext = flag()?,
                "nosteal" => self.no_steal = flag()?,
                "nospinning" => self.no_spinning = flag()?,
                "noglobaltick" => self.no_global_tick = flag()?,
                "nobusypoll" => self.no_busy_poll = flag()?,
                "nosysmonpoll" => self.no_sysmon_poll = flag()?,
                "noretake" => self.no_retake = flag()?,
                _ => {
                    return Err(refuse(
                        "the keys are noblockcopies, nobusypoll, nofsgsbase, noglobaltick, noguardmarkers, noowntls, \
                         noretake, norunnext, nospinning, nosteal, nosysmonpoll, reportretakes, schedtrace, \
                         tlscheck and traceevents",
                    ));
                }
            }
        }
        Ok(())
    }
}
