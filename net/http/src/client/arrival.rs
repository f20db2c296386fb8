//! A response's body as hyper delivers it.
//!
//! An HTTP/2 stream is free once the server has sent all of it, but hyper shows that only to a reader. So while
//! requests wait for streams, bodies that nobody is reading are read ahead to find their ends.

use super::streams::Place;
use crate::lock;
use crate::transport::Allowance;
use bytes::Bytes;
use hyper::body::{Body as _, Frame, Incoming};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

const MOST_AHEAD: usize = 1 << 20;
/// What a frame is taken to cost beside its data.
const FRAME_SIZE: usize = 128;

type Next = Option<hyper::Result<Frame<Bytes>>>;

pub(super) struct Arrival(Mutex<State>);

struct State {
    /// `None` once the request's context has ended.
    incoming: Option<Incoming>,
    allowance: Arc<Allowance>,
    ahead: VecDeque<Next>,
    data_ahead: usize,
    /// hyper has the reader's waker, which reading ahead would replace.
    is_awaited: bool,
    place: Option<Arc<Place>>,
}

fn data_in(next: &Next) -> usize {
    next.iter().flatten().filter_map(Frame::data_ref).map(Bytes::len).sum()
}

impl Arrival {
    pub(super) fn new(incoming: Incoming, allowance: Arc<Allowance>, place: Option<Arc<Place>>) -> Arc<Arrival> {
        let incoming = Some(incoming);
        let state = State { incoming, allowance, ahead: VecDeque::new(), data_ahead: 0, is_awaited: false, place };
        Arc::new(Arrival(Mutex::new(state)))
    }

    pub(super) fn poll_frame(&self, context: &mut Context<'_>) -> Poll<Next> {
        let mut state = lock(&self.0);
        let Some(next) = state.ahead.pop_front() else {
            let next = state.poll_hyper(context);
            state.is_awaited = next.is_pending();
            return next;
        };
        state.data_ahead -= data_in(&next);
        Poll::Ready(next)
    }

    /// How much is still to be taken, if that is known.
    pub(super) fn length(&self) -> Option<u64> {
        let state = lock(&self.0);
        Some(state.incoming.as_ref()?.size_hint().exact()? + state.data_ahead as u64)
    }

    pub(super) fn is_at_end(&self) -> bool {
        let state = lock(&self.0);
        state.ahead.is_empty() && state.incoming.as_ref().is_some_and(Incoming::is_end_stream)
    }

    /// Frees the stream, and all that has not been read.
    pub(super) fn abandon(&self) {
        let mut state = lock(&self.0);
        let _freed = (state.incoming.take(), std::mem::take(&mut state.ahead), state.place.take());
        drop(state);
    }

    /// Returns whether it still holds a stream.
    pub(super) fn read_ahead(&self) -> bool {
        let mut state = lock(&self.0);
        while state.place.is_some()
            && !state.is_awaited
            && state.data_ahead + state.ahead.len() * FRAME_SIZE < MOST_AHEAD
            && let Poll::Ready(next) = state.poll_hyper(&mut Context::from_waker(Waker::noop()))
        {
            state.data_ahead += data_in(&next);
            state.ahead.push_back(next);
        }
        state.place.is_some()
    }
}

impl State {
    fn poll_hyper(&mut self, context: &mut Context<'_>) -> Poll<Next> {
        // The reader is woken by the context too.
        let Some(incoming) = &mut self.incoming else { return Poll::Pending };
        let next = ready!(Pin::new(incoming).poll_frame(context));
        self.allowance.credit(data_in(&next));
        self.place.take_if(|_| !matches!(next, Some(Ok(_))));
        Poll::Ready(next)
    }
}
