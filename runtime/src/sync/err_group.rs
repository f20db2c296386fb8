//! `ErrGroup`.

use super::{Permit, Semaphore, WaitGroup};
use crate::api::spawn;
use crate::context::{Cancel, Context};
use crate::shim::Lock;
use std::any::Any;
use std::fmt;
use std::panic::{self, Location};
use std::sync::Arc;

/// Goroutines that work on one task, and the first error among them. Clones are handles to one group.
///
/// ```
/// use gopark::{context::Context, sync::ErrGroup};
///
/// # gopark::run(|| {
/// let (group, context) = ErrGroup::with_context(&Context::background());
/// group.set_limit(8);
/// group.go(|| Err("disk full"));
/// group.go(move || {
///     context.done().recv();
///     Err("cancelled")
/// });
/// assert_eq!(group.wait(), Err("disk full"));
/// # });
/// ```
#[doc(alias = "errgroup")]
pub struct ErrGroup<E>(Arc<Shared<E>>);

struct Shared<E> {
    running: WaitGroup,
    limit: Lock<Option<Semaphore>>,
    cancel: Option<Cancel>,
    error: Lock<Option<E>>,
    panic: Lock<Option<Box<dyn Any + Send>>>,
}

impl<E: Send + 'static> ErrGroup<E> {
    /// A group with no limit and no context.
    pub fn new() -> Self {
        ErrGroup::cancelling(None)
    }

    /// A group, and a child of `parent` that ends at the first error or panic, or when `wait` returns.
    pub fn with_context(parent: &Context) -> (Self, Context) {
        let (context, cancel) = parent.with_cancel();
        (ErrGroup::cancelling(Some(cancel)), context)
    }

    fn cancelling(cancel: Option<Cancel>) -> Self {
        let (limit, error, panic) = Default::default();
        ErrGroup(Arc::new(Shared { running: WaitGroup::new(), limit, cancel, error, panic }))
    }

    /// Lets at most `limit` of the goroutines that are started from now on run at once.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        assert!(limit > 0, "an ErrGroup's limit must be above zero");
        *self.0.limit.lock() = Some(Semaphore::new(limit));
    }

    /// Runs `f` on a new goroutine. Parks while the group is at its limit, and never without one.
    ///
    /// # Panics
    /// If the caller is not a goroutine.
    #[track_caller]
    pub fn go(&self, f: impl FnOnce() -> Result<(), E> + Send + 'static) {
        let limit = self.0.limit.lock().clone();
        self.start(limit.map(|limit| limit.acquire()), f);
    }

    /// Like [`ErrGroup::go`], but returns false if the group is at its limit. Never parks.
    #[track_caller]
    #[must_use]
    pub fn try_go(&self, f: impl FnOnce() -> Result<(), E> + Send + 'static) -> bool {
        let permit = self.0.limit.lock().as_ref().map(Semaphore::try_acquire);
        let has_room = !matches!(permit, Some(None));
        if has_room {
            self.start(permit.flatten(), f);
        }
        has_room
    }

    #[track_caller]
    fn start(&self, permit: Option<Permit>, f: impl FnOnce() -> Result<(), E> + Send + 'static) {
        let (site, group) = (Location::caller(), self.0.clone());
        spawn::with_runtime(|sched| {
            group.running.add(1);
            spawn::detached(sched, site, f, move |outcome| {
                crate::defer!(group.running.done());
                let _permit = permit;
                match outcome {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => group.fail(&group.error, error),
                    Err(payload) => group.fail(&group.panic, payload),
                }
            });
        });
    }

    /// Parks until every goroutine of the group has ended.
    ///
    /// # Errors
    /// The first error, which only one call gets.
    ///
    /// # Panics
    /// If one of the goroutines did, with its payload.
    pub fn wait(&self) -> Result<(), E> {
        self.0.running.wait();
        self.0.cancel.iter().for_each(Cancel::cancel);
        let payload = self.0.panic.lock().take();
        if let Some(payload) = payload {
            panic::resume_unwind(payload);
        }
        self.0.error.lock().take().map_or(Ok(()), Err)
    }
}

impl<E> Shared<E> {
    fn fail<T>(&self, first: &Lock<Option<T>>, failure: T) {
        let mut first = first.lock();
        let _later_failure = if first.is_none() { first.replace(failure) } else { Some(failure) };
        drop(first);
        self.cancel.iter().for_each(Cancel::cancel);
    }
}

impl<E> Clone for ErrGroup<E> {
    fn clone(&self) -> Self {
        ErrGroup(self.0.clone())
    }
}

impl<E: Send + 'static> Default for ErrGroup<E> {
    fn default() -> Self {
        ErrGroup::new()
    }
}

impl<E> fmt::Debug for ErrGroup<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ErrGroup").field("running", &self.0.running).finish_non_exhaustive()
    }
}
