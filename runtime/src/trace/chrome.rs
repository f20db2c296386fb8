//! Chrome's JSON, which Perfetto opens.
//!
//! What an M does is drawn on the track of the P that it holds, and on a track of its own while it holds
//! none. Each event is also an instant on its actor's track, with the whole record as its arguments.

use super::event::{Actor, Event, MState, Record};
use super::log::Snapshot;
use nojson::{DisplayJson, JsonArrayFormatter, JsonObjectFormatter, array, object};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, Write};

pub(super) fn write(trace: &Snapshot, out: &mut impl Write) -> io::Result<()> {
    let other = object(|f| {
        f.member("procs", trace.procs)?;
        f.member("seed", trace.seed)?;
        f.member("dropped", trace.dropped)?;
        f.member("earlier", &trace.earlier)
    });
    let file = object(|f| {
        f.member("traceEvents", array(|out| Painter::new(trace, out).paint()))?;
        f.member("displayTimeUnit", "ns")?;
        f.member("otherData", &other)
    });
    write!(out, "{file}")
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    P(usize),
    Sysmon,
    /// All those that are not this runtime's.
    OtherThreads,
    M(usize),
}

/// The format has only processes and threads, so these two groups of tracks pose as processes.
const PROCESSORS: usize = 1;
const THREADS: usize = 2;

impl Track {
    /// Its `pid` and `tid`. Perfetto sorts by them, and takes a `tid` that equals a `pid` for a main thread.
    fn ids(self) -> (usize, usize) {
        match self {
            Track::P(p) => (PROCESSORS, 100 + p),
            Track::Sysmon => (THREADS, 99_999),
            Track::OtherThreads => (THREADS, 100_000),
            Track::M(m) => (THREADS, 100_000 + m),
        }
    }

