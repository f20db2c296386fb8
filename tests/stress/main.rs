//! The stress program: rounds of random work on fresh runtimes, under injected faults.
//!
//! The seed fixes what each round does, but not how the kernel schedules it. `docs/testing.md` describes it.

mod channels;
#[cfg_attr(
    any(not(target_os = "linux"), target_feature = "crt-static"),
    allow(dead_code, reason = "only `interpose` injects them")
)]
mod faults;
mod goroutines;
// It finds the C library's own functions through the dynamic linker.
#[cfg(all(target_os = "linux", not(target_feature = "crt-static")))]
mod interpose;
mod leaks;
mod locks;
mod overload;
#[path = "../support/process.rs"]
#[allow(dead_code, reason = "it is shared with the other tests")]
mod process;
mod round;
mod sockets;
mod timers;
mod watchdog;

use round::Round;
use std::env;
use std::hash::{BuildHasher, RandomState};

const USAGE: &str = "usage: stress [--seconds N] [--seed N] [--round N] [--no-faults]";
/// However slow the machine, a run has this many rounds, so that it meets every kind.
const FEWEST_ROUNDS: u64 = 8;
/// How many rounds a run may have before a fault that has not fired counts as broken.
const ROUNDS_TO_FIRE: u64 = 200;

struct Options {
    seconds: u64,
    seed: u64,
    /// The one round to repeat.
    round: Option<u64>,
    faults: bool,
}

impl Options {
    /// `None` if cargo is looking for other tests, by a filter or for a list.
    fn parse() -> Option<Options> {
        let (seed, faults) =
            (RandomState::new().hash_one(0), cfg!(all(target_os = "linux", not(target_feature = "crt-static"))));
        let mut options = Options { seconds: 2, seed, round: None, faults };
        let (mut filters, mut is_skipped) = (Vec::new(), false);
        let mut arguments = env::args().skip(1);
        while let Some(argument) = arguments.next() {
            let (name, attached) = argument.split_once('=').map_or((&*argument, None), |(n, v)| (n, Some(v)));
            let mut value = || attached.map(str::to_owned).or_else(|| arguments.next()).unwrap_or_default();
            match name {
                "--seconds" => options.seconds = number(name, &value()),
                "--seed" => options.seed = number(name, &value()),
                "--round" => options.round = Some(number(name, &value())),
                "--no-faults" => options.faults = false,
                "--help" | "-h" => {
                    println!("{USAGE}");
                    return None;
                }
                // The rest are libtest's, which cargo gives to every test program.
                "--list" | "--ignored" => return None,
                "--skip" => is_skipped |= "stress".contains(&value()),
                "--test-threads" | "--color" | "--format" | "--logfile" | "-Z" => drop(value()),
                _ if name.starts_with('-') => {}
                _ => filters.push(argument),
            }
        }
        let is_wanted = filters.is_empty() || filters.iter().any(|filter| "stress".contains(filter));
        if !is_wanted {
            println!("stress: filtered out by {filters:?}");
        }
        (is_wanted && !is_skipped).then_some(options)
    }
}

fn number(name: &str, text: &str) -> u64 {
    text.trim().parse().unwrap_or_else(|_| {
        eprintln!("{name} takes a whole number, not {text:?}\n{USAGE}");
        std::process::exit(2)
    })
}

fn main() {
    let Some(options) = Options::parse() else { return };
    println!("stress: seed {}, {} s, jitter {}", options.seed, options.seconds, cfg!(gopark_jitter));
    watchdog::start(options.seed);
    let mut leaks = leaks::Ledger::open();
    let (mut rounds, mut scenes, mut minutes) = (0, 0, 0);
    let awaits_faults = || options.faults && options.round.is_none() && !faults::unfired().is_empty();

    while watchdog::seconds() < options.seconds || rounds < FEWEST_ROUNDS || awaits_faults() && rounds < ROUNDS_TO_FIRE
    {
        let round = Round::plan(options.seed, options.round.unwrap_or(rounds), options.faults);
        watchdog::begin(&round);
        // The runtime never tries the call again, so each way of polling gets half of the run.
        if watchdog::seconds() >= options.seconds / 2 {
            faults::allow_enosys();
        }
        scenes += round.play();
        rounds += 1;
        let is_warm = rounds > FEWEST_ROUNDS / 2 && watchdog::seconds() >= (options.seconds / 4).min(60);
        let usage = leaks.check(is_warm);
        if watchdog::seconds() / 60 > minutes {
            minutes = watchdog::seconds() / 60;
            println!("stress: {minutes} min, {rounds} rounds, {scenes} scenes, {usage}");
        }
    }

    assert!(!awaits_faults(), "these faults never fired: {:?}", faults::unfired());
    println!("stress: injected {}", faults::summary());
    println!("stress: ok, {rounds} rounds, {scenes} scenes, {}", leaks.check(true));
}
