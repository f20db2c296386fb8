//! Repeatable tests of concurrent code: the real scheduler, with a seeded order and virtual time.
//!
//! An hour of time-outs passes at once, and a seed that finds a bug finds it every time.
//!
//! ```
//! use gopark::{Chan, select, sim, time};
//! use std::time::Duration;
//!
//! for seed in 0..10 {
//!     sim::run(seed, || {
//!         let (start, replies) = (time::now(), Chan::<u8>::new(0));
//!         select! {
//!             recv(replies) -> _ => unreachable!("nobody sends"),
//!             recv(time::after(Duration::from_secs(3600))) -> _ => {}
//!         }
//!         assert_eq!(time::since(start), Duration::from_secs(3600));
//!     });
//! }
//! ```
//!
//! One goroutine runs at a time, and the seed may switch to another at any call that parks. The clock
//! of [`time::now`](crate::time::now) stands still until all are parked, and then jumps to the next timer.
//! Channels, `select!`, locks, timers, contexts and `net::pipe` all follow the seed and that clock. So do sockets, once
//! the test has made a virtual network: see `gopark::net::sim`. [`explore`] runs many seeds.
//!
//! # What is outside the simulation
//! - std's `Instant::now`, `Instant::elapsed` and `thread::sleep` use real time.
//! - Nothing interrupts a goroutine. One that blocks on a std lock or channel stops all the others, and
//!   one that polls in a loop stops the clock.
//! - Plain threads and other runtimes are not waited for, so a wait for one counts as a deadlock, unless the builder has
//!   [`detect_deadlock(false)`](Builder::detect_deadlock).
//! - Files, Unix sockets, and all sockets if there is no virtual network, are real. The clock does not wait for them.
//! - The order of a `HashMap`, and what an earlier goroutine left in a thread-local, vary from run to run.

mod director;
mod explore;
#[doc(hidden)]
pub mod hosts;

pub use explore::{Failure, explore};

use crate::debug::Dump;
use crate::{Builder, Runtime};
use director::{Ending, Simulation};
use std::io;
use std::ops::RangeBounds;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

/// Runs `main` as a goroutine of a new simulation, and returns its result. Parks only afterwards, as
/// [`blocking`](crate::blocking) does.
///
/// When `main` has returned, the other goroutines get about 100 turns each, with the clock stopped. Those that
/// do not end are abandoned, and [keep their memory](explore#how-many-seeds-fit-in-a-process).
///
/// `GOPARK_TRACE` traces it. [`Builder::simulate`] takes a builder's options.
///
/// # Panics
/// If `main` does, with its payload, and the seed is printed. On a deadlock, with a
/// [dump](crate::debug::dump) and the seed. If another goroutine does and nobody joins it, with its message and the
/// seed. And if the runtime cannot be built, or can get no more threads or stacks.
#[track_caller]
pub fn run<T: Send + 'static>(seed: u64, main: impl FnOnce() -> T + Send + 'static) -> T {
    Runtime::builder().simulate(seed, main).unwrap_or_else(|error| panic!("cannot run a simulation: {error}"))
}

/// A number in `range`, drawn from the seed: for a test's choices, and a program's jitter. Outside a simulation it
/// differs from run to run. It is not for secrets.
///
/// ```
/// use gopark::sim;
///
/// let throw = || sim::random(1..=6);
/// assert_eq!(sim::run(7, throw), sim::run(7, throw));
/// ```
///
/// # Panics
/// If the range is empty.
pub fn random(range: impl RangeBounds<u64>) -> u64 {
    crate::random::random().u64(range)
}

impl Builder {
    /// As [`sim::run`](run), with this builder's options. A simulation always has one P.
    ///
    /// # Errors
    /// As for [`Builder::build`], and if the simulation can get no more threads or stacks.
    ///
    /// # Panics
    /// As [`sim::run`](run) does.
    #[track_caller]
    pub fn simulate<T: Send + 'static>(self, seed: u64, main: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let simulation = Arc::new(Simulation::new(seed));
        let runtime = self.start_simulation(seed, simulation.clone())?;
        let sched = runtime.handle().sched().clone();
        let (mains_sched, mains_simulation) = (sched.clone(), simulation.clone());
        let main = runtime.go_main(move || {
            let result = panic::catch_unwind(AssertUnwindSafe(main));
            // Their destructors may wait for other goroutines, or for the clock.
            crate::goroutine::panic::drop_locals();
            mains_simulation.wind_down(&mains_sched);
            result
        });
        let (ending, deadlock) = crate::blocking(|| {
            let ending = simulation.wait();
            let deadlock = (ending == Ending::Deadlock).then(|| {
                let _clock = simulation.clock.adopt();
                Dump::of(&sched).to_string()
            });
            simulation.boots.end_all();
            drop(runtime);
            (ending, deadlock)
        });
        if ending == Ending::Starved {
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, simulation.shortage()));
        }
        let unjoined = sched.panics.unseen();
        if let Some(dump) = deadlock {
            panic!("all goroutines are asleep - deadlock! The seed was {seed}.{unjoined}\n\n{dump}");
        }
        let value = main.join().and_then(|result| result).unwrap_or_else(|payload| {
            // Not `report`: the test harness should keep this with the panic's message.
            eprintln!("gopark: the simulation that panicked had the seed {seed}");
            panic::resume_unwind(payload)
        });
        assert!(unjoined.is_empty(), "a goroutine panicked, and nobody joined it. The seed was {seed}.{unjoined}");
        Ok(value)
    }
}