    fn name(self) -> String {
        match self {
            Track::P(p) => format!("P{p}"),
            Track::Sysmon => "sysmon".into(),
            Track::OtherThreads => "other threads".into(),
            Track::M(m) => format!("M{m}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Slice {
    /// This M holds the P.
    Held(usize),
    Run(u64),
    State(&'static str),
}

/// What an M is doing.
#[derive(Clone, Copy, Default)]
struct Activity {
    p: Option<usize>,
    g: Option<u64>,
    in_syscall: bool,
    state: Option<MState>,
}

impl Activity {
    fn track(self, m: usize) -> Track {
        self.p.map_or(Track::M(m), Track::P)
    }

    /// Its slices, from the outermost in.
    fn slices(self, m: usize) -> Vec<Slice> {
        let detail = match (self.g, self.state) {
            (Some(_), _) => self.in_syscall.then_some("blocking call"),
            (None, None | Some(MState::Working)) => None,
            // Only spinning is done with a P. The other states are waits without one.
            (None, Some(state)) => ((state == MState::Spinning) == self.p.is_some()).then(|| state.name()),
        };
        [self.p.map(|_| Slice::Held(m)), self.g.map(Slice::Run), detail.map(Slice::State)]
            .into_iter()
            .flatten()
            .collect()
    }
}

struct Painter<'t, 'o, 'a, 'b, 'c> {
    trace: &'t Snapshot,
    out: &'o mut JsonArrayFormatter<'a, 'b, 'c>,
    now: u64,
    names: HashMap<u64, &'t str>,
    ms: HashMap<usize, Activity>,
    sysmon_is_asleep: bool,
    named_tracks: HashSet<Track>,
    open: HashMap<Track, Vec<Slice>>,
    /// When each goroutine runs for the last time. An arrow that began later would have no end.
    last_runs: HashMap<u64, u64>,
    /// The id and the name of the arrow that ends at a goroutine's next run.
    arrows: HashMap<u64, (usize, &'static str)>,
}

impl<'t, 'o, 'a, 'b, 'c> Painter<'t, 'o, 'a, 'b, 'c> {
    fn new(trace: &'t Snapshot, out: &'o mut JsonArrayFormatter<'a, 'b, 'c>) -> Self {
        let runs = trace.events.iter().filter_map(|record| match record.event {
            Event::Run { g, .. } => Some((g, record.time)),
            _ => None,
        });
        Painter {
            trace,
            out,
            now: trace.events.first().map_or(0, |first| first.time),
            names: HashMap::new(),
            ms: HashMap::new(),
            sysmon_is_asleep: false,
            named_tracks: HashSet::new(),
            open: HashMap::new(),
            last_runs: runs.collect(),
            arrows: HashMap::new(),
        }
    }

    fn paint(mut self) -> fmt::Result {
        let trace = self.trace;
        self.label("process_name", Track::P(0), "Processors")?;
        self.label("process_name", Track::Sysmon, "Threads without a P")?;
        (0..trace.procs).map(Track::P).chain([Track::Sysmon]).try_for_each(|track| self.introduce(track))?;

        for record in &trace.earlier {
            self.learn(record);
        }
        for (m, activity) in self.ms.clone() {
            self.show(activity.track(m), activity.slices(m))?;
        }
        self.show_sysmon()?;
        if trace.dropped > 0 {
            self.emit("i", Track::Sysmon, |f| {
                f.members([("cat", "trace"), ("s", "g")])?;
                f.member("name", format!("{} earlier events were dropped", trace.dropped))
            })?;
        }

        trace.events.iter().enumerate().try_for_each(|(index, record)| self.paint_record(index, record))?;
        let unfinished: Vec<_> = self.open.keys().copied().collect();
        unfinished.into_iter().try_for_each(|track| self.show(track, Vec::new()))
    }

    /// Updates the state. Returns the M whose activity it may have changed, and the track where that was.
    fn learn(&mut self, record: &'t Record) -> Option<(usize, Track)> {
        match record.event {
            Event::Spawn { g, name: Some(ref name), .. } => drop(self.names.insert(g, name)),
            Event::Sysmon { is_asleep } => self.sysmon_is_asleep = is_asleep,
            _ => {}
        }
        let ((&Event::Retake { m, .. }, _) | (_, Actor::M { m, .. })) = (&record.event, record.by) else { return None };
        let activity = self.ms.entry(m).or_default();
        let track = activity.track(m);
        match record.event {
            Event::AcquireP { p } => activity.p = Some(p),
            Event::ReleaseP { .. } | Event::Retake { .. } => (activity.p, activity.state) = (None, None),
            Event::Run { g, .. } => activity.g = Some(g),
            Event::Park { .. } | Event::Yield { .. } | Event::Exit { .. } => activity.g = None,
            Event::SyscallEnter { .. } => activity.in_syscall = true,
            Event::SyscallExit { .. } => activity.in_syscall = false,
            Event::MState(state) => activity.state = Some(state),
            Event::Netpoll { has_blocked: true, .. } => activity.state = None,
            _ => {}
        }
        Some((m, track))
    }

    fn paint_record(&mut self, index: usize, record: &'t Record) -> fmt::Result {
        self.now = record.time;
        if let Some((m, old_track)) = self.learn(record) {
            let activity = self.ms[&m];
            if activity.track(m) != old_track {
                self.show(old_track, Vec::new())?;
            }
            self.show(activity.track(m), activity.slices(m))?;
        }
        let track = match record.by {
            Actor::M { m, .. } => self.ms.get(&m).map_or(Track::M(m), |activity| activity.track(m)),
            Actor::Sysmon => self.show_sysmon().map(|()| Track::Sysmon)?,
            Actor::Thread => Track::OtherThreads,
        };

        // Each end of an arrow binds to what began last on its track: the run's slice, or the wake's instant.
        if let Event::Run { g, .. } = record.event
            && let Some(arrow) = self.arrows.remove(&g)
        {
            self.arrow("f", track, arrow)?;
        }
        self.emit("i", track, |f| {
            f.members([("cat", "sched"), ("name", record.event.kind()), ("s", "t")])?;
            f.member("args", record)
        })?;
        if let Event::Spawn { g, .. } | Event::Ready { g, .. } = record.event
            && self.last_runs.get(&g).is_some_and(|&last| last > self.now)
        {
            let arrow = (index + 1, record.event.kind());
            self.arrows.insert(g, arrow);
            self.arrow("s", track, arrow)?;
        }
        Ok(())
    }

    fn show_sysmon(&mut self) -> fmt::Result {
        // In a simulation it only starts the thread.
        let is_watching = !self.sysmon_is_asleep && self.trace.seed.is_none();
        self.show(Track::Sysmon, Vec::from_iter(is_watching.then_some(Slice::State("watching"))))
    }

    /// Ends and begins slices on `track`, until those that are open are `wanted`.
    fn show(&mut self, track: Track, wanted: Vec<Slice>) -> fmt::Result {
        let open = self.open.remove(&track).unwrap_or_default();
        let kept = open.iter().zip(&wanted).take_while(|(open, wanted)| open == wanted).count();
        open[kept..].iter().rev().try_for_each(|&slice| self.slice("E", track, slice))?;
        wanted[kept..].iter().try_for_each(|&slice| self.slice("B", track, slice))?;
        self.open.insert(track, wanted);
        Ok(())
    }

    fn slice(&mut self, phase: &str, track: Track, slice: Slice) -> fmt::Result {
        let (category, name) = match slice {
            Slice::Held(m) => ("held", format!("M{m}")),
            Slice::Run(g) => ("run", self.names.get(&g).map_or_else(|| format!("G{g}"), |name| format!("G{g} {name}"))),
            Slice::State(state) => ("state", state.into()),
        };
        self.emit(phase, track, |f| f.members([("cat", category), ("name", &name)]))
    }

    fn arrow(&mut self, phase: &str, track: Track, (id, name): (usize, &str)) -> fmt::Result {
        self.emit(phase, track, |f| {
            f.members([("cat", "wake"), ("name", name), ("bp", "e")])?;
            f.member("id", id)
        })
    }

    fn emit(
        &mut self,
        phase: &str,
        track: Track,
        rest: impl Fn(&mut JsonObjectFormatter<'_, '_, '_>) -> fmt::Result,
    ) -> fmt::Result {
        self.introduce(track)?;
        let microseconds = self.now as f64 / 1e3;
        self.out.element(entry(phase, track, |f| f.member("ts", microseconds).and_then(|()| rest(f))))
    }

    fn introduce(&mut self, track: Track) -> fmt::Result {
        if self.named_tracks.insert(track) { self.label("thread_name", track, &track.name()) } else { Ok(()) }
    }

    fn label(&mut self, what: &str, track: Track, name: &str) -> fmt::Result {
        self.out.element(entry("M", track, |f| {
            f.member("name", what)?;
            f.member("args", object(|f| f.member("name", name)))
        }))
    }
}

fn entry(
    phase: &str,
    track: Track,
    rest: impl Fn(&mut JsonObjectFormatter<'_, '_, '_>) -> fmt::Result,
) -> impl DisplayJson {
    object(move |f| {
        let (pid, tid) = track.ids();
        f.member("ph", phase)?;
        f.members([("pid", pid), ("tid", tid)])?;
        rest(f)
    })
}
