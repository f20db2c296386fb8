//! Running many seeds, and running the first that fails again with a trace.

use crate::report::panic_text;
use crate::{Builder, Runtime, config};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, error, fmt, process};

/// Runs `main` under each of `seeds` in turn, as [`run`](super::run) does, until one fails. That one is run again, with
/// a trace. Parks only afterwards, as [`blocking`](crate::blocking) does.
///
/// `GOPARK_SEEDS` replaces `seeds`, with one seed such as `17` or a range such as `0..5000`. The trace goes to a
/// page in the temporary directory. With `GOPARK_TRACE`, every seed is traced, and the last is left in that file.
///
/// ```
/// use gopark::{Chan, go, sim};
///
/// let explored = sim::explore(0..100, || {
///     let finishers = Chan::new(2);
///     for name in ["hare", "tortoise"] {
///         let finishers = finishers.sender();
///         go(move || finishers.send(name));
///     }
///     assert_eq!(finishers.recv(), Some("hare"));
/// });
/// let failure = explored.unwrap_err();
/// assert!(failure.is_repeatable() && failure.message().contains("tortoise"));
/// # std::fs::remove_file(failure.trace()).unwrap();
/// ```
///
/// # How many seeds fit in a process
/// A seed whose goroutines all end leaves no stack or thread behind. One that abandons some, by a crash or by returning
/// while they wait, leaves their stacks, thread-locals and heap, since other memory may point into those.
///
/// With glibc their threads end, and such a seed leaves about two mappings for each size of stack that it has
/// abandoned. Three HTTP servers leave four, and 210 KiB in a debug build on x86-64. Linux's default `vm.max_map_count`
/// then has room for some 15,000 seeds. Elsewhere each abandoned goroutine keeps its thread, and the limit is the
/// system's on threads: on Linux, about 10,000 goroutines.
///
/// # Errors
/// The first seed under which [`run`](super::run) would panic.
///
/// # Panics
/// If `GOPARK_SEEDS` is malformed, or a runtime cannot be built. And if threads, mappings or address space run out,
/// with the cause and the seed to go on from.
#[track_caller]
pub fn explore(seeds: Range<u64>, main: impl Fn() + Send + Sync + 'static) -> Result<(), Failure> {
    let main = Arc::new(main);
    let (first, count) = chosen_seeds().unwrap_or((seeds.start, seeds.end.saturating_sub(seeds.start)));
    let failure_of = |builder: Builder, seed| {
        let main = main.clone();
        match panic::catch_unwind(AssertUnwindSafe(|| builder.simulate(seed, move || main()))) {
            Ok(Ok(())) => None,
            Ok(Err(error)) if seed == first => panic!("cannot run seed {seed}: {error}"),
            Ok(Err(error)) => panic!(
                "cannot run seed {seed}: {error}\nThe earlier seeds passed, but their abandoned goroutines keep memory. \
                 GOPARK_SEEDS={seed}..{} goes on in a new process.",
                first + count
            ),
            Err(payload) => Some(panic_text(&*payload).to_owned()),
        }
    };
    for seed in (0..count).map(|offset| first + offset) {
        if let Some(message) = failure_of(Runtime::builder(), seed) {
            let trace = config::trace_file().unwrap_or_else(|| temporary_page(seed));
            let is_repeatable = failure_of(Runtime::builder().trace(&trace), seed).as_ref() == Some(&message);
            return Err(Failure { seed, message, trace, is_repeatable });
        }
    }
    Ok(())
}

/// The first seed that `GOPARK_SEEDS` names, and how many. A range could not hold the largest.
#[track_caller]
fn chosen_seeds() -> Option<(u64, u64)> {
    let text = env::var_os("GOPARK_SEEDS")?.to_string_lossy().trim().to_owned();
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let seeds = match text.split_once("..") {
        None if text.is_empty() => return None,
        None => number(&text).map(|seed| (seed, 1)),
        Some((start, end)) => number(start).zip(number(end)).filter(|(a, b)| a < b).map(|(a, b)| (a, b - a)),
    };
    assert!(seeds.is_some(), "GOPARK_SEEDS is {text:?}, but must be a seed such as 17, or a range such as 0..5000");
    seeds
}

fn temporary_page(seed: u64) -> PathBuf {
    // Tests that run side by side may fail on the same seed.
    static PAGES: AtomicU32 = AtomicU32::new(0);
    env::temp_dir().join(format!("gopark-{}-{}-seed-{seed}.html", process::id(), PAGES.fetch_add(1, Relaxed)))
}

/// The seed at which [`explore`] stopped. It prints as a report, under `{:?}` too, so a test can return or unwrap it.
#[derive(Clone)]
pub struct Failure {
    seed: u64,
    message: String,
    trace: PathBuf,
    is_repeatable: bool,
}

impl Failure {
    /// The seed, to give to [`run`](super::run) or `GOPARK_SEEDS`.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// What the simulation panicked with.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The trace of the second run.
    pub fn trace(&self) -> &Path {
        &self.trace
    }

    /// Whether the second run failed with the same message. If not, the program depends on something outside the
    /// simulation.
    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { seed, message, trace, is_repeatable } = self;
        writeln!(f, "seed {seed} fails: {message}")?;
        match is_repeatable {
            true => writeln!(f, "It failed the same way again. GOPARK_SEEDS={seed} runs it alone.")?,
            false => writeln!(f, "A second run went otherwise, so something in it is outside the simulation.")?,
        }
        write!(f, "The trace is in {}", trace.display())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Failure {}
