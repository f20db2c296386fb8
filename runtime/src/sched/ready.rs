//! Making goroutines runnable, and finding them an M.

use super::g::Status;
use super::idle::Wake;
use super::m::{CurrentM, M, Message};
use super::p::{HeldP, P};
use super::{FirstHook, G, Sched, Spawn, Task};
use crate::defer::Deferred;
use crate::trace::{Event, Fault, Why};
use crate::wait::Waiter;
use std::panic::Location;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Makes a parked goroutine runnable: next on the caller's P if it has one, and globally if not.
pub(crate) fn goready(g: G) {
    g.set_status(Status::Runnable);
    let own_m = CurrentM::get().filter(|m| ptr::eq(&*m.sched, g.sched()));
    if let Some(m) = own_m
        && let Some(mut p) = m.take_back_p()
    {
        g.is_prompt.set(m.sched.congestion.is_on());
        m.sched.runq_put_next(&mut p, g, Why::Woken);
        m.lend(p);
        m.sched.wake_p();
    } else {
        // Once queued, `g` may end and its runtime be dropped. An M keeps its own runtime alive.
        let sched = match &own_m {
            Some(m) => &m.sched,
            None => &g.share_sched(),
        };
        g.is_prompt.set(true);
        sched.global_put(g, Why::Woken);
        sched.wake_p();
    }
}

impl Sched {
    /// Returns the waiter as a runnable goroutine if it is one of ours, and wakes it if not.
    #[inline]
    pub(super) fn keep_or_wake(&self, waiter: Waiter) -> Option<G> {
        match waiter {
            Waiter::Goroutine(g) if ptr::eq(g.sched(), self) => {
                g.set_status(Status::Runnable);
                g.is_prompt.set(true);
                Some(g)
            }
            Waiter::Future(waker) => {
                // Its `wake` is user code, so it gets a goroutine.
                // If the runtime is dropped first, the guard still wakes it.
                let wakes = Deferred(Some(|| waker.wake()));
                let (task, site) = (Task::new(|| drop(wakes)), Location::caller());
                self.spawn(Spawn { task, site, options: None, hook: FirstHook::NONE });
                None
            }
            stranger => {
                stranger.wake();
                None
            }
        }
    }

    /// Queues what the poller readied. With no P it all goes to the global queue. With one, the first
    /// stays here, one for each idle P goes to the global queue, and the rest stay here too.
    pub(crate) fn inject_glist(&self, p: Option<&mut P>, ready: &mut Vec<Waiter>) {
        let mut gs = ready.drain(..).filter_map(|waiter| self.keep_or_wake(waiter));
        let Some(p) = p else {
            let count = gs.map(|g| self.global_put(g, Why::Netpoll)).count();
            return self.wake_ps(count);
        };
        match gs.next() {
            // In a congestion the ring may be full of goroutines that have yet to show their habits.
            Some(first) if self.congestion.is_on() => self.runq_put_next(p, first, Why::Netpoll),
            Some(first) => self.runq_put(p, first, Why::Netpoll),
            None => {}
        }
        let shared = gs.by_ref().take(self.idle.idle_ps()).map(|g| self.global_put(g, Why::Netpoll)).count();
        gs.for_each(|g| self.runq_put(p, g, Why::Netpoll));
        self.wake_ps(shared.max(usize::from(self.ps[p.id].runq.len() > 1)));
    }

    /// Wakes an M for each of `count` goroutines that have been queued, while there are idle Ps and sleeping Ms.
    /// One spinner would wake the next, but each would wait for the one before to get a processor.
    fn wake_ps(&self, count: usize) {
        if count > 0 {
            self.wake_p();
        }
        for _ in 1..count {
            match self.idle.wake_another(count) {
                Wake::Nobody => break,
                wake => self.start_m(wake),
            }
        }
    }

    /// Starts a spinner if a P is idle and there is none. Call it after queueing work.
    #[inline]
    pub(crate) fn wake_p(&self) {
        match self.idle.wake() {
            Wake::Nobody => {}
            wake => self.start_m(wake),
        }
    }

    pub(crate) fn start_m(&self, wake: Wake<HeldP, Arc<M>>) {
        if !matches!(wake, Wake::Nobody) {
            crate::shim::count_wake_up();
        }
        match wake {
            Wake::Nobody => {}
            Wake::Sleeper(m, p) => {
                self.record(|| Event::WakeM { m: Some(m.id.get()) });
                m.send(Message::Spin(p));
            }
            Wake::Poller => {
                self.record(|| Event::WakeM { m: None });
                self.poller.interrupt();
            }
            Wake::NewThread => self.sysmon.wake(),
        }
    }

    /// Makes the caller's P idle.
    pub(crate) fn release_p(&self, p: HeldP, was_spinning: bool) {
        self.record(|| Event::ReleaseP { p: p.id });
        self.idle.release(p, was_spinning);
    }

    /// Passes on a P whose M cannot go on with it. Its queue, its timers or the poller may need an M,
    /// so one is always woken to look.
    pub(super) fn handoff_p(&self, mut p: HeldP) {
        self.congestion.end_run(&mut p);
        self.record(|| Event::Handoff { p: p.id, m: None });
        self.release_p(p, false);
        self.wake_p();
    }

    /// Ends the loan of the P numbered `id`, if it is still to `m`.
    pub(crate) fn take_p_from(&self, id: usize, m: &M, why: Fault) -> Option<HeldP> {
        // Or `m` could record what it does about the loss before the loss was recorded.
        let mut trace = self.trace();
        self.ps[id].loan.take_from(m.id).inspect(|_| trace.record(|| Event::Retake { p: id, m: m.id.get(), why }))
    }

    /// Passes on the P of a goroutine that runs on. It must get one again at its next call that may park.
    pub(crate) fn handoff_p_from(&self, m: &M, mut p: HeldP) {
        // The run has been a long one, so the next pick starts with the timers and the network.
        (p.until_timers, p.until_poll) = (0, 0);
        m.ask_to_yield();
        self.threads.without_p.fetch_add(1, SeqCst);
        self.handoff_p(p);
    }

    /// Whether any goroutine is waiting for a P.
    pub(crate) fn has_runnable(&self) -> bool {
        !self.global.is_empty() || self.ps.iter().any(|p| p.runq.len() > 0) || self.congestion.backlog() > 0
    }

    /// Whether any of those is within a spinner's reach, which all are unless stealing is off.
    pub(super) fn has_work_for_spinner(&self) -> bool {
        let in_a_ring = || self.ps.iter().enumerate().any(|(id, p)| p.runq.len() > 0 && self.may_rob(id));
        (!self.global.is_empty() || in_a_ring() || self.congestion.can_admit())
            && self.director.as_ref().is_none_or(|it| !it.is_over())
    }
}
