//! Which faults to inject and when, and how many of each there have been.

use fastrand::Rng;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    SendEintr,
    RecvEintr,
    AcceptEintr,
    PollEintr,
    SendEagain,
    RecvEagain,
    AcceptEagain,
    ShortWrite,
    FalseReadiness,
    PollEnosys,
    StackEnomem,
    NoGuardMarker,
    NoThread,
}

use Fault::*;

/// Each fault in the order above, with how many calls there are to one that gets it.
const ODDS: [(Fault, u64); 13] = [
    (SendEintr, 16),
    (RecvEintr, 16),
    (AcceptEintr, 4),
    (PollEintr, 16),
    (SendEagain, 16),
    (RecvEagain, 16),
    (AcceptEagain, 4),
    (ShortWrite, 4),
    (FalseReadiness, 8),
    (PollEnosys, 1),
    (StackEnomem, 2),
    (NoGuardMarker, 8),
    (NoThread, 4),
];

static FIRED: [AtomicU64; ODDS.len()] = [const { AtomicU64::new(0) }; ODDS.len()];
static IS_ARMED: AtomicBool = AtomicBool::new(false);
static HAS_SHORTAGES: AtomicBool = AtomicBool::new(false);
static HAS_ENOSYS: AtomicBool = AtomicBool::new(false);
static REFUSES_THREADS: AtomicBool = AtomicBool::new(false);
static NEXT_SEED: AtomicU64 = AtomicU64::new(0);

/// Shortages of stacks and threads slow a round down, so not every one has them.
pub fn arm(seed: u64, with_shortages: bool) {
    NEXT_SEED.store(seed, Relaxed);
    HAS_SHORTAGES.store(with_shortages, Relaxed);
    IS_ARMED.store(true, Relaxed);
}

pub fn disarm() {
    IS_ARMED.store(false, Relaxed);
}

pub fn allow_enosys() {
    HAS_ENOSYS.store(true, Relaxed);
}

/// A number below `bound`. Each thread has its own generator, since sharing one would order the threads.
#[inline(never)]
pub fn random(bound: u64) -> u64 {
    thread_local!(static STATE: Cell<Option<u64>> = const { Cell::new(None) });
    let mut rng = Rng::with_seed(STATE.get().unwrap_or_else(|| NEXT_SEED.fetch_add(1, Relaxed)));
    let number = rng.u64(..bound);
    STATE.set(Some(rng.get_seed()));
    number
}

impl Fault {
    /// Whether this call is to get the fault. Each takes its first chance, so that a short run has all.
    pub fn strikes(self) -> bool {
        let is_allowed = match self {
            StackEnomem | NoThread => HAS_SHORTAGES.load(Relaxed),
            PollEnosys => HAS_ENOSYS.load(Relaxed),
            _ => true,
        };
        let strikes = is_allowed && IS_ARMED.load(Relaxed) && (self.fired() == 0 || random(ODDS[self as usize].1) == 0);
        let strikes = strikes || matches!(self, NoThread) && REFUSES_THREADS.load(Relaxed);
        if strikes {
            self.record();
        }
        strikes
    }

    pub fn record(self) {
        FIRED[self as usize].fetch_add(1, Relaxed);
    }

    fn fired(self) -> u64 {
        FIRED[self as usize].load(Relaxed)
    }
}

pub fn unfired() -> Vec<Fault> {
    ODDS.into_iter().map(|(fault, _)| fault).filter(|fault| fault.fired() == 0).collect()
}

pub fn summary() -> String {
    ODDS.map(|(fault, _)| format!("{fault:?} {}", fault.fired())).join(", ")
}

/// While it is on, `pthread_create` fails as it does at `ulimit -u`, which does not bind root.
pub fn refuse_threads(is_on: bool) {
    REFUSES_THREADS.store(is_on, Relaxed);
}
