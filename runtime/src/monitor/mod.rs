//! sysmon: the thread with no P that looks after the others.
//!
//! While any P is busy it looks around every millisecond: more often just after a retake, and less
//! often when all has been well for a while. It
//!
//! 1. retakes Ps from goroutines that block or will not yield,
//! 2. polls the network if no M has for 10 ms,
//! 3. wakes an M for overdue timers (as in Go, it runs none itself),
//! 4. gives the pages of unneeded stacks back, and
//! 5. starts every M. So no M inherits a locked thread's state, nobody waits for a new thread while
//!    holding a P, and a thread that fails to start has had no work entrusted to it.
//!
//! While all Ps are idle it looks for a deadlock and sleeps, and the M that takes one wakes it.
#![allow(unsafe_code)]

mod deadlock;
mod retake;
mod scavenge;
mod stuck;

use crate::clock::Moment;
use crate::observe::{SchedTrace, census};
use crate::sched::m::M;
use crate::sched::{Sched, worker};
use crate::shutdown::{self, SysmonThread};
use crate::sys::{self, Events, OnQuit, SignalStack};
use crate::trace::Event;
use deadlock::DeadlockWatch;
use retake::{TIMER_SLACK, Verdict, Watch};
use scavenge::Scavenger;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};
use stuck::ThreadWatch;

const SHORTEST_PERIOD: Duration = Duration::from_micros(20);
const LONGEST_PERIOD: Duration = Duration::from_millis(1);
/// How many looks after a retake come at the shortest period. It then doubles.
const ALERT_LOOKS: u32 = 10;
/// The period once nothing has needed sysmon for a while, unless a timer is due sooner. Each look costs
/// a busy processor some 15 microseconds.
const CALM_PERIOD: Duration = Duration::from_millis(5);
const CALM_AFTER_LOOKS: u32 = 100;
const POLL_BACKSTOP: Duration = Duration::from_millis(10);
/// How often to try again for a thread or a stack. The system does not say when it has one to spare.
const RETRY_PERIOD: Duration = Duration::from_millis(10);
/// For the scheduler and thread-local destructors. An M has a goroutine's worth more, for `with_os_thread`.
const THREAD_STACK_SIZE: usize = 1 << 20;

/// What sysmon calls when it has something to report. The layer above knows how to write a dump.
pub(crate) struct Reports {
    pub(crate) sigquit: fn(&Arc<Sched>),
    /// Ends the process.
    pub(crate) deadlock: fn(),
    /// No goroutine can run for want of a thread, for the reason given.
    pub(crate) stuck: fn(&Sched, &str),
}

struct Sysmon {
    sched: Arc<Sched>,
    reports: Reports,
    /// Every M, in the order of their ids.
    ms: Vec<(Arc<M>, JoinHandle<()>)>,
    watches: Vec<Watch>,
    looks_since_retake: u32,
    looked_again: bool,
    calm_looks: u32,
    /// The sum of the Ps' runs at the last look, and of their polls when that last changed.
    runs: u64,
    polls: (u64, Moment),
    next_retry: Moment,
    scavenger: Scavenger,
    deadlock: DeadlockWatch,
    shortage: ThreadWatch,
    sched_trace: SchedTrace,
    has_had_sigquit: Arc<AtomicBool>,
    events: Events,
}

/// The C library takes a thread's thread-locals out of its stack, however large they are.
fn thread_builder(name: String, more_stack: usize) -> thread::Builder {
    thread::Builder::new().name(name).stack_size(THREAD_STACK_SIZE + more_stack + sys::thread_local_bytes())
}

