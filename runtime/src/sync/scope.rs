//! Goroutines that borrow.
#![allow(unsafe_code)]

use super::WaitGroup;
use crate::goroutine::Handle;
use crate::goroutine::join::{self, JoinHandle, LARGEST_MOVED_CLOSURE};
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::OnceLock;
use std::{fmt, thread};

/// Calls `f`, and parks until every goroutine that it started through the [`Scope`] has ended. They
/// may therefore borrow from the caller. If their runtime is dropped while one is under way, it never returns.
///
/// ```
/// # gopark::run(|| {
/// let mut halves = [vec![3, 1], vec![4, 2]];
/// gopark::scope(|s| {
///     for half in &mut halves {
///         s.go(|| half.sort());
///     }
/// });
/// assert_eq!(halves, [[1, 3], [2, 4]]);
/// # });
/// ```
///
/// # Panics
/// If `f` does, or a goroutine does and is not joined by hand. In both cases it waits first. A panic of `f` that has
/// waited for a second is reported, and ends the process under [`exit_on_panic`](crate::Builder::exit_on_panic).
#[track_caller]
pub fn scope<'env, T>(f: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> T) -> T {
    let scope =
        Scope { runtime: Handle::current(), running: WaitGroup::new(), loss: OnceLock::new(), lifetimes: PhantomData };
    let result = panic::catch_unwind(AssertUnwindSafe(|| f(&scope)));
    match &result {
        Ok(_) => scope.running.wait(),
        Err(payload) => {
            crate::goroutine::panic::hold_up(&**payload, "the goroutines of its scope", |limit| {
                scope.running.wait_timeout(limit)
            });
        }
    }
    let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
    if let Some(&loss) = scope.loss.get() {
        panic::panic_any(loss);
    }
    value
}

/// Starts goroutines that may borrow what outlives a call of [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    runtime: Option<Handle>,
    running: WaitGroup,
    /// What went wrong with the first goroutine whose failure nobody has seen.
    loss: OnceLock<&'static str>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a goroutine on the runtime that called [`scope`]. Never parks.
    ///
    /// # Panics
    /// If neither that caller nor this one is a goroutine.
    #[track_caller]
    pub fn go<T: Send + 'scope, F: FnOnce() -> T + Send + 'scope>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T> {
        if size_of::<F>() > LARGEST_MOVED_CLOSURE {
            self.spawn::<T, Box<dyn FnOnce() -> T + Send + 'scope>>(Box::new(f))
        } else {
            self.spawn(f)
        }
    }

    #[track_caller]
    fn spawn<T: Send + 'scope, F: FnOnce() -> T + Send + 'scope>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T> {
        let runtime = match &self.runtime {
            Some(runtime) => runtime,
            None => &Handle::expect_current(),
        };
        self.running.add(1);
        let (ticket, loss) = (Ticket(self.running.clone()), &self.loss);
        let job = Job { f, outcome: Outcome { result: None, is_seen: false, loss, _ticket: ticket } };
        let run = move || job.run();
        // SAFETY: `scope` waits for the ticket, which is dropped after `f` and after its result.
        ScopedJoinHandle(unsafe { join::spawn(runtime.sched(), Location::caller(), None, run) })
    }
}

struct Ticket(WaitGroup);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.done();
    }
}

/// A struct and not a closure, so that `f` is dropped before the ticket even if it never runs.
struct Job<'scope, T, F> {
    f: F,
    outcome: Outcome<'scope, T>,
}

impl<'scope, T, F: FnOnce() -> T> Job<'scope, T, F> {
    fn run(mut self) -> Outcome<'scope, T> {
        self.outcome.result = Some(crate::goroutine::panic::catch(self.f));
        self.outcome
    }
}

struct Outcome<'scope, T> {
    result: Option<thread::Result<T>>,
    is_seen: bool,
    loss: &'scope OnceLock<&'static str>,
    /// Last, so that it is dropped last.
    _ticket: Ticket,
}

impl<T> Drop for Outcome<'_, T> {
    fn drop(&mut self) {
        let loss = match &self.result {
            Some(Err(payload)) => {
                crate::goroutine::panic::mark_seen(&**payload);
                "a scoped goroutine panicked"
            }
            None if !self.is_seen => "a scoped goroutine never started: its runtime has been dropped",
            _ => return,
        };
        let _ = self.loss.set(loss);
    }
}

/// The right to wait for a scoped goroutine and take its result.
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<Outcome<'scope, T>>);

impl<T> ScopedJoinHandle<'_, T> {
    /// Parks until the goroutine has ended.
    ///
    /// # Errors
    /// The payload of its panic, which [`scope`] then does not pass on.
    pub fn join(self) -> thread::Result<T> {
        let mut outcome = self.0.join()?;
        outcome.is_seen = true;
        let result = outcome.result.take().expect("an outcome is joined once");
        result.inspect_err(|payload| crate::goroutine::panic::mark_seen(&**payload))
    }

    /// A channel that is closed once `join` would return at once. Never parks.
    pub fn done(&self) -> &crate::Receiver<()> {
        self.0.done()
    }

    /// Whether `join` would return at once. Never parks.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("running", &self.running).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}
