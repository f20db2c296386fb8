//! Running futures: beside the caller, and under a context.

use gopark_runtime::context::Context;
use gopark_runtime::{Handle, JoinHandle, block_on};
use std::future::poll_fn;
use std::pin::pin;
use std::{io, thread};

/// Parks until `future` is ready, or drops it and fails when `context` ends.
pub(super) fn wait<T>(context: &Context, future: impl Future<Output = T>) -> io::Result<T> {
    let (mut future, mut watching) = (pin!(future), None);
    block_on(poll_fn(|task| {
        context.check()?;
        let outcome = future.as_mut().poll(task);
        if outcome.is_pending() && watching.is_none() {
            let waker = task.waker().clone();
            watching = Some(context.on_done(|| waker.wake()));
        }
        outcome.map(Ok)
    }))
}

/// Runs `work` on a goroutine, or on a thread if the caller has no runtime.
///
/// If no thread can be had, `work` is dropped, and whoever waits for it sees a closed channel.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    match Handle::current() {
        Some(runtime) => Some(runtime.go(work)),
        None => {
            let _ = thread::Builder::new().name("gopark-http".into()).spawn(work);
            None
        }
    }
}

/// Runs the tasks of one connection, until the context of its life ends.
#[derive(Clone)]
pub(super) struct Tasks(pub(super) Context);

impl Tasks {
    pub(super) fn start(&self, task: impl Future + Send + 'static) -> Option<JoinHandle<()>> {
        let life = self.0.clone();
        spawn(move || drop(wait(&life, task)))
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.start(task);
    }
}
