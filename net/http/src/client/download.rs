//! `ResponseBody`.

use super::arrival::Arrival;
use super::connect::Link;
use super::pool::Pool;
use super::task::Bounds;
use super::upload::UploadHandle;
use crate::body::io_error;
use bytes::{Buf, Bytes};
use gopark_runtime::context::Cancel;
use http::HeaderMap;
use std::fmt;
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A redirect's body is read, to keep its connection, if it is declared to be no longer than this.
const WORTH_READING: u64 = 4096;
/// And if it comes this soon.
const WORTH_WAITING: Duration = Duration::from_millis(100);

/// The content of a response. Reading it parks until more has arrived, and fails when the request's
/// context or a time-out ends. A body that was cut short gives an error, never an early end.
///
/// Read it to its end, and the connection serves another request. Drop it sooner, and an HTTP/1
/// connection is closed.
pub struct ResponseBody {
    /// Received, and not yet read.
    chunk: Bytes,
    state: State,
    length: Option<u64>,
    trailers: Option<Box<HeaderMap>>,
    /// The client's time-out, which lasts as long as the body.
    _timeout: Option<Cancel>,
}

enum State {
    Receiving(Box<Receiving>),
    Ended,
    Failed(ErrorKind, String),
}

struct Receiving {
    arrival: Arc<Arrival>,
    bounds: Bounds,
    link: Link,
    pool: Weak<Pool>,
    upload: UploadHandle,
}

impl ResponseBody {
    pub(super) fn new(
        arrival: Arc<Arrival>,
        bounds: &Bounds,
        link: Link,
        pool: &Arc<Pool>,
        upload: UploadHandle,
    ) -> Self {
        let (length, has_ended) = (arrival.length(), arrival.is_at_end());
        let receiving = Receiving { arrival, bounds: bounds.clone(), link, pool: Arc::downgrade(pool), upload };
        let state = State::Receiving(Box::new(receiving));
        let mut body = ResponseBody { chunk: Bytes::new(), state, length, trailers: None, _timeout: None };
        if has_ended {
            body.end();
        }
        body
    }

    /// The length of the whole body, if the server declared it. The answer to a HEAD has no body.
    pub fn content_length(&self) -> Option<u64> {
        self.length
    }

    /// The header fields that followed the body, once it has been read to its end.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.trailers.as_deref()
    }

    /// How much is left to read, if that is known.
    pub(super) fn unread_length(&self) -> Option<u64> {
        let to_come = match &self.state {
            State::Receiving(receiving) => receiving.arrival.length()?,
            State::Ended => 0,
            State::Failed(..) => return None,
        };
        Some(to_come + self.chunk.len() as u64)
    }

    pub(super) fn keep(&mut self, timeout: Option<Cancel>) {
        self._timeout = timeout;
    }

    /// Parks.
    pub(super) fn discard(mut self) {
        if let (State::Receiving(receiving), Some(..=WORTH_READING)) = (&mut self.state, self.length) {
            let _cancel;
            (receiving.bounds.context, _cancel) = receiving.bounds.context.with_timeout(WORTH_WAITING);
            // A failure costs only the connection.
            let _ = io::copy(&mut self, &mut io::sink());
        }
    }

    fn end(&mut self) {
        let State::Receiving(receiving) = std::mem::replace(&mut self.state, State::Ended) else { return };
        receiving.upload.detach();
        if let Some(pool) = receiving.pool.upgrade() {
            pool.put(receiving.link);
        }
    }

    /// Takes the next frame, if there can be one. Parks.
    fn receive(&mut self) -> io::Result<()> {
        let Receiving { arrival, bounds, upload, .. } = match &mut self.state {
            State::Receiving(receiving) => &mut **receiving,
            State::Ended => return Ok(()),
            State::Failed(kind, message) => return Err(io::Error::new(*kind, message.clone())),
        };
        let frame = bounds
            .wait(poll_fn(|task| arrival.poll_frame(task)), || upload.last_progress())
            .and_then(|frame| frame.transpose().or_else(|error| upload.check().and(Err(io_error(&error)))));
        // Whoever reads just the declared length never asks for the end, and should free the connection too.
        let has_ended = matches!(frame, Ok(None)) || arrival.is_at_end();
        match frame
            .inspect_err(|error| self.state = State::Failed(error.kind(), error.to_string()))?
            .map(|frame| frame.into_data())
        {
            Some(Ok(data)) => self.chunk = data,
            Some(Err(frame)) => self.trailers = frame.into_trailers().ok().map(Box::new),
            None => {}
        }
        if has_ended {
            self.end();
        }
        Ok(())
    }
}

impl BufRead for ResponseBody {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && !matches!(self.state, State::Ended) {
            self.receive()?;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count.min(self.chunk.len()));
    }
}

impl Read for ResponseBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = if buffer.is_empty() { &[] } else { self.fill_buf()? };
        let count = available.len().min(buffer.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").field("content_length", &self.length).finish_non_exhaustive()
    }
}
