//! `gopark::test`: a run that fails when its goroutines go wrong.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::debug::Dump;
use crate::goroutine::join::JoinHandle;
use crate::observe::{self, census};
use crate::sched::Sched;
use crate::{Builder, Runtime, goroutine, shutdown};
use std::time::Duration;
use std::{io, panic, process, thread};

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
/// How long goroutines that wait for something may outlive `main`.
const GRACE: Duration = Duration::from_secs(1);
/// What is very likely stuck gets this fraction of the time-out.
const SUSPECTS_SHARE: u32 = 10;

/// [`run`](crate::run) for a test. It also fails on what a plain run lets pass. Parks.
///
/// ```should_panic
/// gopark::test(|| {
///     let nobody_sends = gopark::Chan::<u8>::new(0);
///     gopark::go(move || nobody_sends.recv());
/// });
/// ```
///
/// [`Builder::test`] takes a builder's options.
///
/// # Panics
/// If the runtime cannot start, or if `main` panics, with its payload. And, with a [dump](crate::debug::dump), if:
///
/// - a goroutine panics and nobody joins it;
/// - a goroutine is left over, a second after `main` has returned (6 seconds, if it is at work or waits for I/O); or
/// - `main` hangs: it takes 60 seconds, or for 6 all goroutines wait for each other or for a plain thread.
///
/// A `main` that hangs still holds what it has borrowed, so its caller must not unwind. If it captures anything,
/// a hang prints the dump and aborts the process instead. So make what a test needs inside the closure.
#[track_caller]
pub fn test<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    match Runtime::builder().test(main) {
        Ok(value) => value,
        Err(error) => panic!("gopark cannot start: {error}"),
    }
}

impl Builder {
    /// As [`test`](crate::test()), with this builder's options. With `detect_deadlock(false)`, goroutines may wait for a
    /// plain thread until the [time-out](Builder::test_timeout).
    ///
    /// # Errors
    /// As for [`Builder::build`].
    ///
    /// # Panics
    /// As [`test`](crate::test()) does.
    #[track_caller]
    pub fn test<T: Send>(self, main: impl FnOnce() -> T + Send) -> io::Result<T> {
        let (runtime, timeout) = self.start_test()?;
        let (sched, may_borrow) = (runtime.handle().sched().clone(), size_of_val(&main) > 0);
        // SAFETY: this returns or unwinds only once `main` has been joined, or if it holds nothing.
        let main = unsafe { runtime.go_main_quietly(main) };
        let value = match join_unless_hung(main, &sched, timeout) {
            Ok(joined) => joined.and_then(|result| result).unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(hang) if may_borrow => {
                let name = thread::current().name().map(|name| format!(" {name}")).unwrap_or_default();
                crate::report(format_args!("{}", failure(&sched, &format!("the test{name} hangs: {hang}"))));
                crate::report(format_args!("aborting, since the test's closure may have borrowed from its caller"));
                process::abort()
            }
            Err(hang) => panic!("{}", failure(&sched, &format!("the test hangs: {hang}"))),
        };
        let all_have_ended = wait_for_the_rest(&sched, timeout / SUSPECTS_SHARE);
        assert!(sched.panics.unseen().is_empty(), "{}", failure(&sched, "a goroutine panicked, and nobody joined it"));
        assert!(all_have_ended, "{}", failure(&sched, "the test has returned, and goroutines are left over"));
        Ok(value)
    }
}

fn failure(sched: &Sched, cause: &str) -> String {
    format!("{cause}{}\n\n{}", sched.panics.unseen(), crate::blocking(|| Dump::of(sched).to_string()))
}

/// The error says how `main` hangs.
fn join_unless_hung<T>(mut main: JoinHandle<T>, sched: &Sched, timeout: Duration) -> Result<thread::Result<T>, String> {
    let (deadline, patience) = (Moment::after(timeout), timeout / SUSPECTS_SHARE);
    let (mut runs_when_stalled, mut give_up) = (None, Moment::NEVER);
    while !deadline.has_passed() {
        main = match main.join_timeout(patience / SUSPECTS_SHARE) {
            Ok(joined) => return Ok(joined),
            Err(main) => main,
        };
        let runs = runs_if_stalled(sched).filter(|_| sched.config.detect_deadlock);
        if runs.is_none() || runs != runs_when_stalled {
            (runs_when_stalled, give_up) = (runs, Moment::after(patience));
        } else if give_up.has_passed() {
            return Err(format!("all goroutines have been asleep for {patience:?} - deadlock!"));
        }
    }
    Err(format!("it has not ended in {timeout:?}, which `Builder::test_timeout` can raise"))
}

/// The count of runs, if only a plain thread could cause another. An HTTP client's work is done in the background.
fn runs_if_stalled(sched: &Sched) -> Option<u64> {
    let background = goroutine::background_if_started();
    [sched].into_iter().chain(background.map(|it| &**it)).map(census::runs_if_stalled).sum()
}

/// Says whether every goroutine has ended. One that has work to do may need more than [`GRACE`] on a busy machine, and
/// so may one that waits for TCP to tell it that its peer has gone.
fn wait_for_the_rest(sched: &Sched, patience: Duration) -> bool {
    let give_up = Moment::after(patience);
    while observe::has_goroutines(sched) {
        shutdown::wait_for_goroutines(sched, Moment::after(GRACE));
        if give_up.has_passed() || !(census::has_goroutine_at_work(sched) || census::expects_io(sched)) {
            break;
        }
    }
    !observe::has_goroutines(sched)
}
