//! `ErrGroup`.

use super::{Permit, Semaphore, WaitGroup};
use crate::context::{Cancel, Context};
use crate::goroutine::spawn;
use crate::shim::Lock;
use std::any::Any;
use std::panic::{self, Location};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

/// Goroutines that work on one task, and the first error among them. Clones are handles to one group.
/// For goroutines that borrow, see [`ErrGroup::scope`].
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
    panics: Lock<Vec<Box<dyn Any + Send>>>,
    has_failed: AtomicBool,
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
        let (limit, error, panics, has_failed) = Default::default();
        ErrGroup(Arc::new(Shared { running: WaitGroup::new(), limit, cancel, error, panics, has_failed }))
    }

    /// Lets at most `limit` of the goroutines that are started from now on run at once.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        *self.0.limit.lock() = Some(places(limit));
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
    ///
    /// # Panics
    /// If there is room, and the caller is not a goroutine.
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
            spawn::detached(sched, site, None, f, move |outcome| {
                crate::defer!(group.running.done());
                let _permit = permit;
                match outcome {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => group.keep_if_first(error),
                    Err(payload) => group.panics.lock().push(payload),
                }
                group.has_failed.store(true, Relaxed);
                group.cancel.iter().for_each(Cancel::cancel);
            });
        });
    }

    /// Parks until every goroutine of the group has ended.
    ///
    /// # Errors
    /// The first error since the last call.
    ///
    /// # Panics
    /// If one of the goroutines did, with its payload. And if the group has failed, but an earlier call has taken
    /// the error: a group that has failed never gives `Ok`.
    #[track_caller]
    pub fn wait(&self) -> Result<(), E> {
        self.0.running.wait();
        self.0.cancel.iter().for_each(Cancel::cancel);
        let panics = mem::take(&mut *self.0.panics.lock());
        panics.iter().for_each(|payload| crate::goroutine::panic::mark_seen(&**payload));
        if let Some(payload) = panics.into_iter().next() {
            panic::resume_unwind(payload);
        }
        self.0.error.lock().take().map_or(Ok(()), Err)?;
        assert!(
            !self.0.has_failed.load(Relaxed),
            "this ErrGroup has failed, and an earlier `wait` has taken its error"
        );
        Ok(())
    }
}

#[track_caller]
pub(super) fn places(limit: usize) -> Semaphore {
    assert!(limit > 0, "an ErrGroup's limit must be above zero");
    Semaphore::new(limit)
}

impl<E> Shared<E> {
    fn keep_if_first(&self, error: E) {
        let mut first = self.error.lock();
        let _later_error = if first.is_none() { first.replace(error) } else { Some(error) };
        drop(first);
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
