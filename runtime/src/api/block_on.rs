//! Running a future on a goroutine.

use crate::clock::Moment;
use crate::sched;
use crate::wait::{Slot, WaitReason, park_on};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

/// The waker owns this and not the goroutine, since it may fire long after `block_on` has returned.
struct Token(Slot);

impl Wake for Token {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.notify();
    }
}

/// Runs `future` to its end. Parks between polls.
///
/// Any future will do that needs no particular runtime. One that needs Tokio's must be spawned there,
/// and its `JoinHandle` passed here.
///
/// ```
/// assert_eq!(gopark::block_on(async { 6 * 7 }), 42);
/// ```
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    sched::checkpoint();
    let token = Arc::new(Token(Slot::new()));
    let waker = Waker::from(token.clone());
    let mut future = pin!(future.into_future());
    loop {
        if let Poll::Ready(output) = poll_apart(future.as_mut(), &waker) {
            return output;
        }
        if token.0.prepare() {
            park_on(&token.0, WaitReason::Future, Moment::NEVER);
            token.0.finish();
        } else {
            // A future that wakes itself is asking for the others to have a turn.
            sched::gosched();
        }
    }
}

/// Never inlined, so that the thread-locals that a future uses are looked up afresh for each poll.
#[inline(never)]
fn poll_apart<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}
