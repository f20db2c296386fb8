//! A request's body on its way from hyper to the handler. If the connection is hijacked, what the handler has not
//! read goes back in front of it.

use super::connection::Connection;
use crate::lock;
use crate::patience::Patience;
use bytes::{Buf, Bytes};
use gopark_runtime::time;
use hyper::body::{Body as _, Frame, Incoming};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A client that sends less than this is not taken to be making progress.
const PROGRESS: usize = 1024;
/// How long a hijack waits for the last chunk of a body, which usually came with its head.
const LAST_CHUNK_LIMIT: Duration = Duration::from_millis(100);

type Next = Option<hyper::Result<Frame<Bytes>>>;

pub(crate) struct Inflow {
    pub(crate) length: Option<u64>,
    connection: Arc<Connection>,
    state: Mutex<State>,
}

struct State {
    /// `None` after a hijack.
    incoming: Option<Incoming>,
    /// What a hijack took from hyper, and could not use.
    ahead: Next,
    /// What the `Body` has of the last frame.
    unread: Bytes,
    has_ended: bool,
    /// How much has come since the client last made progress, and how long that was waited for.
    since_progress: (usize, Duration),
}

impl Inflow {
    pub(super) fn new(incoming: Incoming, connection: &Arc<Connection>) -> Option<Arc<Inflow>> {
        (!incoming.is_end_stream()).then(|| {
            let length = incoming.size_hint().exact();
            let state = State {
                incoming: Some(incoming),
                ahead: None,
                unread: Bytes::new(),
                has_ended: false,
                since_progress: Default::default(),
            };
            Arc::new(Inflow { length, connection: connection.clone(), state: Mutex::new(state) })
        })
    }

    /// Gives `None` when the time is up. Parks.
    pub(crate) fn next_frame(&self, patience: Patience) -> Option<Next> {
        let since = time::now() - lock(&self.state).since_progress.1;
        self.connection.wait_for_client(since, patience, |context| {
            let mut state = lock(&self.state);
            state.poll_frame(context).map_ok(|frame| {
                state.unread = frame.data_ref().cloned().unwrap_or_default();
                self.connection.allowance.credit(state.unread.len());
                let bytes = state.since_progress.0 + state.unread.len();
                state.since_progress = if bytes < PROGRESS { (bytes, time::since(since)) } else { Default::default() };
                frame
            })
        })
    }

    pub(crate) fn consume(&self, count: usize) {
        let unread = &mut lock(&self.state).unread;
        unread.advance(count.min(unread.len()));
    }

    pub(crate) fn is_surrendered(&self) -> bool {
        lock(&self.state).incoming.is_none()
    }

    /// hyper has taken the framing off a chunked body, so none of that may be left. Parks.
    pub(super) fn check_can_surrender(&self) -> io::Result<()> {
        let has_ended = |context: &mut Context<'_>| {
            let mut state = lock(&self.state);
            if state.unread.is_empty() {
                state.ahead = std::task::ready!(state.poll_frame(context));
            }
            Poll::Ready(state.unread.is_empty() && state.ahead.is_none())
        };
        let patience = Patience { deadline: None, stall: Some(LAST_CHUNK_LIMIT) };
        if self.length.is_some() || patience.wait(has_ended) == Some(true) {
            return Ok(());
        }
        Err(io::Error::new(ErrorKind::InvalidInput, "cannot hijack a connection until its chunked body has been read"))
    }

    /// What has arrived and not been read. Call it once hyper has let go of the connection.
    pub(super) fn surrender(&self) -> Vec<u8> {
        let mut state = lock(&self.state);
        let mut bytes = state.unread.to_vec();
        while let Poll::Ready(Some(Ok(frame))) = state.poll_frame(&mut Context::from_waker(Waker::noop())) {
            bytes.extend(frame.into_data().unwrap_or_default());
        }
        state.incoming = None;
        bytes
    }
}

impl State {
    fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<Next> {
        let next = match (self.ahead.take(), &mut self.incoming) {
            (None, Some(incoming)) => std::task::ready!(Pin::new(incoming).poll_frame(context)),
            (ahead, _) => ahead,
        };
        self.has_ended |= next.is_none();
        Poll::Ready(next)
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        let State { incoming, has_ended, unread, .. } = &*lock(&self.state);
        if !(*has_ended || unread.is_empty() && incoming.as_ref().is_none_or(Incoming::is_end_stream)) {
            self.connection.has_lost_body.store(true, Relaxed);
        }
    }
}
