//! Where an M looks for its next goroutine, and how it waits when there is none.
//!
//! | # | Place                                                          | When                                  |
//! |---|----------------------------------------------------------------|---------------------------------------|
//! | 1 | The P's timers and the network, to refill the queue            | Every so many picks                   |
//! | 2 | The global queue                                               | Every 61st pick                       |
//! | 3 | `runnext`, then the ring                                       | Always                                |
//! | 4 | The P's timers                                                 | From here on, with an empty queue     |
//! | 5 | The global queue, for this P's share of it                     |                                       |
//! | 6 | The network, without blocking                                  | Unless an M is blocked in the poller  |
//! | 7 | Other Ps' rings; on the last pass their timers and `runnext`   | As a spinner                          |
//! | 8 | Every queue once more, after giving up the P                   | Unless another M is spinning          |
//!
//! After that, one M blocks in the poller until the next timer, and the others sleep.

use super::Sched;
use super::g::{self, G};
use super::idle::Rest;
use super::m::{M, Message};
use super::p::runq::CAPACITY;
use super::p::{HeldP, P};
use super::worker::Worker;
use crate::boot::Boots;
use crate::clock::{Moment, VirtualClock};
use crate::trace::{Event, MState, Source};
use std::mem;
use std::time::Duration;

/// One pick in this many goes to the global queue first, or a busy P would starve it.
pub(super) const GLOBAL_TICK: usize = 61;
/// Picks between a busy P's looks at its timers. Each look reads the clock.
const TIMER_TICK: usize = 16;
/// The least time between a busy P's polls.
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// Two goroutines that wake each other would keep `runnext` for ever, and nothing interrupts them.
const RUNNEXT_LIMIT: u32 = 16;

/// What takes the place of the search below, of sysmon and of real time, in a simulation.
pub(crate) trait Director: Send + Sync {
    fn clock(&self) -> &VirtualClock;
    fn boots(&self) -> &Boots;
    fn search(&self, worker: &mut Worker<'_>, p: &mut P) -> Option<G>;
    fn before_run(&self, m: &M);
    /// Whether a goroutine gives way at this call that may park.
    fn wants_switch(&self, sched: &Sched) -> bool;
    /// Ends the simulation, for want of a thread or a stack.
    fn starve(&self, cause: &str);
    /// Whether no goroutine will run again.
    fn is_over(&self) -> bool;
}

impl Worker<'_> {
    /// Returns a goroutine and a P to run it with, or `None` if this M is to end.
    #[inline]
    pub(crate) fn find_runnable(&mut self, mut held: Option<HeldP>) -> Option<(HeldP, G)> {
        loop {
            if let Some(mut p) = held {
                if !self.sched.world.is_stopping()
                    && let Some(g) = self.search(&mut p)
                {
                    self.stop_spinning();
                    return Some((p, g));
                }
                self.sched.release_p(p, mem::take(&mut self.spinning));
            }
            held = Some(self.wait_for_p()?);
        }
    }

    #[inline(always)]
    pub(super) fn search(&mut self, p: &mut P) -> Option<G> {
        if let Some(director) = &self.sched.director {
            director.search(self, p)
        } else if self.sched.congestion.is_on() {
            self.search_congested(p)
        } else {
            self.search_in_order(p)
        }
    }

    /// The places where work is sought, in Go's order.
    #[inline(always)]
    pub(super) fn search_in_order(&mut self, p: &mut P) -> Option<G> {
        self.keep_up(p);
        let fresh = match self.global_tick(p) {
            Some(g) => g,
            None => match self.runnext(p) {
                Some(g) => return Some(g),
                None => self.sched.runq_get(p, Source::Local).or_else(|| self.search_elsewhere(p))?,
            },
        };
        p.runnext_streak = 0;
        self.sched.ps[p.id].slices.add(1);
        g::warm_up(&p.runq);
        Some(fresh)
    }

    #[inline(never)]
    fn search_elsewhere(&mut self, p: &mut P) -> Option<G> {
        self.own_timers(p)
            .or_else(|| self.global_batch(p))
            .or_else(|| self.poll_network(p))
            .or_else(|| self.steal_work(p))
    }

    /// Serves the timers and the network now and then, for a P whose queue never empties.
    #[inline]
    fn keep_up(&mut self, p: &mut P) {
        if count_down(&mut p.until_timers) {
            p.until_timers = TIMER_TICK.max(self.run_timers(p, p.id));
        }
        if count_down(&mut p.until_poll) {
            if self.should_poll_while_busy() && (p.last_poll + POLL_INTERVAL).has_passed() {
                self.netpoll(p);
            }
            p.until_poll = p.until_poll.max(GLOBAL_TICK);
        }
    }

    /// After a goroutine that was asked to yield: its heir loses `runnext`, and what came due goes first.
    #[cold]
    pub(super) fn end_slice(&mut self, p: &mut P) {
        self.sched.demote_runnext(p);
        p.runnext_streak = 0;
        self.sched.ps[p.id].slices.add(1);
        self.run_timers(p, p.id);
        if self.should_poll_while_busy() {
            self.netpoll(p);
        }
        if self.sched.ps[p.id].runq.len() > 0 {
            self.sched.wake_p();
        }
    }

    #[inline]
    fn global_tick(&mut self, p: &mut P) -> Option<G> {
        if !count_down(&mut p.until_global) {
            return None;
        }
        p.until_global = GLOBAL_TICK;
        if self.sched.idle.is_short_of_ms() {
            self.help_out(p);
        }
        if self.sched.config.debug.no_global_tick { None } else { self.sched.global_get(p, Source::GlobalTick) }
    }

