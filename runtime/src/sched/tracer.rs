//! Recording what the scheduler does. With tracing off, each place that records costs one branch.
//!
//! A trace has one lock, and so one order of events. That order is true because of when each is recorded:
//!
//! - Giving something up, such as a G or a P, is recorded before the deed, and taking it afterwards.
//! - Where that is not enough, as for the order of a queue, the deed is done inside a [`Trace`].

use super::m::CurrentM;
use super::{Goroutine, Sched};
use crate::clock::{Moment, VirtualClock};
use crate::config::Config;
use crate::trace::{Actor, Event, Log, Queue, TraceFile, Why};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::{io, ptr};

pub(crate) struct Tracer {
    recorder: Mutex<Recorder>,
    /// `None` once the runtime has been dropped. It is locked while it is written.
    file: Mutex<Option<TraceFile>>,
}

struct Recorder {
    log: Log,
    start: Moment,
    /// A simulation's, which sysmon and plain threads do not read by themselves.
    clock: Option<VirtualClock>,
    /// The address of the `Sched`, and its sysmon.
    runtime: Option<(usize, ThreadId)>,
}

/// While this lasts, nobody else records. With tracing off it is nothing.
pub(super) struct Trace<'a>(Option<MutexGuard<'a, Recorder>>);

impl Tracer {
    pub(super) fn new(config: &Config, clock: Option<VirtualClock>) -> io::Result<Option<Arc<Tracer>>> {
        let Some(path) = &config.trace_file else { return Ok(None) };
        let start = clock.as_ref().map_or_else(Moment::now, VirtualClock::now);
        let recorder = Recorder { log: Log::new(config.trace_events), start, clock, runtime: None };
        Ok(Some(Arc::new(Tracer { recorder: recorder.into(), file: Some(TraceFile::claim(path)?).into() })))
    }

    #[cold]
    fn lock(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub(crate) fn record(&self, event: Event) {
        self.lock().push(event);
    }
}

impl Recorder {
    #[cold]
    fn push(&mut self, event: Event) {
        let now = self.clock.as_ref().map_or_else(Moment::now, VirtualClock::now);
        self.log.push(now.0.saturating_sub(self.start.0), self.actor(), event);
    }

    fn actor(&self) -> Actor {
        match (self.runtime, CurrentM::get()) {
            (Some((sched, _)), Some(m)) if Arc::as_ptr(&m.sched).addr() == sched => {
                Actor::M { m: m.id.get(), g: m.g().map(Goroutine::id) }
            }
            (Some((_, sysmon)), None) if thread::current().id() == sysmon => Actor::Sysmon,
            _ => Actor::Thread,
        }
    }

    #[cold]
    fn enqueue(&mut self, goroutine: &Goroutine, from: Option<Queue>, to: Queue, why: Why) {
        let identity = goroutine.identity();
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
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(super) fn record(&mut self, event: impl FnOnce() -> Event) {
        if let Some(recorder) = &mut self.0 {
            recorder.push(event());
        }
    }

    /// Records that `g` enters a queue, and before that its spawn or its wake if that is why.
    #[inline]
    pub(super) fn enqueue(&mut self, g: &Goroutine, from: Option<Queue>, to: Queue, why: Why) {
        if let Some(recorder) = &mut self.0 {
            recorder.enqueue(g, from, to, why);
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

impl Sched {
    #[inline]
    pub(super) fn trace(&self) -> Trace<'_> {
        Trace(self.tracer.as_deref().map(Tracer::lock))
    }

    /// Does `deed` inside a [`Trace`]. It is compiled twice, so that the copy for tracing off has no further branch.
    #[inline(always)]
    pub(super) fn traced<T>(&self, deed: impl FnOnce(&mut Trace<'_>) -> T) -> T {
        #[cold]
        #[inline(never)]
        fn recorded<T>(sched: &Sched, deed: impl FnOnce(&mut Trace<'_>) -> T) -> T {
            deed(&mut sched.trace())
        }

        if self.tracer.is_some() { recorded(self, deed) } else { deed(&mut Trace(None)) }
    }

    #[inline]
    pub(super) fn record(&self, event: impl FnOnce() -> Event) {
        if let Some(tracer) = &self.tracer {
            tracer.record(event());
        }
    }

    /// For sysmon to call before it starts an M.
    pub(super) fn introduce_to_tracer(&self) {
        if let Some(tracer) = &self.tracer {
            tracer.lock().runtime = Some((ptr::from_ref(self).addr(), thread::current().id()));
        }
    }

    /// Writes the events so far, and returns where. The runtime is held up only while they are copied.
    pub(crate) fn write_trace(&self) -> io::Result<PathBuf> {
        let missing = |why| io::Error::new(io::ErrorKind::NotFound, format!("there is no trace to write: {why}"));
        let tracer = self.tracer.as_ref().ok_or_else(|| missing("set GOPARK_TRACE, or call `Builder::trace`"))?;
        let file = tracer.file.lock().unwrap_or_else(PoisonError::into_inner);
        self.write_to(tracer, file.as_ref().ok_or_else(|| missing("the runtime has been dropped"))?)
    }

    fn write_to(&self, tracer: &Tracer, file: &TraceFile) -> io::Result<PathBuf> {
        let snapshot = tracer.lock().log.snapshot(self.ps.len(), self.config.seed);
        file.write(&snapshot).map(PathBuf::from)
    }

    /// Writes the trace, if there is one, for the last time: the runtime or the process is ending.
    pub(crate) fn finish_trace(&self) {
        let Some(tracer) = &self.tracer else { return };
        // Locked throughout, so that a second caller does not end the process in the middle of the write.
        let mut file = tracer.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) = file.take().map(|file| self.write_to(tracer, &file)) {
            crate::report(format_args!("{error}"));
        }
        // Abandoned goroutines may keep the `Sched` for ever.
        tracer.lock().log = Log::new(1);
    }
}