/// Starts sysmon. Returns once the first M exists, since without one no goroutine could ever run.
pub(crate) fn start(shared: &Arc<Sched>, reports: Reports) -> io::Result<SysmonThread> {
    let sched = shared.clone();
    let (report_start, started) = mpsc::channel();
    let (report_stop, stopped) = mpsc::channel();
    let thread = thread_builder("gopark-sysmon".into(), THREAD_STACK_SIZE).spawn(move || {
        sched.sysmon.thread.get_or_init(thread::current);
        sched.tracer.iter().for_each(|tracer| tracer.meet_sysmon(Arc::as_ptr(&sched).addr()));
        let mut sysmon = Sysmon::new(sched, reports);
        match sysmon.listen_for_quit().and_then(|on_quit| sysmon.new_m().map(|()| on_quit)) {
            Ok(on_quit) => {
                let _ = report_start.send(Ok(()));
                if sysmon.sched.director.is_some() {
                    sysmon.serve_simulation()
                } else {
                    sysmon.run()
                }
                drop(on_quit);
                shutdown::carry_out(&sysmon.sched, sysmon.ms, report_stop);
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
            ms: Vec::new(),
            looks_since_retake: u32::MAX,
            looked_again: false,
            calm_looks: 0,
            runs: 0,
            polls: (0, Moment::now()),
            next_retry: Moment::default(),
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
            (self.reports.sigquit)(&self.sched);
        }
        self.sched_trace.step(&self.sched, now)
    }

    /// All else that sysmon does depends on real time, and would make one run differ from the next.
    fn serve_simulation(&mut self) {
        while !self.sched.world.is_stopping() {
            let now = Moment::now();
            self.report(now).min(self.supply(now)).remaining().map_or_else(thread::park, thread::park_timeout);
        }
    }

    fn run(&mut self) {
        let mut next_look = Moment::default();
        while !self.sched.world.is_stopping() {
            let now = Moment::now();
            self.sched.set_coarse_clock(now);
            let next_report = self.report(now);
            if now >= next_look {
                let verdict = self.retake_ps(now);
                self.poll_if_nobody_has(now);
                if self.sched.next_timer() + TIMER_SLACK < now {
                    self.sched.wake_p();
                }
                next_look = now + self.period_after(verdict, now);
            }
            let runs = self.sched.runs();
            let next_chore = self.supply(now).min(self.scavenger.step(&self.sched, runs, now)).min(next_report);
            let next_chore = next_chore.min(self.shortage.step(&self.sched, &self.reports, runs, now));
            if mem::replace(&mut self.runs, runs) == runs && self.sleep_while_idle(next_chore, now) {
                next_look = Moment::after(LONGEST_PERIOD);
            } else {
                thread::park_timeout(next_look.min(next_chore).since(Moment::now()));
            }
        }
    }

    fn retake_ps(&mut self, now: Moment) -> Verdict {
        let mut verdict = Verdict::Fine;
        for (id, (p, watch)) in self.sched.ps.iter().zip(&mut self.watches).enumerate() {
            if let Some(borrower) = p.loan.borrower() {
                verdict = verdict.max(retake::retake(&self.sched, id, &self.ms[borrower.get() - 1].0, watch, now));
            }
        }
        verdict
    }

    fn period_after(&mut self, verdict: Verdict, now: Moment) -> Duration {
        self.looks_since_retake =
            if verdict == Verdict::Retaken { 0 } else { self.looks_since_retake.saturating_add(1) };
        // Never twice in a row, or a stream of short system calls would keep sysmon spinning.
        self.looked_again = verdict == Verdict::LookAgain && !self.looked_again;
        self.calm_looks = if verdict == Verdict::Fine { self.calm_looks.saturating_add(1) } else { 0 };
        if self.calm_looks > CALM_AFTER_LOOKS {
            return (self.sched.next_timer() + 2 * TIMER_SLACK).since(now).clamp(LONGEST_PERIOD, CALM_PERIOD);
        }
        let doublings = if self.looked_again { 0 } else { self.looks_since_retake.saturating_sub(ALERT_LOOKS) };
        LONGEST_PERIOD.min(SHORTEST_PERIOD * (1 << doublings.min(16)))
    }

    /// The backstop for when every P is too busy to poll.
    fn poll_if_nobody_has(&mut self, now: Moment) {
        let sched = &self.sched;
        let polls = sched.ps.iter().map(|p| p.counters.polls.get()).sum();
        if polls != self.polls.0 || sched.idle.has_poller() || sched.config.debug.no_sysmon_poll {
            self.polls = (polls, now);
        } else if now.since(self.polls.1) >= POLL_BACKSTOP && sched.poller.has_descriptors() {
            self.polls.1 = now;
            let mut ready = Vec::new();
            sched.poller.netpoll(&mut self.events, &mut ready);
            sched.record(|| Event::Netpoll { has_blocked: false, ready: ready.len() });
            sched.sysmon.counters.polled_goroutines.add(ready.len() as u64);
            sched.inject_glist(None, &mut ready);
        }
    }

    /// Gets the thread or the stack that is wanted. Returns when to try again.
    fn supply(&mut self, now: Moment) -> Moment {
        let sched = &self.sched;
        let needs_thread =
            sched.threads.starting.load(SeqCst) == 0 && sched.idle.wants_thread() && sched.is_below_thread_cap();
        let needs_stack = sched.has_stackless();
        sched.report_stackless();
        self.shortage.refusal = needs_thread.then(|| self.new_m()).and_then(Result::err);
        let has_failed = self.shortage.refusal.is_some();
        if !(needs_thread || needs_stack) {
            return Moment::NEVER;
        }
        if now >= self.next_retry {
            self.next_retry = now + RETRY_PERIOD;
            self.sched.retry_stackless();
        }
        if has_failed || needs_stack { self.next_retry } else { Moment::NEVER }
    }

    fn new_m(&mut self) -> io::Result<()> {
        let (threads, signal_stack) = (&self.sched.threads, SignalStack::new()?);
        let vacant = threads.vacant.pop();
        let id = vacant.unwrap_or(NonZeroUsize::MIN.saturating_add(self.ms.len()));
        let m = Arc::new(M::new(id, self.sched.clone()));
        let on_thread = m.clone();
        threads.starting.fetch_add(1, SeqCst);
        threads.started.fetch_add(1, SeqCst);
        self.sched.record(|| Event::NewM { m: id.get() });
        let builder = thread_builder(format!("gopark-m{id}"), self.sched.config.stack_size);
        let thread = builder.spawn(move || worker::run_m(on_thread, signal_stack)).inspect_err(|_| {
            threads.starting.fetch_sub(1, SeqCst);
            threads.started.fetch_sub(1, SeqCst);
            vacant.into_iter().for_each(|id| threads.vacant.push(id));
        })?;
        match vacant {
            Some(id) => self.ms[id.get() - 1] = (m, thread),
            None => self.ms.push((m, thread)),
        }
        Ok(())
    }

    /// Sleeps up to `until` if all Ps are idle, and says whether it did.
    fn sleep_while_idle(&mut self, until: Moment, now: Moment) -> bool {
        let (sched, bell) = (&self.sched, &self.sched.sysmon);
        bell.is_asleep.store(true, Relaxed);
        fence(SeqCst);
        // A run since the count was read would otherwise go unnoticed by the chores.
        let is_idle = sched.idle.all_ps_are_idle(sched.ps.len()) && sched.runs() == self.runs;
        // At the cap on threads nobody else polls, and every M may be waiting for a file that a call in the io_uring has.
        let is_idle =
            is_idle && !(sched.idle.is_short_of_ms() && sched.poller.uring().is_some_and(|uring| uring.is_busy()));
        if is_idle {
            let until = until.min(self.deadlock.step(sched, &self.reports, self.runs, now));
            sched.record(|| Event::Sysmon { is_asleep: true });
            until.remaining().map_or_else(thread::park, thread::park_timeout);
            sched.record(|| Event::Sysmon { is_asleep: false });
        }
        bell.is_asleep.store(false, Relaxed);
        is_idle
    }
}
