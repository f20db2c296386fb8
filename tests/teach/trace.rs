//! Reading back a trace in Chrome's JSON.

use crate::support::{build, watchdog};
use gopark::{Builder, Runtime};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, process};

/// A folder that is removed with all that is in it.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        static LAST: AtomicUsize = AtomicUsize::new(0);
        let name = format!("teach-{}-{}", process::id(), LAST.fetch_add(1, Relaxed));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        Scratch(folder)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

pub struct Trace {
    pub dropped: u64,
    pub earlier: Vec<Value>,
    pub events: Vec<Value>,
}

impl Trace {
    /// Runs `main` on a traced runtime, and drops that.
    pub fn of(builder: Builder, main: impl FnOnce() + Send) -> Trace {
        Trace::written_by(|path| build(builder.trace(path)).run(main))
    }

    pub fn on_procs(procs: usize, main: impl FnOnce() + Send) -> Trace {
        Trace::of(Runtime::builder().procs(procs), main)
    }

    pub fn written_by(write: impl FnOnce(&Path)) -> Trace {
        let scratch = Scratch::new();
        let path = scratch.0.join("trace.json");
        watchdog(|| write(&path));
        Trace::read(&path)
    }

    pub fn read(path: &Path) -> Trace {
        let mut file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let all = file["traceEvents"].as_array_mut().unwrap().iter_mut();
        let events = all.filter(|event| event["cat"] == "sched").map(|event| event["args"].take()).collect();
        let other = &file["otherData"];
        Trace {
            dropped: other["dropped"].as_u64().unwrap(),
            earlier: other["earlier"].as_array().unwrap().clone(),
            events,
        }
    }

    /// How many events have all the fields of `pattern`.
    pub fn count(&self, pattern: Value) -> usize {
        let fields = pattern.as_object().unwrap();
        self.events.iter().filter(|event| fields.iter().all(|(name, value)| event[name] == *value)).count()
    }

    #[track_caller]
    pub fn assert_has(&self, patterns: impl IntoIterator<Item = Value>) {
        for pattern in patterns {
            assert!(self.count(pattern.clone()) > 0, "no event is like {pattern}");
        }
    }
}
