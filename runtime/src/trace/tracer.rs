//! Recording what the scheduler does.
//!
//! A trace has one lock, and so one order of events. That order is true because of when each is recorded:
//!
//! - Giving something up, such as a G or a P, is recorded before the deed, and taking it afterwards.
//! - Where that is not enough, as for the order of a queue, the deed is done inside a [`Trace`].

use super::{Actor, Event, Log, Queue, TraceFile, Why};
use crate::clock::{Moment, VirtualClock};
use crate::config::Config;
use crate::report::Identity;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

/// Says which M of the runtime at a given address the caller is, if it is one.
type ActingM = fn(usize) -> Option<Actor>;

pub(crate) struct Tracer {
    recorder: Mutex<Recorder>,
    /// `None` once the runtime has been dropped. It is locked while it is written.
    file: Mutex<Option<TraceFile>>,
    procs: usize,
    seed: Option<u64>,
}

struct Recorder {
    log: Log,
    start: Moment,
    /// A simulation's, which sysmon and plain threads do not read by themselves.
    clock: Option<VirtualClock>,
    /// The address of the `Sched`, and its sysmon.
    runtime: Option<(usize, ThreadId)>,
    acting_m: ActingM,
}

/// While this lasts, nobody else records. With tracing off it is nothing.
pub(crate) struct Trace<'a>(Option<MutexGuard<'a, Recorder>>);

impl Tracer {
    pub(crate) fn new(
        config: &Config,
        clock: Option<VirtualClock>,
        acting_m: ActingM,
    ) -> io::Result<Option<Arc<Tracer>>> {
        let Some(path) = &config.trace_file else { return Ok(None) };
        let start = clock.as_ref().map_or_else(Moment::now, VirtualClock::now);
        let recorder = Recorder { log: Log::new(config.trace_events), start, clock, runtime: None, acting_m };
        let file = Some(TraceFile::reserve(path)?).into();
        Ok(Some(Arc::new(Tracer { recorder: recorder.into(), file, procs: config.procs, seed: config.seed })))
    }

    /// For the sysmon of the runtime at the address `runtime` to call, before it starts an M.
    pub(crate) fn meet_sysmon(&self, runtime: usize) {
        self.lock().runtime = Some((runtime, thread::current().id()));
    }

    #[cold]
    pub(crate) fn begin(&self) -> Trace<'_> {
        Trace(Some(self.lock()))
    }

    #[cold]
    fn lock(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub(crate) fn record(&self, event: Event) {
        self.lock().push(event);
    }

    /// Writes the events so far, and returns where. The runtime is held up only while they are copied.
    pub(crate) fn write(tracer: Option<&Tracer>) -> io::Result<PathBuf> {
        let missing = |why| io::Error::new(io::ErrorKind::NotFound, format!("there is no trace to write: {why}"));
        let tracer = tracer.ok_or_else(|| missing("set GOPARK_TRACE, or call `Builder::trace`"))?;
        let file = tracer.file.lock().unwrap_or_else(PoisonError::into_inner);
        tracer.write_to(file.as_ref().ok_or_else(|| missing("the runtime has been dropped"))?)
    }

    fn write_to(&self, file: &TraceFile) -> io::Result<PathBuf> {
        let snapshot = self.lock().log.snapshot(self.procs, self.seed);
        file.write(&snapshot).map(PathBuf::from)
    }

    /// Writes the trace for the last time: the runtime or the process is ending.
    pub(crate) fn finish(&self) {
        // Locked throughout, so that a second caller does not end the process in the middle of the write.
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) = file.take().map(|file| self.write_to(&file)) {
            crate::report(format_args!("{error}"));
        }
        // Abandoned goroutines may keep their runtime for ever.
        self.lock().log = Log::new(1);
    }
}

impl Recorder {
    #[cold]
    fn push(&mut self, event: Event) {
        let now = self.clock.as_ref().map_or_else(Moment::now, VirtualClock::now);
        self.log.push(now.0.saturating_sub(self.start.0), self.actor(), event);
    }

    fn actor(&self) -> Actor {
        let Some((runtime, sysmon)) = self.runtime else { return Actor::Thread };
        let is_sysmon = || thread::current().id() == sysmon;
        (self.acting_m)(runtime).unwrap_or_else(|| if is_sysmon() { Actor::Sysmon } else { Actor::Thread })
    }

    #[cold]
    fn enqueue(&mut self, identity: Identity<'_>, from: Option<Queue>, to: Queue, why: Why) {
        let g = identity.id;
        match why {
            Why::Spawn => self.push(Event::Spawn { g, name: identity.name.map(Box::from), site: identity.site }),
            Why::Woken | Why::Netpoll | Why::Timer => self.push(Event::Ready { g, why }),
            _ => {}
        }
        self.push(Event::Enqueue { g, from, to, why });
    }
}

impl Trace<'_> {
    pub(crate) const OFF: Self = Trace(None);

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn record(&mut self, event: impl FnOnce() -> Event) {
        if let Some(recorder) = &mut self.0 {
            recorder.push(event());
        }
    }

    /// Records that `g` enters a queue, and before that its spawn or its wake if that is why.
    #[inline]
    pub(crate) fn enqueue<'g>(&mut self, g: impl FnOnce() -> Identity<'g>, from: Option<Queue>, to: Queue, why: Why) {
        if let Some(recorder) = &mut self.0 {
            recorder.enqueue(g(), from, to, why);
        }
    }
}

impl Drop for Trace<'_> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn unlock(_recorder: MutexGuard<'_, Recorder>) {}

        if let Some(recorder) = self.0.take() {
            unlock(recorder);
        }
    }
}
