//! Keeping timers and sockets on time behind a long queue of goroutines that compute or block. Go has nothing like it.
//!
//! Each such goroutine holds a P until sysmon retakes it, so a thousand of them would keep a socket waiting for
//! seconds. When sysmon sees the queues stall, it declares *congestion*. The search for work goes on as usual, but
//! what it finds is sorted:
//!
//! - A *prompt* goroutine runs at once. It was woken by a timer, the poller or a thread with no P, or it was woken or
//!   spawned since the congestion began.
//! - Any other goes to the *backlog*. So does a prompt one that has a habit of computing or blocking, or that is new and
//!   comes from the same `go` as one that did.
//!
//! Ps take from the backlog when they have nothing prompt to run, and first for a quarter of the time, so
//! that it cannot starve. sysmon limits how many may do so at once. That leaves a P free, with an M in the poller.

use super::g::Status;
use super::p::P;
use super::worker::Worker;
use super::{G, Sched};
use crate::clock::Moment;
use crate::shim::Lock;
use crate::trace::{Event, Queue, Source, Why};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

/// A run that is shorter than this holds nobody up.
pub(crate) const QUICK_RUN: Duration = Duration::from_micros(50);
/// The backlog comes first during one millisecond in this many.
const BACKLOG_SHARE: u64 = 4;

/// What a goroutine does with a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Habit {
    Brief,
    Blocks,
    Computes,
}

/// What a goroutine has done lately. One long run is no habit, and a short one between two does not break it.
#[derive(Clone, Copy)]
pub(crate) struct History {
    last_long_run: Habit,
    score: u8,
}

impl History {
    pub(crate) const NONE: History = History { last_long_run: Habit::Brief, score: 0 };

    #[inline]
    pub(crate) fn is_blank(self) -> bool {
        self.score == 0
    }

    #[cold]
    pub(crate) fn after(self, run: Habit) -> History {
        match run {
            Habit::Brief => History { score: self.score.saturating_sub(1), ..self },
            _ => History { last_long_run: run, score: (self.score + 2).min(4) },
        }
    }

    fn habit(self) -> Habit {
        if self.score > 2 { self.last_long_run } else { Habit::Brief }
    }
}

#[derive(Default)]
pub(crate) struct Congestion {
    /// Changes only under the lock.
    is_on: AtomicBool,
    state: CachePadded<Lock<State>>,
}

#[derive(Default)]
struct State {
    /// Two lines for those that are new, and one for each habit. The lines take turns, so that a crowd of one kind does
    /// not hold up the others.
    backlogs: [VecDeque<G>; 5],
    next_backlog: usize,
    /// How many Ps may be running a goroutine from the backlog, and how many are.
    limit: usize,
    admitted: usize,
    /// How many of those runs in a row have been quick.
    quick_streak: usize,
    /// The places whose new goroutines have lost their P, and how.
    sites: Vec<(&'static Location<'static>, Habit)>,
}

/// What a P remembers of its last pick in a congestion.
#[derive(Default)]
pub(crate) struct LastPick {
    /// When it took a goroutine from the backlog.
    admitted_at: Option<Moment>,
    /// Where that goroutine was spawned, if it was new.
    site: Option<&'static Location<'static>>,
}

impl LastPick {
    pub(crate) fn is_from_backlog(&self) -> bool {
        self.admitted_at.is_some()
    }
}

impl State {
    fn len(&self) -> usize {
        self.backlogs.iter().map(VecDeque::len).sum()
    }

    fn habit_of(&self, g: &G) -> Habit {
        let known = self.sites.iter().find(|(site, _)| g.status() == Status::New && ptr::eq(*site, g.identity().site));
        known.map_or(g.history.get().habit(), |&(_, habit)| habit)
    }
}

impl Congestion {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub(crate) fn backlog(&self) -> usize {
        if self.is_on() { self.state.lock().len() } else { 0 }
    }

    /// Whether a P that looked now would get a goroutine from the backlog.
    pub(crate) fn can_admit(&self) -> bool {
        self.is_on().then(|| self.state.lock()).is_some_and(|state| state.len() > 0 && state.admitted < state.limit)
    }

    pub(crate) fn quick_streak(&self) -> usize {
        self.state.lock().quick_streak
    }

    pub(crate) fn begin(&self, limit: usize) {
        let mut state = self.state.lock();
        *state = State { limit, ..State::default() };
        self.is_on.store(true, Relaxed);
    }

