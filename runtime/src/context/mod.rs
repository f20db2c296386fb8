//! Cancellation, deadlines and request values that follow work from goroutine to goroutine.
//!
//! ```
//! use gopark::context::{Context, Error};
//! use gopark::{Chan, select};
//! use std::time::Duration;
//!
//! let replies = Chan::<String>::new(0);
//! let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
//! select! {
//!     recv(replies) -> reply => println!("{reply:?}"),
//!     recv(context.done()) => assert_eq!(context.err(), Some(Error::DeadlineExceeded)),
//! }
//! ```
//!
//! Dropping a [`Cancel`] cancels. So `let (context, _) = ...` gives a context that has **already
//! ended**: name it `_cancel`.

mod callback;
mod tree;
mod values;

#[cfg(all(test, loom))]
mod loom_tests;

pub use callback::{Close, OnDone};

use crate::chan::{Core, Receiver, RecvTimeoutError, Source};
use crate::clock::Moment;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{error, fmt, io};
use tree::{Ending, Node};
use values::Values;

/// Why a context ended, in the words of whoever ended it.
pub type Cause = Arc<dyn error::Error + Send + Sync>;

/// Go's `context.Context`. It ends when it is cancelled, when its deadline comes, or when its parent
/// ends. Clones are handles to one context. Its only method that parks is [`Context::sleep`], unless a function of
/// [`Context::on_done`] has to wait. A child that ends or is dropped leaves nothing in its parent.
#[derive(Clone)]
pub struct Context {
    /// `None` for a context that cannot end.
    node: Option<Arc<Node>>,
    done: Receiver<()>,
    values: Values,
}

/// How a context ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Error {
    /// It, or an ancestor, was cancelled.
    Canceled,
    /// Its deadline came.
    DeadlineExceeded,
}

impl Context {
    /// The root: it never ends, and has no values.
    #[doc(alias = "TODO")]
    pub fn background() -> Context {
        Context { node: None, done: crate::Chan::new(0).into(), values: Values::default() }
    }

    /// A child that also ends when the [`Cancel`] is used or dropped.
    pub fn with_cancel(&self) -> (Context, Cancel) {
        self.child(Moment::NEVER, None)
    }

    /// A child that also ends after `after`, or when the [`Cancel`] is used or dropped.
    pub fn with_timeout(&self, after: Duration) -> (Context, Cancel) {
        self.child(Moment::after(after), None)
    }

    /// A child that also ends at `deadline`, or when the [`Cancel`] is used or dropped.
    pub fn with_deadline(&self, deadline: Instant) -> (Context, Cancel) {
        self.child(deadline.into(), None)
    }

    /// Like [`Context::with_timeout`], with the [`Context::cause`] to give if the time runs out.
    pub fn with_timeout_cause(&self, after: Duration, cause: impl Into<BoxedError>) -> (Context, Cancel) {
        self.child(Moment::after(after), Some(cause.into().into()))
    }

    /// Like [`Context::with_deadline`], with the [`Context::cause`] to give if the time runs out.
    pub fn with_deadline_cause(&self, deadline: Instant, cause: impl Into<BoxedError>) -> (Context, Cancel) {
        self.child(deadline.into(), Some(cause.into().into()))
    }

    fn child(&self, deadline: Moment, cause: Option<Cause>) -> (Context, Cancel) {
        let mut made = None;
        // The channel keeps the node alive, so a clone of `done()` alone still sees a cancellation.
        let done = Arc::new_cyclic(|done| {
            let node = made.insert(Arc::new(Node::new(self.node.clone(), done.clone(), deadline, cause)));
            Core::new(0, node.deadline, Source::Context { _node: node.clone() })
        });
        let node = made.expect("`new_cyclic` calls its closure");
        node.join_parent();
        (Context { node: Some(node.clone()), done: Receiver(done), values: self.values.clone() }, Cancel(Some(node)))
    }

