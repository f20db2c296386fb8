//! The line for the streams of an HTTP/2 connection.
//!
//! hyper has a line of its own, but a request that is given up stays in it with its body, and the first in line is
//! sent all the same. So hyper gets a request only when there is a stream for it.

use super::arrival::Arrival;
use super::task::Tasks;
use super::upload::Upload;
use crate::transport::Transport;
use crate::{lock, push_pruning};
use futures_channel::oneshot;
use gopark_runtime::time;
use hyper::client::conn::http2::Connection;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;
use std::time::Instant;

#[derive(Default)]
pub(super) struct Streams(Mutex<Line>);

#[derive(Default)]
struct Line {
    open: usize,
    /// The server's limit, as the driver last saw it.
    most: usize,
    waiting: VecDeque<oneshot::Sender<Place>>,
    /// When the line last moved.
    last_admission: Option<Instant>,
    /// The responses that hold streams.
    arrivals: Vec<Weak<Arrival>>,
    driver: Option<Waker>,
}

/// The right to have one stream open. `None` if it was never handed out.
pub(super) struct Place(Option<Arc<Streams>>);

/// When the driver ends or is dropped, all who wait are let in, and hyper turns them away.
struct Driving(Arc<Streams>);

impl Streams {
    /// The connection's main task, which alone can read the server's limit.
    pub(super) fn drive(self: Arc<Self>, mut driver: Connection<Transport, Upload, Tasks>) -> impl Future {
        let driving = Driving(self);
        poll_fn(move |context| {
            let Driving(streams) = &driving;
            lock(&streams.0).driver.get_or_insert_with(|| context.waker().clone());
            let outcome = Pin::new(&mut driver).poll(context);
            let most = driver.current_max_send_streams();
            streams.change(|line| line.most = most);
            streams.find_ended_responses();
            outcome
        })
    }

    fn find_ended_responses(&self) {
        let mut line = lock(&self.0);
        let mut arrivals = if line.waiting.is_empty() { return } else { std::mem::take(&mut line.arrivals) };
        drop(line);
        arrivals.retain(|arrival| arrival.upgrade().is_some_and(|arrival| arrival.read_ahead()));
        lock(&self.0).arrivals.append(&mut arrivals);
    }

    pub(super) fn watch(&self, arrival: &Arc<Arrival>) {
        push_pruning(&mut lock(&self.0).arrivals, Arc::downgrade(arrival), |known| known.strong_count() > 0);
        self.review();
    }

    /// Call when a new limit, or the end of a response, may have come from the server.
    pub(super) fn review(&self) {
        let line = lock(&self.0);
        line.driver.iter().filter(|_| !line.waiting.is_empty()).for_each(Waker::wake_by_ref);
    }

    /// Calls `f` with the number of open streams, which cannot change meanwhile.
    pub(super) fn with_open(&self, f: impl FnOnce(usize)) {
        f(lock(&self.0).open);
    }

    pub(super) fn last_admission(&self) -> Option<Instant> {
        lock(&self.0).last_admission
    }

    /// Dropping the result gives up the place in line.
    pub(super) fn enter(self: &Arc<Self>) -> oneshot::Receiver<Place> {
        let (sender, receiver) = oneshot::channel();
        self.change(|Line { waiting, .. }| {
            if waiting.len() == waiting.capacity() {
                waiting.retain(|waiter| !waiter.is_canceled());
                waiting.reserve(waiting.len());
            }
            waiting.push_back(sender);
        });
        self.review();
        receiver
    }

    /// Makes a change, and then lets in as many as the server allows.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut Line)) {
        let mut line = lock(&self.0);
        change(&mut line);
        while line.open < line.most
            && let Some(waiter) = line.waiting.pop_front()
        {
            (line.open, line.last_admission) = (line.open + 1, Some(time::now()));
            // If the waiter goes at this moment, its place is dropped in here, and needs the lock.
            drop(line);
            let refused = waiter.send(Place(Some(self.clone())));
            line = lock(&self.0);
            if let Err(mut place) = refused {
                (place.0, line.open) = (None, line.open - 1);
            }
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.iter().for_each(|streams| streams.change(|line| line.open -= 1));
    }
}

impl Drop for Driving {
    fn drop(&mut self) {
        self.0.change(|line| line.most = usize::MAX);
    }
}
