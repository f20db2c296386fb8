//! Finds the Nth prime with a pipeline: one endless source, workers that fan out from it, and a sink
//! into which they fan in. The answer, or the time limit, cancels every stage.
//!
//! `cargo run --release --example pipeline [N [SECONDS]]`

use gopark::context::{Context, Error};
use gopark::{Chan, Receiver, Runtime, Sender, scope, select};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, error};

const WORKERS: usize = 8;
/// How many numbers a worker takes at a time.
const BLOCK: u64 = 1000;

/// The first number of a block, and the primes in it.
type Found = (u64, Vec<u64>);

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("pipeline: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn error::Error>> {
    let argument = |index, default: &str| env::args().nth(index).unwrap_or_else(|| default.into());
    let (n, seconds) = (argument(1, "100000"), argument(2, "60"));
    let n = n.trim().parse().map_err(|_| format!("N must be a whole number above zero, not {n:?}"))?;
    let limit = seconds.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = limit.ok_or_else(|| format!("SECONDS must be a number that is not negative, not {seconds:?}"))?;

    let runtime = Runtime::new()?;
    let prime = runtime.run(|| nth_prime(n, limit)).map_err(|error| format!("gave up after {limit:?}: {error}"))?;
    println!("prime number {n} is {prime}");
    Ok(())
}

fn nth_prime(n: NonZeroUsize, limit: Duration) -> Result<u64, Error> {
    let (context, cancel) = Context::background().with_timeout(limit);
    let (blocks, found) = (Chan::new(0), Chan::new(WORKERS));
    // The scope waits for every stage, so none can be left behind.
    scope(|s| {
        s.go(|| generate(&context, &blocks.close_on_drop()));
        for _ in 0..WORKERS {
            s.go(|| search(&context, &blocks.receiver(), &found.sender()));
        }
        let prime = collect(&context, &found.receiver(), n);
        cancel.cancel();
        prime
    })
}

/// Every send can be cancelled, or a stage would wait for ever on a sink that has gone.
fn send<T>(context: &Context, output: &Sender<T>, value: T) -> bool {
    select! {
        send(output, value) -> sent => sent.is_ok(),
        recv(context.done()) => false,
    }
}

fn generate(context: &Context, blocks: &Sender<u64>) {
    let mut start = 0;
    while send(context, blocks, start) {
        start += BLOCK;
    }
}

fn search(context: &Context, blocks: &Receiver<u64>, found: &Sender<Found>) {
    let is_prime = |&n: &u64| n >= 2 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    for start in blocks {
        if !send(context, found, (start, (start..start + BLOCK).filter(is_prime).collect())) {
            break;
        }
    }
}

/// Blocks arrive in any order, and are counted in theirs.
fn collect(context: &Context, found: &Receiver<Found>, n: NonZeroUsize) -> Result<u64, Error> {
    let (mut early, mut next, mut to_skip) = (BTreeMap::new(), 0, n.get() - 1);
    loop {
        select! {
            recv(found) -> block => early.extend(block),
            recv(context.done()) => context.check()?,
        }
        while let Some(primes) = early.remove(&next) {
            if let Some(&prime) = primes.get(to_skip) {
                return Ok(prime);
            }
            to_skip -= primes.len();
            next += BLOCK;
        }
    }
}
