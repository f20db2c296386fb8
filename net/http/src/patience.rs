//! How long a read or a write may wait for the peer.

use gopark_runtime::block_on;
use gopark_runtime::time::{self, Sleep};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// By default there is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Patience {
    /// When every wait fails.
    pub(crate) deadline: Option<Instant>,
    /// The longest that one wait may last.
    pub(crate) stall: Option<Duration>,
}

impl Patience {
    pub(crate) fn has_run_out(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= time::now())
    }

    /// When a wait that starts at `now` must end.
    pub(crate) fn end_from(&self, now: Instant) -> Option<Instant> {
        self.deadline.into_iter().chain(self.stall.and_then(|stall| now.checked_add(stall))).min()
    }

    /// Parks until `poll` is ready, or gives `None` when the time is up. A timer is made only if it has to wait.
    pub(crate) fn wait<T>(&self, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Option<T> {
        if self.has_run_out() {
            return None;
        }
        let mut timer = None;
        block_on(poll_fn(|context| match poll(context) {
            Poll::Ready(value) => Poll::Ready(Some(value)),
            Poll::Pending => Pin::new(timer.get_or_insert_with(|| self.timer())).poll(context).map(|()| None),
        }))
    }

    fn timer(&self) -> Sleep {
        self.end_from(time::now()).map_or_else(|| Sleep::new(Duration::MAX), Sleep::until)
    }
}
