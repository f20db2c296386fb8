//! sysmon: the thread with no P that looks after the others.
//!
//! While any P is busy it looks around every millisecond: more often just after a retake, and less
//! often when all has been well for a while. It
//!
//! 1. retakes Ps from goroutines that block or will not yield ([`retake`]), and notices when many do ([`congestion`]),
//! 2. polls the network if no M has for 10 ms,
//! 3. wakes an M for overdue timers (as in Go, it runs none itself),
//! 4. starts and ends Ms ([`supply`]), and
//! 5. gives the pages of unneeded stacks back ([`scavenge`]).
//!
//! While all Ps are idle it looks for a [`deadlock`] and sleeps, and the M that takes one wakes it. It never waits for
//! anything that user code can hold up: see [`reporter`].
#![allow(unsafe_code)]

mod computing;
mod congestion;
mod deadlock;
mod doubt;
mod reporter;
mod retake;
mod scavenge;
mod stuck;
mod supply;

pub(crate) use reporter::Report;

use crate::clock::Moment;
use crate::observe::{SchedTrace, census};
use crate::sched::m::M;
use crate::sched::{Goroutine, Sched};
use crate::shutdown::{self, SysmonThread};
use crate::sys::{self, Events, OnQuit, ThreadRoom};
use crate::trace::Event;
use computing::Computing;
use congestion::CongestionWatch;
use deadlock::DeadlockWatch;
use reporter::Reporter;
use retake::{TIMER_SLACK, Verdict, Watch};
use scavenge::Scavenger;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, mem, thread};
use stuck::ThreadWatch;
use supply::Supply;

const SHORTEST_PERIOD: Duration = Duration::from_micros(20);
const LONGEST_PERIOD: Duration = Duration::from_millis(1);
/// How many looks after a retake come at the shortest period. It then doubles.
const ALERT_LOOKS: u32 = 10;
/// The period once nothing has needed sysmon for a while, unless a timer is due sooner. Each look costs
/// a busy processor some 15 microseconds.
const CALM_PERIOD: Duration = Duration::from_millis(5);
const CALM_AFTER_LOOKS: u32 = 100;
const POLL_BACKSTOP: Duration = Duration::from_millis(10);
/// How long a simulation waits for a thread. Its own will not come free, but those of another test may.
const SIMULATION_PATIENCE: Duration = Duration::from_secs(1);
/// For the scheduler and thread-local destructors. An M has a goroutine's worth more, for `with_os_thread`.
const THREAD_STACK_SIZE: usize = 1 << 20;

/// How sysmon's findings are reported. The layer above knows how to write a dump.
pub(crate) struct Reports {
    pub(crate) sigquit: fn(&Sched),
    pub(crate) deadlock: fn(&Sched),
    /// No goroutine can run for want of a thread, for the reason given.
    pub(crate) stuck: fn(&Sched, &str),
    /// Called on sysmon, when a goroutine on this M has lost its P. What it returns is called elsewhere.
    pub(crate) retake: fn(&M, &Goroutine) -> Option<Report>,
}

struct Sysmon {
    sched: Arc<Sched>,
    reports: Reports,
    reporter: Reporter,
    supply: Supply,
    computing: Computing,
    congestion: CongestionWatch,
    watches: Vec<Watch>,
    looks_since_retake: u32,
    looked_again: bool,
    calm_looks: u32,
    /// The sum of the Ps' runs at the last look, and of their polls when that last changed.
    runs: u64,
    polls: (u64, Moment),
    scavenger: Scavenger,
    deadlock: DeadlockWatch,
    shortage: ThreadWatch,
    sched_trace: SchedTrace,
    has_had_sigquit: Arc<AtomicBool>,
    events: Events,
}

/// The C library takes a thread's thread-locals out of its stack, however large they are.
fn thread_builder(name: String, more_stack: usize) -> io::Result<(thread::Builder, ThreadRoom)> {
    let stack_size = THREAD_STACK_SIZE + more_stack + sys::thread_local_bytes();
    Ok((thread::Builder::new().name(name).stack_size(stack_size), ThreadRoom::reserve(stack_size)?))
}

/// Starts sysmon. Returns once the first M exists, since without one no goroutine could ever run.
pub(crate) fn start(shared: &Arc<Sched>, reports: Reports) -> io::Result<SysmonThread> {
    let sched = shared.clone();
    let (report_start, started) = mpsc::channel();
    let (report_stop, stopped) = mpsc::channel();
    let (builder, room) = thread_builder("gopark-sysmon".into(), THREAD_STACK_SIZE)?;
    let thread = builder.spawn(move || {
        let _room = room;
        sched.sysmon.attach();
        sched.tracer.iter().for_each(|tracer| tracer.meet_sysmon(Arc::as_ptr(&sched).addr()));
        let mut sysmon = Sysmon::new(sched, reports);
        match sysmon.listen_for_quit().and_then(|on_quit| sysmon.supply.new_m(&sysmon.sched).map(|()| on_quit)) {
            Ok(on_quit) => {
                let _ = report_start.send(Ok(()));
                if sysmon.sched.director.is_some() {
                    sysmon.serve_simulation()
                } else {
                    sysmon.run()
                }
                drop(on_quit);
                shutdown::collect_ps(&sysmon.sched, &sysmon.supply.ms);
                sysmon.reporter.finish();
                shutdown::carry_out(&sysmon.sched, sysmon.supply.ms, report_stop);
            }
            Err(error) => drop(report_start.send(Err(error))),
        }
    })?;
    started.recv().map_err(io::Error::other)??;
    census::enrol(shared);
    Ok(SysmonThread { thread, stopped })
}

