//! What the lessons share: running an experiment on a traced runtime, and reading the trace.
#![allow(dead_code, reason = "each lesson uses a part of this")]

pub mod kernel;
mod story;
pub mod trace;

use gopark::{GoBuilder, JoinHandle, Runtime};
use std::error::Error;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{env, fs, hint, thread};
use trace::Trace;

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// How long to wait for something that should happen. It takes milliseconds, unless the machine is very busy.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait for something that a switch should prevent.
pub const SHORT_PATIENCE: Duration = Duration::from_millis(100);

/// Runs a lesson, whose only argument is an optional folder for pages.
pub fn teach(lesson: fn() -> Result) -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = if arguments.len() > 1 || arguments.iter().any(|word| word.as_encoded_bytes().starts_with(b"-")) {
        Err(format!("usage: {} [FOLDER_FOR_PAGES]", env!("CARGO_CRATE_NAME")).into())
    } else {
        make_pages_folder().and_then(|()| lesson())
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn pages_folder() -> Option<PathBuf> {
    env::args_os().nth(1).map(PathBuf::from)
}

fn make_pages_folder() -> Result {
    let Some(folder) = pages_folder() else { return Ok(()) };
    Ok(fs::create_dir_all(&folder).map_err(|error| format!("cannot make the folder {folder:?}: {error}"))?)
}

/// The runtime that an experiment gets. It has one P and one M, which keeps a trace easy to follow.
pub struct Experiment {
    name: String,
    procs: usize,
    threads: usize,
    switches: &'static str,
}

impl Experiment {
    pub fn new(name: &str) -> Experiment {
        Experiment { name: name.into(), procs: 1, threads: 1, switches: "" }
    }

    pub fn procs(self, procs: usize) -> Experiment {
        Experiment { procs, threads: procs, ..self }
    }

    /// Lets the runtime start more Ms. Without them sysmon retakes no P.
    pub fn spare_threads(self) -> Experiment {
        Experiment { threads: 1000, ..self }
    }

    /// Adds to `GOPARK_DEBUG`.
    pub fn switches(self, switches: &'static str) -> Experiment {
        Experiment { switches, ..self }
    }

    /// Calls `body` on this thread, which is no goroutine.
    ///
    /// A runtime has one trace file, so a page for the student is of a second run.
    pub fn run<T>(&self, body: impl Fn(&Runtime) -> Result<T>) -> Result<(T, Trace)> {
        let file = Scratch::new("trace.json");
        let outcome = self.run_once(file.0.clone(), &body)?;
        if let Some(folder) = pages_folder() {
            let parts = [&*self.name].into_iter().chain(self.switches.split(',').filter_map(|s| s.strip_suffix("=1")));
            let page = folder.join(parts.collect::<Vec<_>>().join("-")).with_extension("html");
            self.run_once(page, &body)?;
        }
        Ok((outcome, Trace::read(&file.0)?))
    }

    fn run_once<T>(&self, trace: PathBuf, body: impl Fn(&Runtime) -> Result<T>) -> Result<T> {
        let builder = Runtime::builder().procs(self.procs).max_threads(self.threads);
        let runtime = builder.debug(self.switches).trace(trace).build()?;
        // Or the trace could show sysmon taking a P from the last goroutine, to shut down.
        body(&runtime).inspect(|_| wait_until_idle(&runtime))
    }
}

/// The path of a temporary file, which is removed with it.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new(name: &str) -> Scratch {
        Scratch(env::temp_dir().join(format!("gopark-lesson-{}-{name}", process::id())))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Starts a goroutine with a name, by which the trace knows it.
#[track_caller]
pub fn start<T: Send + 'static>(
    runtime: &Runtime,
    name: &str,
    f: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    GoBuilder::new().name(name).go_on(&runtime.handle(), f).expect("the options are good")
}

pub fn finish<T>(goroutine: JoinHandle<T>) -> T {
    goroutine.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Blocks until every goroutine has parked, ended or lost its P.
pub fn wait_until_idle(runtime: &Runtime) {
    // The queues are read first. A goroutine that has left one has made its P busy.
    let are_queues_empty = || matches!(runtime.stats(), stats if stats.global_queue + stats.local_queues == 0);
    let are_ps_idle = || matches!(runtime.stats(), stats if stats.idle_procs == stats.procs);
    while !(are_queues_empty() && are_ps_idle()) {
        thread::sleep(Duration::from_micros(200));
    }
}

/// Has the runtime start an M for each P, which it would otherwise do only as work comes.
pub fn start_all_threads(runtime: &Runtime) {
    let procs = runtime.stats().procs;
    let meeting = Arc::new(Barrier::new(procs));
    let meet = |meeting: Arc<Barrier>| start(runtime, "warm-up", move || _ = meeting.wait());
    vec![meeting; procs].into_iter().map(meet).collect::<Vec<_>>().into_iter().for_each(finish);
}

/// Keeps the processor busy, and makes no call into the runtime.
pub fn compute(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        hint::spin_loop();
    }
}

/// What a table calls a set of switches.
pub fn label(switches: &str) -> &str {
    if switches.is_empty() { "default" } else { switches }
}
