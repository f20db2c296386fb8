//! Running hyper's futures: beside the caller, and under a context.

use super::streams::Streams;
use gopark_runtime::context::Context;
use gopark_runtime::time::{self, Sleep};
use gopark_runtime::{Handle, JoinHandle, block_on};
use std::error::Error;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::iter;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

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

/// What ends a request's waits for its server.
#[derive(Clone)]
pub(super) struct Bounds {
    pub(super) context: Context,
    /// How long a wait may last with no progress.
    pub(super) stall: Option<Duration>,
}

impl Bounds {
    /// Like [`wait`], but also fails when the server stalls. `progress` says when the upload last moved.
    pub(super) fn wait<T>(
        &self,
        future: impl Future<Output = T>,
        progress: impl Fn() -> Option<Instant>,
    ) -> io::Result<T> {
        let (mut future, mut timer) = (pin!(future), None);
        let patiently = poll_fn(|task| {
            let outcome = future.as_mut().poll(task);
            let Some(stall) = self.stall.filter(|_| outcome.is_pending()) else { return outcome.map(Ok) };
            loop {
                ready!(Pin::new(timer.get_or_insert_with(|| Sleep::new(stall))).poll(task));
                match progress().map(time::since).filter(|quiet| *quiet < stall) {
                    Some(quiet) => timer = Some(Sleep::new(stall - quiet)),
                    None => break,
                }
            }
            let why = format!("the server has made no progress for {stall:?}, the client's stall_timeout");
            Poll::Ready(Err(io::Error::new(ErrorKind::TimedOut, why)))
        });
        wait(&self.context, patiently)?
    }
}

/// Runs the tasks of one connection, until the context of its life ends.
#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) runtime: Handle,
    pub(super) life: Context,
    pub(super) streams: Arc<Streams>,
}

impl Tasks {
    pub(super) fn start(&self, task: impl Future + Send + 'static) -> JoinHandle<()> {
        let life = self.life.clone();
        self.runtime.go(move || drop(wait(&life, task)))
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        let (mut task, streams) = (Box::pin(task), self.streams.clone());
        self.start(poll_fn(move |context| {
            let outcome = task.as_mut().poll(context);
            // This may be the task that reads from the server.
            streams.review();
            outcome
        }));
    }
}

/// hyper's timers, for its pings.
pub(super) struct Clock;

struct Alarm(Sleep);

impl Future for Alarm {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl hyper::rt::Sleep for Alarm {}

impl hyper::rt::Timer for Clock {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Alarm(Sleep::new(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Alarm(Sleep::until(deadline)))
    }

    fn now(&self) -> Instant {
        time::now()
    }
}

/// One of hyper's errors, with the kind and the words of its causes.
pub(super) fn io_error(error: &hyper::Error) -> io::Error {
    let causes = || iter::successors(Some(error as &dyn Error), |&error| error.source());
    let kind = match causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => cause.kind(),
        None if error.is_parse() => ErrorKind::InvalidData,
        None if error.is_incomplete_message() => ErrorKind::UnexpectedEof,
        None => ErrorKind::ConnectionAborted,
    };
    io::Error::new(kind, causes().map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