    /// A child that carries `value`, under its type. Wrap it in a type of your own.
    ///
    /// ```
    /// struct UserId(u64);
    ///
    /// let context = gopark::context::Context::background().with_value(UserId(7));
    /// assert_eq!(context.value::<UserId>().map(|id| id.0), Some(7));
    /// ```
    #[must_use]
    pub fn with_value<T: Send + Sync + 'static>(&self, value: T) -> Context {
        Context { node: self.node.clone(), done: self.done.clone(), values: self.values.with(value) }
    }

    /// A context with the same values that never ends.
    #[must_use]
    pub fn without_cancel(&self) -> Context {
        Context { values: self.values.clone(), ..Context::background() }
    }

    /// The nearest value of this type.
    pub fn value<T: 'static>(&self) -> Option<&T> {
        self.values.get()
    }

    /// A channel that is closed when the context ends.
    pub fn done(&self) -> &Receiver<()> {
        &self.done
    }

    /// How the context ended, or `None` if it has not.
    pub fn err(&self) -> Option<Error> {
        self.node.as_ref()?.error()
    }

    /// [`Context::err`] as a `Result`, for `?`.
    pub fn check(&self) -> Result<(), Error> {
        self.err().map_or(Ok(()), Err)
    }

    /// Parks for `duration`, or until the context ends.
    ///
    /// ```
    /// use gopark::context::{Context, Error};
    /// use std::time::Duration;
    ///
    /// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(context.sleep(Duration::from_secs(3600)), Err(Error::DeadlineExceeded));
    /// ```
    ///
    /// # Errors
    /// If the context ends first, or has ended.
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        match self.node {
            // This wait counts as a sleep, so that one for ever is no deadlock.
            None => crate::time::sleep(duration),
            Some(_) if duration.is_zero() => {
                crate::wait::checkpoint();
                self.check()?;
            }
            Some(_) if self.done.recv_timeout(duration) == Err(RecvTimeoutError::Timeout) => {}
            Some(_) => self.check()?,
        }
        Ok(())
    }

    /// The cause that the context was ended with, or else its [`Error`]. `None` if it has not ended.
    pub fn cause(&self) -> Option<Cause> {
        self.node.as_ref()?.ending().map(|ending| ending.cause.unwrap_or_else(|| Arc::new(ending.error)))
    }

    /// The earliest deadline of this context and its ancestors.
    pub fn deadline(&self) -> Option<Instant> {
        Some(self.node.as_ref()?.deadline).filter(|&deadline| deadline != Moment::NEVER).map(Instant::from)
    }
}

pub(crate) type BoxedError = Box<dyn error::Error + Send + Sync>;

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("err", &self.err()).field("deadline", &self.deadline()).finish()
    }
}

/// Ends a context and all its descendants. Dropping it does too, as Go's `defer cancel()` would, and
/// parks in the same case as [`Cancel::cancel`].
#[must_use = "the context is cancelled when this is dropped"]
#[doc(alias = "CancelFunc")]
pub struct Cancel(Option<Arc<Node>>);

impl Cancel {
    /// Ends the context, unless it has ended. It parks only if a function of [`Context::on_done`] has to wait.
    pub fn cancel(&self) {
        self.end(None);
    }

    /// Like [`Cancel::cancel`], with the [`Context::cause`] to give.
    pub fn cancel_with(&self, cause: impl Into<BoxedError>) {
        self.end(Some(cause.into().into()));
    }

    /// Gives up the right to cancel. The context still ends with its parent or its deadline, and is
    /// freed with its last handle.
    pub fn detach(mut self) {
        self.0 = None;
    }

    pub(crate) fn end(&self, cause: Option<Cause>) {
        if let Some(node) = &self.0 {
            callback::run_in_canceller(node.end(Ending { error: Error::Canceled, cause }));
        }
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Error::Canceled => "context canceled",
            Error::DeadlineExceeded => "context deadline exceeded",
        })
    }
}

impl error::Error for Error {}

impl From<Error> for io::Error {
    /// `TimedOut` for a deadline. A cancellation is `Other`, since callers retry `Interrupted`.
    fn from(error: Error) -> io::Error {
        let kind = if error == Error::DeadlineExceeded { io::ErrorKind::TimedOut } else { io::ErrorKind::Other };
        io::Error::new(kind, error)
    }
}
