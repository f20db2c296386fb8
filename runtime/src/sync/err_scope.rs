//! `ErrGroup::scope`.

use super::scope::{Scope, scope};
use super::{ErrGroup, Semaphore};
use crate::context::{BoxedError, Cancel, Cause, Context};
use crate::shim::Lock;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

/// Starts goroutines that may borrow what outlives a call of [`ErrGroup::scope`]. Clones are handles to one group.
pub struct ScopedErrGroup<'scope, 'env, E> {
    scope: &'scope Scope<'scope, 'env>,
    shared: Arc<Shared>,
    error: PhantomData<fn(E)>,
}

struct Shared {
    context: Context,
    cancel: Cancel,
    first_error: OnceLock<Cause>,
    limit: Lock<Option<Semaphore>>,
}

impl Shared {
    /// Calls `f`, and ends the context if it fails or panics.
    fn attempt<T, E: Into<BoxedError>>(&self, f: impl FnOnce() -> Result<T, E>) -> Result<T, Cause> {
        let mut on_failure = crate::defer::Deferred(Some(|| self.cancel.end(self.first_error.get().cloned())));
        let result = f().map_err(|error| Cause::from(error.into()));
        match &result {
            Ok(_) => on_failure.0 = None,
            Err(error) => drop(self.first_error.set(error.clone())),
        }
        result
    }
}

impl<E: Into<BoxedError>> ErrGroup<E> {
    /// Calls `f`, and parks until every goroutine that it started through the group has ended. They may therefore
    /// borrow, as in [`scope`](crate::scope).
    ///
    /// Each is given a child of `parent`. That ends at the first error or panic, of `f` or of a goroutine, with that
    /// error as its [cause](Context::cause). Otherwise it ends when this returns.
    ///
    /// ```
    /// use gopark::{context::Context, sync::ErrGroup};
    /// use std::num::ParseIntError;
    ///
    /// # gopark::run(|| {
    /// let (texts, mut numbers) = (["1", "two"], [0; 2]);
    /// let outcome = ErrGroup::<ParseIntError>::scope(&Context::background(), |group| {
    ///     for (text, number) in texts.iter().zip(&mut numbers) {
    ///         group.go(|_context| text.parse().map(|parsed| *number = parsed));
    ///     }
    ///     Ok(())
    /// });
    /// assert!(outcome.unwrap_err().is::<ParseIntError>());
    /// assert_eq!(numbers, [1, 0]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// The first error, shared with the context.
    ///
    /// # Panics
    /// As [`scope`](crate::scope) does.
    #[track_caller]
    pub fn scope<'env, T>(
        parent: &Context,
        f: impl for<'s> FnOnce(&ScopedErrGroup<'s, 'env, E>) -> Result<T, E>,
    ) -> Result<T, Cause> {
        let (context, cancel) = parent.with_cancel();
        let shared = Arc::new(Shared { context, cancel, first_error: OnceLock::new(), limit: Lock::default() });
        crate::defer!(shared.cancel.cancel());
        let result =
            scope(|scope| shared.attempt(|| f(&ScopedErrGroup { scope, shared: shared.clone(), error: PhantomData })));
        shared.first_error.get().cloned().map_or(result, Err)
    }
}

impl<'scope, E: Into<BoxedError>> ScopedErrGroup<'scope, '_, E> {
    /// The context that the goroutines are given.
    pub fn context(&self) -> &Context {
        &self.shared.context
    }

    /// As [`ErrGroup::set_limit`].
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        *self.shared.limit.lock() = Some(super::err_group::places(limit));
    }

    /// Runs `f` on a new goroutine. Parks while the group is at its limit, and never without one.
    ///
    /// # Panics
    /// As [`Scope::go`] does.
    #[track_caller]
    pub fn go(&self, f: impl FnOnce(&Context) -> Result<(), E> + Send + 'scope) {
        let (shared, limit) = (self.shared.clone(), self.shared.limit.lock().clone());
        let permit = limit.map(|limit| limit.acquire());
        self.scope.go(move || {
            let _permit = permit;
            let _kept_if_first = shared.attempt(|| f(&shared.context));
        });
    }
}

impl<E> Clone for ScopedErrGroup<'_, '_, E> {
    fn clone(&self) -> Self {
        ScopedErrGroup { shared: self.shared.clone(), ..*self }
    }
}

impl<E> fmt::Debug for ScopedErrGroup<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedErrGroup").field("context", &self.shared.context).finish_non_exhaustive()
    }
}