impl Sysmon {
    fn new(sched: Arc<Sched>, reports: Reports) -> Sysmon {
        Sysmon {
            watches: vec![Watch::default(); sched.ps.len()],
            sched,
            reports,
            reporter: Reporter::default(),
            supply: Supply::default(),
            computing: Computing::default(),
            congestion: CongestionWatch::default(),
            looks_since_retake: u32::MAX,
            looked_again: false,
            calm_looks: 0,
            runs: 0,
            polls: (0, Moment::now()),
            scavenger: Scavenger::new(),
            deadlock: DeadlockWatch::new(),
            shortage: ThreadWatch::new(),
            sched_trace: SchedTrace::new(),
            has_had_sigquit: Arc::default(),
            events: Events::new(),
        }
    }

    fn listen_for_quit(&self) -> io::Result<Option<OnQuit>> {
        let (has_had_sigquit, sysmon) = (self.has_had_sigquit.clone(), thread::current());
        let ask = move || {
            has_had_sigquit.store(true, Relaxed);
            sysmon.unpark();
        };
        let listens = self.sched.config.dump_on_sigquit || self.sched.tracer.is_some();
        // SAFETY: unparking is an atomic swap and a wake-up call to the kernel, with no lock or allocation.
        listens.then(|| unsafe { OnQuit::new(ask) }).transpose()
    }

    /// Makes the reports that are asked for. Returns when the next is due.
    fn report(&mut self, now: Moment) -> Moment {
        std::iter::from_fn(|| self.sched.sysmon.errands.pop()).for_each(|errand| errand());
        if self.has_had_sigquit.swap(false, Relaxed) {
            let (sigquit, sched) = (self.reports.sigquit, self.sched.clone());
            self.reporter.send(Box::new(move || sigquit(&sched)));
        }
        self.sched_trace.step(&self.sched, now)
    }

    /// All else that sysmon does depends on real time, and would make one run differ from the next.
    fn serve_simulation(&mut self) {
        let mut give_up = Moment::NEVER;
        while !self.sched.world.is_stopping() {
            let now = Moment::now();
            let next_chore = self.report(now).min(self.supply.step(&self.sched, false, now));
            match (&self.supply.refusal, &self.sched.director) {
                (Some(cause), Some(director)) if now >= give_up => director.starve(&format!("no thread: {cause}")),
                (Some(_), _) => give_up = give_up.min(now + SIMULATION_PATIENCE),
                (None, _) => give_up = Moment::NEVER,
            }
            next_chore.remaining().map_or_else(thread::park, thread::park_timeout);
        }
    }

    fn run(&mut self) {
        let mut next_look = Moment::default();
        while !self.sched.world.is_stopping() {
            let now = Moment::now();
            self.sched.set_coarse_clock(now);
            let next_report = self.report(now);
            if now >= next_look {
                self.poll_if_nobody_has(now);
                let verdict = self.retake_ps(now);
                self.congestion.step(&self.sched, now);
                if self.sched.next_timer() + TIMER_SLACK < now {
                    self.sched.wake_p();
                }
                next_look = now + self.period_after(verdict, now);
            }
            let runs = self.sched.runs();
            let next_chore = self.do_chores(runs, now).min(next_report);
            if mem::replace(&mut self.runs, runs) == runs && self.sleep_while_idle(next_chore, now) {
                next_look = Moment::after(LONGEST_PERIOD);
            } else {
                thread::park_timeout(next_look.min(next_chore).since(Moment::now()));
            }
        }
    }

    /// Returns when there is more to do.
    fn do_chores(&mut self, runs: u64, now: Moment) -> Moment {
        let (sched, stuck) = (&self.sched, self.reports.stuck);
        shutdown::tell_owner_if_empty(sched);
        self.computing.adjust_slices(sched, self.supply.all());
        self.congestion.are_processors_taken = self.computing.are_at_least(sched.ps.len());
        let next = self.supply.step(sched, self.congestion.is_flood(sched), now);
        self.congestion.set_limit(sched, sched.is_below_thread_cap() && self.supply.refusal.is_none(), now);
        let next = next.min(self.supply.dismiss_surplus(sched, now)).min(self.scavenger.step(sched, runs, now));
        next.min(self.shortage.step(sched, self.supply.refusal.as_ref(), now, |cause| {
            let sched = sched.clone();
            self.reporter.send(Box::new(move || stuck(&sched, &cause)));
        }))
    }

