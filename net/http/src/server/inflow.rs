//! A request's body on its way from the client to the handler's `Body`.

use super::exchange::Exchange;
use super::{http1, http2};
use crate::HeaderMap;
use crate::failure::Failure;
use crate::patience::Patience;
use bytes::Bytes;
use gopark_runtime::time;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

/// A client that sends less than this is not taken to be making progress.
const PROGRESS: usize = 1024;

pub(crate) struct Inflow {
    exchange: Arc<Exchange>,
    feed: Feed,
    pub(crate) length: Option<u64>,
    /// How much has come since the client last made progress, and how long that was waited for.
    since_progress: (usize, Duration),
}

pub(super) enum Feed {
    Http1(http1::Feed),
    Http2(http2::Feed),
}

pub(crate) enum Piece {
    Content(Bytes),
    /// With the trailers, if there were any.
    End(Option<HeaderMap>),
}

impl Inflow {
    pub(super) fn new(exchange: &Arc<Exchange>, feed: Feed, length: Option<u64>) -> Box<Inflow> {
        Box::new(Inflow { exchange: exchange.clone(), feed, length, since_progress: Default::default() })
    }

    /// Parks.
    pub(crate) fn next(&mut self, patience: Patience) -> io::Result<Piece> {
        let (bytes, waited) = self.since_progress;
        let since = time::now() - waited;
        let piece = self.exchange.connection.wait_for_client(since, || match &mut self.feed {
            Feed::Http1(feed) => feed.next(patience),
            Feed::Http2(feed) => feed.next(&self.exchange, patience),
        })?;
        if let Piece::Content(content) = &piece {
            let bytes = bytes + content.len();
            self.since_progress = if bytes < PROGRESS { (bytes, time::since(since)) } else { Default::default() };
        }
        Ok(piece)
    }

    /// Call as the handler reads the last piece. What it has not read goes in front of a hijacked connection.
    pub(crate) fn consume(&self, count: usize) {
        if let Feed::Http1(feed) = &self.feed {
            feed.consume(count);
        }
    }

    pub(crate) fn note_failure(&self, failure: &Failure) {
        self.exchange.failure.get_or_init(|| Box::new(failure.clone()));
    }

    /// Whether a hijack has taken the rest.
    pub(crate) fn is_surrendered(&self) -> bool {
        matches!(&self.feed, Feed::Http1(feed) if feed.is_surrendered())
    }
}

pub(super) fn too_slow() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the body did not arrive in time")
}
