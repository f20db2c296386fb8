//! Where a handler hands its response to hyper.
//!
//! There is room for one chunk. A handler with another parks until hyper takes the first, and hyper takes
//! one only when its own buffer has room. So a client that reads slowly slows its handler down.

use super::connection::{Connection, Flag, Order};
use crate::lock;
use crate::patience::Patience;
use gopark_runtime::context::{self, Cancel};
use http::Response;
use hyper::body::{Frame, SizeHint};
use std::io::{self, Cursor, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    head: Option<Response<()>>,
    chunk: Vec<u8>,
    stage: Stage,
    hyper: Option<Waker>,
    handler: Option<Waker>,
    /// Made when it is first asked for.
    context: Option<(context::Context, Cancel)>,
    has_context_ended: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    /// There is more to come.
    #[default]
    Open,
    /// Nothing follows the chunk.
    Complete,
    /// The handler failed part of the way through, and the client must be able to tell.
    Cut,
    /// hyper has dropped its end.
    Abandoned,
}

/// What a handler sends in one step.
pub(super) struct Parcel {
    pub(super) head: Option<Response<()>>,
    pub(super) chunk: Vec<u8>,
    pub(super) stage: Stage,
}

impl Parcel {
    pub(super) fn empty(stage: Stage) -> Parcel {
        Parcel { head: None, chunk: Vec::new(), stage }
    }
}

pub(super) fn client_left() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the client has gone")
}

pub(super) fn too_slow() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the response was not sent in time")
}

impl Exchange {
    pub(super) fn new(connection: Arc<Connection>) -> Arc<Exchange> {
        Arc::new(Exchange { connection, state: Mutex::default() })
    }

    /// Parks until a chunk may be delivered.
    pub(super) fn wait_for_room(&self, patience: Patience) -> io::Result<()> {
        let room = self.connection.wait_for_client(gopark_runtime::time::now(), patience, |context| {
            let mut state = lock(&self.state);
            if state.stage == Stage::Abandoned {
                return Poll::Ready(Err(client_left()));
            }
            if state.chunk.is_empty() {
                return Poll::Ready(Ok(()));
            }
            state.handler = Some(context.waker().clone());
            Poll::Pending
        });
        room.unwrap_or_else(|| Err(too_slow()))
    }

    /// A parcel with a chunk needs room, which the first one always has.
    pub(super) fn deliver(&self, parcel: Parcel) {
        deliver(lock(&self.state), parcel);
    }

    /// Ends the request's context, and then its handler, with the last parcel.
    pub(super) fn conclude(&self, last: Parcel) {
        let mut state = lock(&self.state);
        if state.context.is_some() {
            end_context(state);
            state = lock(&self.state);
        }
        state.has_context_ended = true;
        self.connection.end_handler();
        // Under HTTP/1 the task that polls the exchange is the driver.
        if !deliver(state, last) || self.connection.has(Flag::Http2) {
            self.connection.wake_driver();
        }
    }

    pub(super) fn context(&self) -> context::Context {
        let mut state = lock(&self.state);
        if let Some((context, _)) = &state.context {
            return context.clone();
        }
        let (context, cancel) = self.connection.context.with_cancel();
        if !state.has_context_ended {
            state.context = Some((context.clone(), cancel));
            drop(state);
            // Under HTTP/2 hyper reads all the time.
            if !self.connection.has(Flag::Http2) {
                self.connection.order(Order::WatchForEnd);
            }
        }
        context
    }

    pub(super) fn is_abandoned(&self) -> bool {
        lock(&self.state).stage == Stage::Abandoned
    }
}

/// Says whether it woke hyper.
fn deliver(mut state: MutexGuard<'_, State>, Parcel { head, chunk, stage }: Parcel) -> bool {
    if state.stage != Stage::Open {
        return false;
    }
    if head.is_some() {
        state.head = head;
    }
    if !chunk.is_empty() {
        state.chunk = chunk;
    }
    state.stage = stage;
    let hyper = state.hyper.take();
    drop(state);
    hyper.map(Waker::wake).is_some()
}

fn end_context(mut state: MutexGuard<'_, State>) {
    state.has_context_ended = true;
    let context = state.context.take();
    // Cancelling runs users' code.
    drop(state);
    drop(context);
}

/// hyper's end of an exchange. Dropping it before the response is complete tells the handler that the client left.
pub(super) struct Receiver {
    exchange: Arc<Exchange>,
    has_it_all: bool,
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if self.has_it_all {
            return;
        }
        let mut state = lock(&self.exchange.state);
        if state.stage == Stage::Open {
            state.stage = Stage::Abandoned;
            // First, since a callback of the context may wait for the handler.
            state.handler.take().into_iter().for_each(Waker::wake);
            end_context(state);
        }
    }
}

/// The future of a response's head.
pub(super) struct Reply(Option<Receiver>);

impl Reply {
    pub(super) fn new(exchange: Arc<Exchange>) -> Reply {
        Reply(Some(Receiver { exchange, has_it_all: false }))
    }
}

impl Future for Reply {
    type Output = io::Result<Response<Outgoing>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = lock(&self.0.as_ref().expect("polled after it was ready").exchange.state);
        let Some(head) = state.head.take() else {
            if state.stage == Stage::Cut {
                return Poll::Ready(Err(handler_failed()));
            }
            state.hyper = Some(context.waker().clone());
            return Poll::Pending;
        };
        let whole = (state.stage == Stage::Complete).then(|| mem::take(&mut state.chunk));
        drop(state);
        let mut receiver = self.0.take().expect("it was there above");
        receiver.has_it_all = whole.is_some();
        Poll::Ready(Ok(head.map(|()| match whole {
            Some(bytes) => Outgoing::Whole(bytes),
            None => Outgoing::Stream { receiver, has_paused: false },
        })))
    }
}

/// A response's body.
pub(super) enum Outgoing {
    Whole(Vec<u8>),
    Stream { receiver: Receiver, has_paused: bool },
}

impl hyper::body::Body for Outgoing {
    type Data = Cursor<Vec<u8>>;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Self::Data>>>> {
        let frame = |chunk| Poll::Ready(Some(Ok(Frame::data(Cursor::new(chunk)))));
        let (exchange, has_paused) = match &mut *self {
            Outgoing::Whole(bytes) if bytes.is_empty() => return Poll::Ready(None),
            Outgoing::Whole(bytes) => return frame(mem::take(bytes)),
            Outgoing::Stream { receiver, has_paused } => (&receiver.exchange, has_paused),
        };
        let mut state = lock(&exchange.state);
        if !state.chunk.is_empty() {
            let (chunk, handler) = (mem::take(&mut state.chunk), state.handler.take());
            drop(state);
            handler.into_iter().for_each(Waker::wake);
            return frame(chunk);
        }
        match state.stage {
            Stage::Open => state.hyper = Some(context.waker().clone()),
            Stage::Complete => return Poll::Ready(None),
            // On an error hyper drops what it has buffered. A pause lets it write that first.
            _ if !mem::replace(has_paused, true) => context.waker().wake_by_ref(),
            _ => return Poll::Ready(Some(Err(handler_failed()))),
        }
        Poll::Pending
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Outgoing::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Outgoing::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Outgoing::Stream { .. } => SizeHint::default(),
        }
    }
}

fn handler_failed() -> io::Error {
    io::Error::other("the handler failed")
}
