//! What an M does all its life: find a goroutine, run it, and do as it asks.

use super::congestion::Habit;
use super::g::Status;
use super::idle::Wake;
use super::m::carrier::{self, Carrier};
use super::m::{M, Message};
use super::p::{HeldP, P};
use super::park::Request;
use super::{G, Sched};
use crate::Kind;
use crate::sys::{self, Events, SignalStack};
use crate::trace::{Event, MState, Why};
use crate::wait::Waiter;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::{mem, thread};

/// The state of an M that only its own scheduler loop touches.
pub(crate) struct Worker<'a> {
    pub(crate) sched: &'a Sched,
    pub(super) m: &'a Arc<M>,
    pub(super) spinning: bool,
    pub(super) random: fastrand::Rng,
    pub(super) events: Events,
    /// What the poller or the timers have just woken.
    pub(super) ready: Vec<Waiter>,
    carrier: Option<Carrier>,
    /// Whether the goroutine that ran last is locked to this M.
    is_reserved: bool,
    /// Whether the thread is to end: that goroutine has ended without giving it back, or it is one too many.
    pub(super) is_spent: bool,
}

/// What is left to do after a goroutine has switched out.
enum Next {
    /// Find another goroutine.
    Schedule(Option<HeldP>),
    /// Run the same one again.
    Resume(HeldP, G),
    /// The runtime has been dropped.
    Stop,
}

/// The body of an M's thread.
pub(crate) fn run_m(m: Arc<M>, signal_stack: SignalStack) {
    if m.sched.director.is_some() {
        sys::prepare_to_vanish();
    }
    let must_keep_memory = serve(&m, signal_stack);
    drop(m);
    if must_keep_memory && !sys::vanish_on_return() {
        // The system cannot end a thread and keep its memory.
        crate::wait::count_dormant(1);
        loop {
            thread::park();
        }
    }
}

/// Returns whether a goroutine may still point into this thread's thread-locals.
fn serve(m: &Arc<M>, mut signal_stack: SignalStack) -> bool {
    let mut worker = Worker::new(m);
    let clock = m.sched.director.as_ref().map(|director| director.clock().adopt());
    signal_stack.serve(|| m.adopt_thread(|| worker.schedule()));
    drop(clock);
    // A carrier that is left belongs to an abandoned goroutine.
    std::mem::forget(worker.carrier.take());
    let shares_thread_locals = m.sched.config.kind == Kind::SharedThreadLocals;
    if worker.is_spent {
        m.sched.vacate(m);
        return shares_thread_locals;
    }
    m.sched.retire(shares_thread_locals || worker.is_reserved)
}

