//! Running a future on a goroutine.

use crate::clock::Moment;
use crate::sched;
use crate::wait::{Slot, WaitReason, park_on, slot_waker};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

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
    let token = Arc::new(Slot::new());
    let waker = slot_waker(token.clone());
    let mut future = pin!(future.into_future());
    loop {
        if let Poll::Ready(output) = poll_apart(future.as_mut(), &waker) {
            return output;
        }
        if token.prepare() {
            park_on(&token, WaitReason::Future, Moment::NEVER);
            token.finish();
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