    fn retake_ps(&mut self, now: Moment) -> Verdict {
        let mut verdict = Verdict::Fine;
        for (id, (p, watch)) in self.sched.ps.iter().zip(&mut self.watches).enumerate() {
            let Some(borrower) = p.loan.borrower() else { continue };
            let (sched, m) = (&self.sched, &self.supply.ms[borrower.get() - 1].0);
            let returns = m.returns.get();
            let outcome = retake::retake(sched, (id, m), watch, &mut self.congestion, now, |culprit, is_in_doubt| {
                match sched.config.report_retakes.then(|| (self.reports.retake)(m, culprit)).flatten() {
                    Some(report) if is_in_doubt => {
                        _ = self.reporter.send_to_thread(doubt::if_at_fault(m.clone(), returns, report));
                    }
                    Some(report) => _ = self.reporter.send(report),
                    None => {}
                }
            });
            verdict = verdict.max(outcome);
            if outcome == Verdict::RetakenFromComputer {
                self.computing.add(sched, m, returns);
            }
        }
        verdict
    }

    fn period_after(&mut self, verdict: Verdict, now: Moment) -> Duration {
        self.looks_since_retake =
            if verdict == Verdict::RetakenFromSleeper { 0 } else { self.looks_since_retake.saturating_add(1) };
        // Never twice in a row, or a stream of short system calls would keep sysmon spinning.
        self.looked_again = matches!(verdict, Verdict::LookAgain | Verdict::RetakenFromComputer) && !self.looked_again;
        self.calm_looks = if verdict == Verdict::Fine { self.calm_looks.saturating_add(1) } else { 0 };
        if self.congestion.is_flood(&self.sched) && self.sched.idle.has_poller() {
            // Timers and sockets are in good hands, and among so many threads sysmon has little time of its own.
            return CALM_PERIOD;
        } else if self.calm_looks > CALM_AFTER_LOOKS && !self.sched.congestion.is_on() {
            return (self.sched.next_timer() + 2 * TIMER_SLACK).since(now).clamp(LONGEST_PERIOD, CALM_PERIOD);
        }
        let doublings = if self.looked_again { 0 } else { self.looks_since_retake.saturating_sub(ALERT_LOOKS) };
        LONGEST_PERIOD.min(SHORTEST_PERIOD * (1 << doublings.min(16)))
    }

    /// The backstop for when every P is too busy to poll. In a congestion it polls at each look.
    fn poll_if_nobody_has(&mut self, now: Moment) {
        let sched = &self.sched;
        let polls = sched.ps.iter().map(|p| p.counters.polls.get()).sum();
        let backstop = if sched.congestion.is_on() { Duration::ZERO } else { POLL_BACKSTOP };
        if polls != self.polls.0 || sched.idle.has_poller() || sched.config.debug.no_sysmon_poll {
            self.polls = (polls, now);
        } else if now.since(self.polls.1) >= backstop && sched.poller.has_descriptors() {
            self.polls.1 = now;
            let mut ready = Vec::new();
            sched.poller.netpoll(sched.poller.selector().as_deref(), &mut self.events, &mut ready);
            sched.record(|| Event::Netpoll { has_blocked: false, ready: ready.len() });
            sched.sysmon.counters.polled_goroutines.add(ready.len() as u64);
            sched.inject_glist(None, &mut ready);
        }
    }

    /// Sleeps up to `until` if all Ps are idle, and says whether it did.
    fn sleep_while_idle(&mut self, until: Moment, now: Moment) -> bool {
        let sched = &self.sched;
        // At the cap on threads nobody else polls, and every M may be waiting for a file that the io_uring has.
        let must_poll = || sched.idle.is_short_of_ms() && sched.poller.uring().is_some_and(|uring| uring.is_busy());
        sched.sysmon.while_asleep(|| {
            // A run since the count was read would otherwise go unnoticed by the chores.
            let is_idle = sched.idle.all_ps_are_idle(sched.ps.len()) && sched.runs() == self.runs;
            let may_sleep = is_idle && !must_poll() && !sched.congestion.is_on();
            if may_sleep {
                shutdown::tell_owner_if_empty(sched);
                let until = until.min(self.deadlock.step(sched, self.runs, now, || {
                    let (deadlock, sched) = (self.reports.deadlock, sched.clone());
                    let is_users = sched.config.on_deadlock.is_some();
                    let report = Box::new(move || deadlock(&sched));
                    if is_users { self.reporter.send_to_thread(report).is_ok() } else { self.reporter.send(report) }
                }));
                sched.record(|| Event::Sysmon { is_asleep: true });
                until.remaining().map_or_else(thread::park, thread::park_timeout);
                sched.record(|| Event::Sysmon { is_asleep: false });
            }
            may_sleep
        })
    }
}
