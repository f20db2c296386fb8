//! Ending the run on a hang or an unplanned panic, with what is needed to repeat it.
//!
//! Time is the count of the watchdog's own ticks, so a process that is paused neither hangs nor ages.

use crate::round::Round;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{panic, process, thread};

/// A round takes well under a second, and several under valgrind.
const PATIENCE: u64 = 60;

static TICKS: AtomicU64 = AtomicU64::new(0);
static ROUND_BEGAN: AtomicU64 = AtomicU64::new(0);
static ROUND: Mutex<Option<Round>> = Mutex::new(None);

/// The payload of a panic that is part of the work.
pub struct Planned(pub u64);

pub fn start(seed: u64) {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.payload().is::<Planned>() {
            print(panic);
            print_how_to_repeat(seed);
            process::exit(1);
        }
    }));
    thread::spawn(move || {
        while seconds() < ROUND_BEGAN.load(Relaxed) + PATIENCE {
            thread::sleep(Duration::from_secs(1));
            TICKS.fetch_add(1, Relaxed);
        }
        eprintln!("stress: a round has hung for {PATIENCE} s");
        print_how_to_repeat(seed);
        // The dump may hang too, on whatever the round did.
        thread::spawn(|| {
            eprintln!("{}", gopark::debug::dump());
            process::abort();
        });
        thread::sleep(Duration::from_secs(PATIENCE));
        process::abort();
    });
}

pub fn seconds() -> u64 {
    TICKS.load(Relaxed)
}

pub fn begin(round: &Round) {
    *ROUND.lock().unwrap() = Some(*round);
    ROUND_BEGAN.store(seconds(), Relaxed);
}

fn print_how_to_repeat(seed: u64) {
    match *ROUND.lock().unwrap() {
        Some(round) => eprintln!("stress: FAILED in {round:?}\nrepeat it with --seed {seed} --round {}", round.number),
        None => eprintln!("stress: FAILED before the first round, with --seed {seed}"),
    }
}