impl Worker<'_> {
    pub(crate) fn new(m: &Arc<M>) -> Worker<'_> {
        Worker {
            sched: &m.sched,
            m,
            spinning: false,
            random: fastrand::Rng::with_seed(m.id.get() as u64),
            events: Events::new(),
            ready: Vec::new(),
            carrier: None,
            is_reserved: false,
            is_spent: false,
        }
    }

    fn schedule(&mut self) {
        let mut next = Next::Schedule(self.first_p());
        loop {
            let found = match next {
                Next::Schedule(p) if self.is_spent => return p.into_iter().for_each(|p| self.sched.handoff_p(p)),
                Next::Schedule(p) => self.find_runnable(p),
                Next::Resume(p, g) => Some((p, g)),
                Next::Stop => None,
            };
            let Some((p, g)) = found else { return };
            next = match g.locked_m.take() {
                Some(owner) => {
                    self.start_locked_m(&owner, p, g);
                    Next::Schedule(None)
                }
                None => self.execute(p, g),
            };
        }
    }

    fn start_locked_m(&self, owner: &M, p: HeldP, g: G) {
        self.sched.record(|| Event::Handoff { p: p.id, m: Some(owner.id.get()) });
        self.sched.record(|| Event::ReleaseP { p: p.id });
        owner.send(Message::RunLocked(p, g));
    }

    /// For sysmon, when parked goroutines keep all the Ms that can be had. It finds those of them that are runnable,
    /// and passes each a P. Any other goroutine waits as if for a stack.
    #[cold]
    pub(crate) fn resume_locked(&mut self) {
        let sched = self.sched;
        'ps: while let Some(mut p) = sched.idle.take_p() {
            sched.record(|| Event::AcquireP { p: p.id });
            while let Some(g) = self.search(&mut p) {
                self.stop_spinning();
                let Some(owner) = g.locked_m.take() else {
                    sched.set_aside(g);
                    continue;
                };
                self.start_locked_m(&owner, p, g);
                continue 'ps;
            }
            sched.release_p(p, mem::take(&mut self.spinning));
            break;
        }
        // A thread is still wanted. Asking sysmon for it would only wake the caller.
        match sched.idle.wake() {
            Wake::NewThread => {}
            wake => sched.start_m(wake),
        }
    }

    /// A thread is started because a spinner is wanted.
    fn first_p(&mut self) -> Option<HeldP> {
        let p = self.sched.idle.recheck(|| true).map(|p| self.spin_with(p));
        self.sched.threads.starting.fetch_sub(1, SeqCst);
        self.sched.sysmon.wake();
        p
    }

    #[inline]
    fn execute(&mut self, mut p: HeldP, mut g: G) -> Next {
        if g.status() == Status::New {
            match self.sched.give_stack(&mut p, g) {
                Some(started) => g = started,
                None => return Next::Schedule(Some(p)),
            }
        }
        self.sched.inspection.undisturbed(&*g, || g.set_status(Status::Running));
        self.sched.ps[p.id].runs.add(1);
        let run = (p.id, self.sched.ps[p.id].runs.get());
        self.m.must_yield.store(false, Relaxed);
        if let Some(director) = &self.sched.director {
            director.before_run(self.m);
        }
        self.sched.record(|| Event::Run { g: g.id(), p: p.id });
        self.m.lend(p);

        let (mut g, request) = if self.sched.config.debug.tls_check {
            carrier::resume(&mut self.carrier, self.m, self.is_reserved || g.owns_thread(), g)
        } else {
            let request = g.resume(self.m);
            (g, request)
        };
        let habit = if self.m.must_yield.load(Relaxed) { self.m.habit_in(run) } else { Habit::Brief };
        if habit != Habit::Brief || !g.history.get().is_blank() {
            g.history.set(g.history.get().after(habit));
        }
        self.is_reserved = request.is_some() && (g.is_locked() || g.is_pinned() || self.carrier.is_some());
        self.is_spent = request.is_none() && g.has_kept_thread();
        self.sched.record(|| match request {
            None => Event::Exit { g: g.id() },
            Some(Request::Yield) => Event::Yield { g: g.id(), was_asked: false },
            Some(Request::GiveWay) => Event::Yield { g: g.id(), was_asked: true },
            Some(Request::Park(_)) => Event::Park { g: g.id(), reason: g.wait_reason().text() },
        });

        match self.m.take_back_p() {
            Some(p) => self.serve(p, g, request),
            None => self.serve_without_p(g, request, habit),
        }
    }

    #[cold]
    fn serve_without_p(&mut self, mut g: G, request: Option<Request>, habit: Habit) -> Next {
        let without_p = &self.sched.threads.without_p;
        self.m.returns.add(1);
        if self.sched.threads.have_short_slices.load(Relaxed) && habit == Habit::Computes {
            self.m.set_short_slice(true);
        }
        if let Some(p) = self.sched.idle.take_p() {
            self.sched.record(|| Event::AcquireP { p: p.id });
            without_p.fetch_sub(1, SeqCst);
            self.sched.wake_sysmon();
            return self.serve(p, g, request);
        }
        let world = self.sched.world.enter();
        if world.is_stopped() {
            match request {
                Some(_) => g.abandon_started(),
                None => {
                    let stack = self.sched.inspection.undisturbed(&*g, || g.end());
                    self.sched.stacks.give_back(stack.memory.size(), [stack]);
                }
            }
            return Next::Stop;
        }
        let keeps_thread = self.keep_thread_for(&g);
        let next = self.dispose(None, g, request);
        drop(world);
        without_p.fetch_sub(1, SeqCst);
        self.sched.wake_p();
        if keeps_thread { self.stop_locked_m(None) } else { next }
    }

    #[inline]
    fn serve(&mut self, p: HeldP, g: G, request: Option<Request>) -> Next {
        let keeps_thread = self.keep_thread_for(&g);
        match self.dispose(Some(p), g, request) {
            Next::Schedule(p) if keeps_thread => self.stop_locked_m(p),
            Next::Resume(p, g) if keeps_thread => {
                g.locked_m.take();
                Next::Resume(p, g)
            }
            next => next,
        }
    }

    /// Puts a goroutine that has switched out where it belongs.
    #[inline]
    fn dispose(&mut self, mut p: Option<HeldP>, g: G, request: Option<Request>) -> Next {
        let slice_is_over = self.m.must_yield.load(Relaxed);
        if slice_is_over && let Some(p) = &mut p {
            self.end_slice(p);
        }
        match request {
            None => self.sched.goexit(p.as_deref_mut(), g),
            Some(request @ (Request::Yield | Request::GiveWay)) => {
                // One that was asked may only have been waiting for a processor. If not, its history says so.
                g.is_prompt.set(g.is_prompt.get() && matches!(request, Request::GiveWay));
                self.requeue(p.as_deref_mut(), g, Why::Yield);
            }
            Some(Request::Park(commit)) => {
                g.parked_at.store(self.sched.coarse_clock.load(Relaxed), Relaxed);
                g.set_status(Status::Waiting);
                if let Err(g) = commit.run(g) {
                    self.sched.record(|| Event::ParkRefused { g: g.id() });
                    match p {
                        Some(p) if !slice_is_over => return Next::Resume(p, g),
                        _ => self.requeue(p.as_deref_mut(), g, Why::ParkRefused),
                    }
                }
            }
        }
        Next::Schedule(p)
    }

    /// Puts a goroutine behind the others that are waiting to run.
    #[inline]
    fn requeue(&mut self, p: Option<&mut P>, g: G, why: Why) {
        g.set_status(Status::Runnable);
        let global = &self.sched.global;
        let Some(p) = p else { return self.sched.global_put(g, why) };
        // Go always uses the global queue. The ring is cheaper, and as fair while it is the longer line.
        if global.is_empty() || global.len() < p.runq.len() {
            self.sched.runq_put(p, g, why);
        } else {
            self.sched.global_put(g, why);
            self.sched.wake_p();
        }
    }

    /// Reserves this M for `g`, which is about to stop, if it may not change threads.
    #[inline]
    fn keep_thread_for(&self, g: &G) -> bool {
        if self.is_reserved {
            g.locked_m.set(Some(self.m.clone()));
        }
        self.is_reserved
    }

    /// Sleeps until some M finds the locked goroutine runnable, and sends it here with a P.
    #[cold]
    fn stop_locked_m(&mut self, p: Option<HeldP>) -> Next {
        self.sched.threads.locked.fetch_add(1, SeqCst);
        if let Some(p) = p {
            self.sched.handoff_p(p);
        }
        if self.sched.idle.wants_thread() {
            // The cap may have been in the way until now.
            self.sched.sysmon.wake();
        }
        self.sched.record(|| Event::MState(MState::Locked));
        let message = self.m.sleep();
        self.sched.threads.locked.fetch_sub(1, SeqCst);
        let Message::RunLocked(p, g) = message else { return Next::Stop };
        self.sched.record(|| Event::AcquireP { p: p.id });
        self.sched.record(|| Event::MState(MState::Working));
        Next::Resume(p, g)
    }
}

impl Sched {
    /// Recycles a finished goroutine and its stack.
    #[inline]
    fn goexit(&self, mut p: Option<&mut P>, mut g: G) {
        self.count_finished(p.as_deref(), &g);
        let stack = self.inspection.undisturbed(&*g, || g.end());
        match &mut p {
            Some(p) => p.free_gs.give_back(g, &self.gs),
            None => self.gs.shared_cache.lock().give_back(g, &self.gs),
        }
        self.recycle_stack(p, stack);
    }
}
