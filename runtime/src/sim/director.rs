//! The scheduler under `sim::run`: one P, a thread for each goroutine, and no look at real time.
//!
//! Parking, waking, the queues and the timers are the usual ones. Three things are replaced:
//!
//! - `find_runnable` draws its goroutine from anywhere in the ring, by the seed.
//! - The seed, and not sysmon, decides which calls that may park give way.
//! - The clock stands still while anything can run, and then jumps to the next timer.
//!
//! When a host crashes, the joins of its goroutines fail at once. Wakers pass over them, and one that is drawn is dropped.
//!
//! Which M searches, and how often in vain, is up to the kernel. So a search that finds nothing takes no
//! number from the generator.

use crate::boot::Boots;
use crate::clock::{Moment, VirtualClock};
use crate::sched::g::Status;
use crate::sched::m::M;
use crate::sched::p::P;
use crate::sched::p::runq::CAPACITY;
use crate::sched::worker::Worker;
use crate::sched::{self, Director, G, Goroutine, Sched};
use crate::trace::Event;
use crate::wait::WaitReason;
use crate::{observe, random};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Once main has returned, the rest get this many turns each to end in, so that they leave no stack behind.
const LAST_TURNS: usize = 100;

pub(super) struct Simulation {
    pub(super) clock: VirtualClock,
    pub(super) boots: Boots,
    state: Mutex<State>,
    has_ended: Condvar,
}

struct State {
    random: fastrand::Rng,
    /// One call in this many gives way. Some bugs need a switch at every step, and others a long run with none.
    switch_odds: u32,
    phase: Phase,
    /// What has run out, if it has starved.
    shortage: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    Running,
    WindingDown { turns_left: usize },
    Over(Ending),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    MainReturned,
    Deadlock,
    Starved,
}

impl Simulation {
    pub(super) fn new(seed: u64) -> Simulation {
        let mut random = fastrand::Rng::with_seed(seed);
        let switch_odds = 1 << random.u32(0..4);
        let state = Mutex::new(State { random, switch_odds, phase: Phase::Starting, shortage: String::new() });
        Simulation { clock: VirtualClock::new(), boots: Boots::new(), state, has_ended: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the main goroutine to call last.
    pub(super) fn wind_down(&self, sched: &Sched) {
        self.enter(Phase::WindingDown { turns_left: LAST_TURNS * observe::stats(sched).goroutines });
    }

    pub(super) fn shortage(&self) -> String {
        self.state().shortage.clone()
    }

    /// An ending is final, though sysmon may bring it about at any moment.
    fn enter(&self, next: Phase) {
        let phase = &mut self.state().phase;
        if !matches!(phase, Phase::Over(_)) {
            *phase = next;
        }
    }

    fn end(&self, ending: Ending) {
        self.enter(Phase::Over(ending));
        self.has_ended.notify_all();
    }

    /// Blocks until no goroutine will run again.
    pub(super) fn wait(&self) -> Ending {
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
            Phase::Over(_) => {}
            phase => *phase = Phase::Running,
        }
        state.random.u32(..among as u32) as usize
    }
}

impl Director for Simulation {
    fn clock(&self) -> &VirtualClock {
        &self.clock
    }

    fn boots(&self) -> &Boots {
        &self.boots
    }

    fn before_run(&self, m: &M) {
        // So that each call that may park asks `wants_switch`.
        m.ask_to_yield();
        // `select!` draws from the thread's own generator.
        random::reseed(self.state().random.u64(..));
    }

    fn wants_switch(&self, sched: &Sched) -> bool {
        if sched::with_current_g(|g| g.is_some_and(Goroutine::has_crashed)) {
            return true;
        }
        let has_rival = sched.has_runnable() || sched.next_timer().has_passed() || sched.poller.has_descriptors();
        let state = &mut *self.state();
        state.phase != Phase::Running || has_rival && state.random.u32(..state.switch_odds) == 0
    }

    fn starve(&self, cause: &str) {
        self.state().shortage = cause.into();
        self.end(Ending::Starved);
    }

    fn is_over(&self) -> bool {
        matches!(self.state().phase, Phase::Over(_))
    }

    fn search(&self, worker: &mut Worker<'_>, p: &mut P) -> Option<G> {
        let sched = worker.sched;
        loop {
            if let Some(cause) = sched.stack_shortage() {
                // To go on without that goroutine would be to take another course than the seed's.
                self.starve(cause);
            }
            let phase = self.state().phase;
            if matches!(phase, Phase::Over(_)) {
                return None;
            }
            if self.boots.take_new_end() {
                sched.settle_crashed(p);
            }
            gather_runnable(worker, p);
            match phase {
                Phase::WindingDown { turns_left } if turns_left == 0 || p.runq.len() == 0 => {
                    self.end(Ending::MainReturned);
                }
                _ if p.runq.len() > 0 => match sched.runq_draw(p, self.take_turn(p.runq.len())) {
                    Some(g) if g.has_crashed() => {
                        abandon(sched, p, g);
                        continue;
                    }
                    drawn => return drawn,
                },
                Phase::Running if sched.next_timer() < Moment::FAR_FUTURE => {
                    jump_to_next_timer(sched, &self.clock);
                    continue;
                }
                Phase::Running if sched.config.detect_deadlock && all_wait_for_each_other(sched) => {
                    self.end(Ending::Deadlock);
                }
                _ => {}
            }
            return None;
        }
    }
}

fn abandon(sched: &Sched, p: &P, g: G) {
    sched.record(|| Event::Network { text: format!("goroutine {} is abandoned: its host has crashed", g.id()).into() });
    sched.record(|| Event::Run { g: g.id(), p: p.id });
    sched.record(|| Event::Exit { g: g.id() });
    // Dropping the closure of a new one is user code, so that is left to the runtime's end.
    if g.status() != Status::New {
        g.abandon_started();
    }
}

fn gather_runnable(worker: &mut Worker<'_>, p: &mut P) {
    while worker.sched.next_timer().has_passed() {
        worker.run_timers(p, p.id);
    }
    // At least one, or a full ring would starve the rest.
    worker.sched.refill_from_global(p, (CAPACITY as usize - p.runq.len()).max(1));
    if p.runq.len() == 0 && worker.sched.poller.has_descriptors() {
        worker.netpoll(p);
    }
}

fn jump_to_next_timer(sched: &Sched, clock: &VirtualClock) {
    let (now, next) = (clock.now(), sched.next_timer().max(clock.now()));
    clock.set(next);
    sched.set_coarse_clock(next);
    sched.record(|| Event::ClockJump { by: next.0 - now.0 });
}

/// False if one waits for the kernel, or is on its way to a queue.
fn all_wait_for_each_other(sched: &Sched) -> bool {
    let mut is_stuck = true;
    sched.gs.for_each(|g| {
        let waits_for_kernel = match g.wait_reason() {
            WaitReason::Sleep => false,
            WaitReason::Future | WaitReason::Io => sched.poller.has_descriptors(),
            reason => reason.can_end_by_itself(),
        };
        is_stuck &= match g.status() {
            Status::Dead => true,
            Status::Waiting => !waits_for_kernel,
            Status::New => g.has_crashed(),
            Status::Runnable | Status::Running => false,
        };
    });
    is_stuck
}
