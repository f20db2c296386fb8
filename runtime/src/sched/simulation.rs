//! The scheduler under `sim::run`: one P, a thread for each goroutine, and no look at real time.
//!
//! Parking, waking, the queues and the timers are the usual ones. Three things are replaced:
//!
//! - `find_runnable` draws its goroutine from anywhere in the ring, by the seed.
//! - The seed, and not sysmon, decides which calls that may park give way.
//! - The clock stands still while anything can run, and then jumps to the next timer.
//!
//! Which M searches, and how often in vain, is up to the kernel. So a search that finds nothing takes no
//! number from the generator.

use super::g::Status;
use super::m::M;
use super::p::P;
use super::runq::CAPACITY;
use super::worker::Worker;
use super::{G, Sched, random};
use crate::clock::{Moment, VirtualClock};
use crate::trace::Event;
use crate::wait::WaitReason;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Once main has returned, the rest get this many turns each to end in, so that they leave no stack behind.
const LAST_TURNS: usize = 100;

pub(crate) struct Simulation {
    pub(crate) clock: VirtualClock,
    state: Mutex<State>,
    has_ended: Condvar,
}

struct State {
    random: fastrand::Rng,
    /// One call in this many gives way. Some bugs need a switch at every step, and others a long run with none.
    switch_odds: u32,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    Running,
    WindingDown { turns_left: usize },
    Over(Ending),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    MainReturned,
    Deadlock,
}

impl Simulation {
    pub(super) fn new(seed: u64) -> Simulation {
        let mut random = fastrand::Rng::with_seed(seed);
        let switch_odds = 1 << random.u32(0..4);
        let state = Mutex::new(State { random, switch_odds, phase: Phase::Starting });
        Simulation { clock: VirtualClock::new(), state, has_ended: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub(super) fn before_run(&self, m: &M) {
        // So that each call that may park asks `wants_switch`.
        m.ask_to_yield();
        // `select!` draws from the thread's own generator.
        random::reseed(self.state().random.u64(..));
    }

    pub(super) fn wants_switch(&self, sched: &Sched) -> bool {
        let has_rival = sched.has_runnable() || sched.next_timer().has_passed() || sched.poller.has_descriptors();
        let state = &mut *self.state();
        state.phase != Phase::Running || has_rival && state.random.u32(..state.switch_odds) == 0
    }

    /// For the main goroutine to call last.
    pub(crate) fn wind_down(&self, sched: &Sched) {
        self.state().phase = Phase::WindingDown { turns_left: LAST_TURNS * sched.stats().goroutines };
    }

    fn end(&self, ending: Ending) {
        self.state().phase = Phase::Over(ending);
        self.has_ended.notify_all();
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.state().phase, Phase::Over(_))
    }

    /// Blocks until no goroutine will run again.
    pub(crate) fn wait(&self) -> Ending {
        let mut state = self.state();
        loop {
            if let Phase::Over(ending) = state.phase {
                return ending;
            }
            state = self.has_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn take_turn(&self, among: usize) -> usize {
        let state = &mut *self.state();
        match &mut state.phase {
            Phase::WindingDown { turns_left } => *turns_left -= 1,
            phase => *phase = Phase::Running,
        }
        state.random.u32(..among as u32) as usize
    }
}

impl Worker<'_> {
    /// A simulation's `search`.
    #[cold]
    pub(super) fn draw(&mut self, simulation: &Simulation, p: &mut P) -> Option<G> {
        let (sched, phase) = (self.sched, simulation.state().phase);
        if matches!(phase, Phase::Over(_)) {
            return None;
        }
        loop {
            self.gather_runnable(p);
            match phase {
                Phase::WindingDown { turns_left } if turns_left == 0 || p.runq.len() == 0 => {
                    simulation.end(Ending::MainReturned);
                }
                _ if p.runq.len() > 0 => return sched.runq_draw(p, simulation.take_turn(p.runq.len())),
                Phase::Running if sched.next_timer() < Moment::FAR_FUTURE => {
                    sched.jump_to_next_timer(&simulation.clock);
                    continue;
                }
                Phase::Running if sched.config.detect_deadlock && sched.all_wait_for_each_other() => {
                    simulation.end(Ending::Deadlock);
                }
                _ => {}
            }
            return None;
        }
    }

    fn gather_runnable(&mut self, p: &mut P) {
        while self.sched.next_timer().has_passed() {
            self.run_timers(p, p.id);
        }
        // At least one, or a full ring would starve the rest.
        self.sched.refill_from_global(p, (CAPACITY as usize - p.runq.len()).max(1));
        if p.runq.len() == 0 && self.sched.poller.has_descriptors() {
            self.netpoll(p);
        }
    }
}

impl Sched {
    fn jump_to_next_timer(&self, clock: &VirtualClock) {
        let (now, next) = (clock.now(), self.next_timer().max(clock.now()));
        clock.set(next);
        self.set_coarse_clock(next);
        self.record(|| Event::ClockJump { by: next.0 - now.0 });
    }

    /// False if one waits for the kernel or for a stack, or is on its way to a queue.
    fn all_wait_for_each_other(&self) -> bool {
        let mut is_stuck = true;
        self.gs.for_each(|g| {
            let waits_for_kernel = match g.wait_reason() {
                WaitReason::Sleep => false,
                WaitReason::Future => self.poller.has_descriptors(),
                reason => reason.can_end_by_itself(),
            };
            is_stuck &= g.status() == Status::Dead || g.status() == Status::Waiting && !waits_for_kernel;
        });
        is_stuck
    }
}