    /// The caller owes a `wake_p`.
    pub(crate) fn set_limit(&self, limit: usize) {
        self.state.lock().limit = limit;
    }

    /// Call for a P that has been retaken, with what its goroutine was doing.
    pub(crate) fn learn(&self, p: &P, habit: Habit) {
        if let Some(site) = p.last_pick.site.filter(|_| habit != Habit::Brief) {
            let mut state = self.state.lock();
            state.sites.retain(|(known, _)| !ptr::eq(*known, site));
            state.sites.push((site, habit));
        }
    }

    /// Call when the goroutine that `p` picked last has stopped, or has lost it.
    pub(super) fn end_run(&self, p: &mut P) {
        if let Some(start) = mem::take(&mut p.last_pick).admitted_at {
            let is_quick = Moment::now() < start + QUICK_RUN;
            let mut state = self.state.lock();
            // It may have been admitted in an earlier congestion.
            state.admitted = state.admitted.saturating_sub(1);
            state.quick_streak = if is_quick { state.quick_streak + 1 } else { 0 };
        }
    }
}

impl Sched {
    /// Ends the congestion, and returns the backlog to the global queue.
    pub(crate) fn end_congestion(&self) {
        let mut state = self.congestion.state.lock();
        for g in mem::take(&mut state.backlogs).into_iter().flatten() {
            self.put_in_global(&mut self.trace(), g, Some(Queue::Backlog), Why::Congestion);
        }
        self.congestion.is_on.store(false, Relaxed);
        drop(state);
        self.wake_p();
    }

    /// Returns `g` if it may run at once, and puts it in the backlog if not.
    fn keep_if_prompt(&self, g: G) -> Option<G> {
        let is_new = g.status() == Status::New;
        if g.is_prompt.get() && g.history.get().habit() == Habit::Brief && !is_new {
            return Some(g);
        }
        let mut state = self.congestion.state.lock();
        let habit = state.habit_of(&g);
        if g.is_prompt.get() && habit == Habit::Brief || !self.congestion.is_on() {
            return Some(g);
        }
        self.trace().enqueue(|| g.identity(), None, Queue::Backlog, Why::Congestion);
        let line = if is_new { usize::from(habit == Habit::Blocks) } else { 2 + habit as usize };
        state.backlogs[line].push_back(g);
        None
    }

    /// Takes a goroutine from the backlog, unless too many Ps are running one.
    fn admit(&self, p: &mut P) -> Option<G> {
        let mut state = self.congestion.state.lock();
        let (first, lines) = (state.next_backlog, state.backlogs.len());
        let from = (first..lines).chain(0..first).find(|&from| !state.backlogs[from].is_empty());
        let from = from.filter(|_| state.admitted < state.limit)?;
        let g = state.backlogs[from].pop_front()?;
        (state.next_backlog, state.admitted) = (from + 1, state.admitted + 1);
        self.record(|| Event::Pick { g: g.id(), p: p.id, from: Queue::Backlog, source: Source::Backlog });
        let has_room_for_more = state.len() > 0 && state.admitted < state.limit;
        drop(state);
        p.last_pick.admitted_at = Some(Moment::now());
        self.ps[p.id].slices.add(1);
        // This M may not be back for long, so another must take the next one, or watch the timers and the network.
        if has_room_for_more {
            self.wake_p();
        } else {
            self.wake_net_poller(self.next_timer());
        }
        Some(g)
    }
}

impl Worker<'_> {
    /// `search`, in a congestion.
    #[cold]
    #[inline(never)]
    pub(super) fn search_congested(&mut self, p: &mut P) -> Option<G> {
        let sched = self.sched;
        sched.congestion.end_run(p);
        // Picks are slow now, so each one looks at the timers and, if it is time to, at the network.
        (p.until_timers, p.until_poll) = (0, 0);
        let backlog_comes_first = (Moment::now().0 / 1_000_000).is_multiple_of(BACKLOG_SHARE);
        let g = backlog_comes_first.then(|| sched.admit(p)).flatten();
        let g = g.or_else(|| std::iter::from_fn(|| self.search_in_order(p)).find_map(|g| sched.keep_if_prompt(g)));
        let g = g.or_else(|| sched.admit(p))?;
        p.last_pick.site = (g.status() == Status::New).then(|| g.identity().site);
        Some(g)
    }
}
