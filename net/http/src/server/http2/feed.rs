//! An HTTP/2 request's body.
//!
//! `h2` keeps each unread frame apart, at a cost of hundreds of bytes, and ends the connection when that has grown too
//! large. So the connection's goroutine now and then gathers the frames that no handler is waiting for.

use crate::patience::Patience;
use crate::server::exchange::Exchange;
use crate::server::inflow::{self, Piece};
use crate::{HeaderMap, StatusCode, fields, header, lock, push_pruning};
use bytes::BytesMut;
use gopark_runtime::time;
use h2::RecvStream;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

const GATHERING_PERIOD: Duration = Duration::from_millis(2);

pub(in crate::server) struct Feed {
    queue: Arc<Mutex<Queue>>,
    owes_continue: bool,
}

struct Queue {
    body: RecvStream,
    /// It still counts against the stream's window.
    gathered: BytesMut,
    /// `h2` has the handler's waker, which gathering would replace.
    is_awaited: bool,
}

/// The bodies of one connection.
#[derive(Default)]
pub(super) struct Feeds {
    queues: Vec<Weak<Mutex<Queue>>>,
    last_gathering: Option<Instant>,
}

impl Feeds {
    pub(super) fn open(&mut self, body: RecvStream, headers: &HeaderMap) -> Feed {
        let queue = Arc::new(Mutex::new(Queue { body, gathered: BytesMut::new(), is_awaited: false }));
        push_pruning(&mut self.queues, Arc::downgrade(&queue), |known| known.strong_count() > 0);
        Feed { queue, owes_continue: fields::lists(headers, header::EXPECT, "100-continue") }
    }

    /// Call after each poll of the connection.
    pub(super) fn gather(&mut self) {
        if !self.queues.is_empty() && self.last_gathering.is_none_or(|at| time::since(at) >= GATHERING_PERIOD) {
            self.queues.retain(|queue| queue.upgrade().inspect(|queue| lock(queue).gather()).is_some());
            self.last_gathering = Some(time::now());
        }
    }
}

impl Queue {
    /// `h2` tells of an end or a failure again when the handler asks.
    fn gather(&mut self) {
        while !self.is_awaited
            && let Poll::Ready(Some(Ok(content))) = self.body.poll_data(&mut Context::from_waker(Waker::noop()))
        {
            self.gathered.extend_from_slice(&content);
        }
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Piece, h2::Error>> {
        let content = match self.gathered.is_empty() {
            true => ready!(self.body.poll_data(context)).transpose()?,
            false => Some(mem::take(&mut self.gathered).freeze()),
        };
        let Some(content) = content else { return self.body.poll_trailers(context).map_ok(Piece::End) };
        Poll::Ready(self.body.flow_control().release_capacity(content.len()).map(|()| Piece::Content(content)))
    }
}

impl Feed {
    /// Parks.
    pub(in crate::server) fn next(&mut self, exchange: &Exchange, patience: Patience) -> io::Result<Piece> {
        if mem::take(&mut self.owes_continue) {
            // If the client has gone, the read says so.
            let _ = exchange.send_interim(StatusCode::CONTINUE, HeaderMap::new());
        }
        let next = patience.wait(|context| {
            let mut queue = lock(&self.queue);
            let piece = queue.poll_piece(context);
            queue.is_awaited = piece.is_pending();
            piece
        });
        next.ok_or_else(inflow::too_slow)?.map_err(|error| {
            let kind = error.get_io().map_or(ErrorKind::ConnectionAborted, io::Error::kind);
            io::Error::new(kind, format!("the body was cut short: {error}"))
        })
    }
}