    /// The goroutine that was readied last. It inherits the time slice.
    #[inline]
    fn runnext(&mut self, p: &mut P) -> Option<G> {
        if p.runnext_streak == RUNNEXT_LIMIT {
            self.sched.demote_runnext(p);
            return None;
        }
        self.sched.runnext_get(p, Source::Runnext).inspect(|_| p.runnext_streak += 1)
    }

    pub(super) fn own_timers(&mut self, p: &mut P) -> Option<G> {
        self.timers_of(p, p.id)
    }

    /// Runs the due timers of the P numbered `owner`, for a `p` that has nothing queued.
    pub(super) fn timers_of(&mut self, p: &mut P, owner: usize) -> Option<G> {
        p.until_timers = TIMER_TICK.max(self.run_timers(p, owner));
        self.sched.runnext_get(p, Source::Timer).or_else(|| self.sched.runq_get(p, Source::Timer))
    }

    /// Takes this P's share of the global queue.
    pub(super) fn global_batch(&self, p: &mut P) -> Option<G> {
        let global = &self.sched.global;
        if global.is_empty() {
            return None;
        }
        let first = self.sched.global_get(p, Source::Global)?;
        let share = (global.len() / self.sched.ps.len()).min(CAPACITY as usize / 2 - 1);
        if share > 0 {
            self.sched.refill_from_global(p, share);
            // They were in no queue for a moment, so a spinner may have missed them.
            self.sched.wake_p();
        }
        Some(first)
    }

    /// There is no need while an M is blocked in the poller: it gets the events as they come.
    fn should_poll(&self) -> bool {
        self.sched.poller.has_descriptors() && !self.sched.idle.has_poller()
    }

    /// Go polls only with an empty queue, and leaves the rest to sysmon.
    fn should_poll_while_busy(&self) -> bool {
        self.should_poll() && !self.sched.config.debug.no_busy_poll
    }

    pub(super) fn poll_network(&mut self, p: &mut P) -> Option<G> {
        if self.should_poll() {
            self.netpoll(p);
        }
        self.sched.runq_get(p, Source::Netpoll)
    }

    pub(crate) fn netpoll(&mut self, p: &mut P) {
        self.sched.poller.netpoll(p.selector.as_deref(), &mut self.events, &mut self.ready);
        self.sched.record(|| Event::Netpoll { has_blocked: false, ready: self.ready.len() });
        self.accept_polled(p);
    }

    fn accept_polled(&mut self, p: &mut P) {
        self.sched.ps[p.id].counters.polls.add(1);
        self.sched.inject_glist(Some(p), &mut self.ready);
        p.last_poll = Moment::now();
        // All that is queued now gets its turn before the next poll, or the queues would only grow.
        p.until_poll = p.runq.len() + self.sched.global.len() + 2;
    }

    #[inline]
    pub(super) fn stop_spinning(&mut self) {
        if mem::take(&mut self.spinning) {
            self.sched.record(|| Event::MState(MState::Working));
            self.sched.start_m(self.sched.idle.stop_spinning(|| self.sched.has_work_for_spinner()));
        }
    }

    /// Waits with no P until there may be work. Returns a P, with this M as a spinner.
    #[inline(never)]
    fn wait_for_p(&mut self) -> Option<HeldP> {
        let sched = self.sched;
        let p = loop {
            if let Some(p) = sched.idle.recheck(|| sched.has_work_for_spinner()) {
                break self.spin_with(p);
            }
            let next_timer = sched.next_timer();
            match sched.idle.rest(self.m.clone(), next_timer) {
                Rest::Spin(p) => break self.spin_with(p),
                Rest::Poll => match self.block_in_poller(next_timer) {
                    Some(p) => break p,
                    None => continue,
                },
                Rest::Sleep { interrupt_poller } => {
                    if interrupt_poller {
                        sched.poller.interrupt();
                    }
                    sched.record(|| Event::MState(MState::Sleeping));
                    let message = self.m.sleep();
                    self.is_spent = matches!(message, Message::Leave);
                    let Message::Spin(p) = message else { return None };
                    break self.spin_with(p);
                }
                Rest::Exit => return None,
            }
        };
        sched.wake_sysmon();
        Some(p)
    }

    /// Takes up an idle P, for which this M has been counted as a spinner.
    pub(crate) fn spin_with(&mut self, p: HeldP) -> HeldP {
        self.spinning = true;
        self.sched.record(|| Event::AcquireP { p: p.id });
        self.sched.record(|| Event::MState(MState::Spinning));
        p
    }

    fn block_in_poller(&mut self, until: Moment) -> Option<HeldP> {
        let sched = self.sched;
        sched.record(|| Event::MState(MState::Polling));
        sched.poller.netpoll_until(until, &mut self.events, &mut self.ready);
        sched.record(|| Event::Netpoll { has_blocked: true, ready: self.ready.len() });
        let has_work = !self.ready.is_empty() || sched.next_timer().has_passed();
        let mut p = sched.idle.leave_poller(has_work).map(|p| self.spin_with(p));
        match &mut p {
            Some(p) => self.accept_polled(p),
            None => sched.inject_glist(None, &mut self.ready),
        }
        p
    }
}

/// Counts one pick, and says whether the count has run out.
#[inline]
fn count_down(picks: &mut usize) -> bool {
    *picks = picks.saturating_sub(1);
    *picks == 0
}
