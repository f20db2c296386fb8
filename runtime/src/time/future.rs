//! Sleeping from a future.

use crate::clock::Moment;
use crate::goroutine::go_anywhere_at;
use crate::timer::Alarm;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// A future that is ready at a given time. It works under any executor.
///
/// ```
/// use gopark::time::{Duration, Sleep};
///
/// gopark::block_on(async { Sleep::new(Duration::from_millis(1)).await });
/// ```
#[must_use = "futures do nothing unless they are polled"]
pub struct Sleep {
    deadline: Moment,
    armed: Option<(Alarm, Waker)>,
}

impl Sleep {
    /// Ready after `duration`. `Duration::MAX` is never.
    pub fn new(duration: Duration) -> Sleep {
        Sleep { deadline: Moment::after(duration), armed: None }
    }

    /// Ready at `deadline`.
    pub fn until(deadline: Instant) -> Sleep {
        Sleep { deadline: deadline.into(), armed: None }
    }

    fn disarm(&mut self) {
        self.armed.take().map(|(alarm, _)| alarm.cancel());
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.deadline.has_passed() {
            self.disarm();
            return Poll::Ready(());
        }
        let is_armed = self.armed.as_ref().is_some_and(|(_, waker)| waker.will_wake(context.waker()));
        if !is_armed && self.deadline != Moment::NEVER {
            self.disarm();
            let waker = context.waker().clone();
            self.armed = Some((go_anywhere_at(self.deadline, Box::new(|| waker.wake())), context.waker().clone()));
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.disarm();
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("remaining", &self.deadline.remaining()).finish()
    }
}
