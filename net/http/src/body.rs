//! `Body`: the content of a message, as a reader.

use crate::failure::Failure;
use crate::patience::Patience;
use crate::server::{Inflow, Piece};
use bytes::{Buf, Bytes};
use http::{HeaderMap, StatusCode};
use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How much is asked of a reader at once.
const READ_SIZE: usize = 32 * 1024;
const DEFAULT_LIMIT: u64 = 10 << 20;

/// The content of a message. Reading it parks until more has arrived.
///
/// A body that was cut short gives an error, never an early end. Once a read from the peer has failed, every later
/// one does.
///
/// An HTTP/1 body also fails on a malformed chunk size, trailer or line end, such as a bare LF, and after 1 MiB of
/// framing with no content or 64 KiB of trailers. `100 Continue` is sent at the first read. If a handler leaves over
/// 256 KiB unread, an HTTP/1 connection closes after the response. So it does if a chunked body is still coming, and was
/// dropped before the response began.
///
/// ```
/// let body = gopark::http::Body::from("hello");
/// assert_eq!(body.content_length(), Some(5));
/// assert_eq!(std::io::read_to_string(body)?, "hello");
/// # std::io::Result::Ok(())
/// ```
#[derive(Default)]
pub struct Body {
    /// Taken from the source, and not yet read.
    chunk: Bytes,
    source: Source,
    length: Option<u64>,
    /// How many bytes have been taken from the source.
    taken: u64,
    limit: Option<u64>,
    patience: Patience,
    trailers: Option<Box<HeaderMap>>,
    /// Whether somebody has asked for `limit`, or it is the server's default.
    is_limit_chosen: bool,
}

#[derive(Default)]
enum Source {
    #[default]
    Ended,
    Peer(Box<Inflow>),
    /// The mutex is never locked. It makes `Body` `Sync`.
    Reader(Mutex<Box<dyn Read + Send>>),
    Failed(Box<Failure>),
}

impl Body {
    /// A body with nothing in it.
    pub fn empty() -> Body {
        Body::default()
    }

    /// A body of unknown length that reads from `reader`.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Body {
        Body { source: Source::Reader(Mutex::new(Box::new(reader))), ..Body::default() }
    }

    /// The body of a request to our server. It has no inflow if it is known to be empty.
    pub(crate) fn of_request(
        inflow: Option<Box<Inflow>>,
        chosen_limit: Option<Option<u64>>,
        patience: Patience,
    ) -> Body {
        let length = inflow.as_ref().and_then(|inflow| inflow.length);
        let (source, limit) = (inflow.map_or(Source::Ended, Source::Peer), chosen_limit.unwrap_or(Some(DEFAULT_LIMIT)));
        Body { source, length, limit, patience, is_limit_chosen: chosen_limit.is_some(), ..Body::default() }
    }

    /// The length of the whole body, if it was declared or has been reached.
    pub fn content_length(&self) -> Option<u64> {
        if matches!(self.source, Source::Ended) { Some(self.taken) } else { self.length }
    }

    /// How much is left to read, if that is known.
    pub(crate) fn unread_length(&self) -> Option<u64> {
        let length = self.content_length().filter(|_| !matches!(self.source, Source::Failed(_)))?;
        Some(length.checked_sub(self.taken)? + self.chunk.len() as u64)
    }

    /// Sets the most bytes that the whole body may have. Reading a longer one gives `FileTooLarge`,
    /// and a handler that returns that error answers 413. It replaces the server's limit, up or down.
    #[doc(alias = "MaxBytesReader")]
    pub fn set_limit(&mut self, bytes: impl Into<Option<u64>>) {
        (self.limit, self.is_limit_chosen) = (bytes.into(), true);
    }

    /// For a reader that keeps nothing.
    pub(crate) fn lift_default_limit(&mut self) {
        self.limit.take_if(|_| !self.is_limit_chosen);
    }

    /// Sets how long one read may wait for the client. It replaces the server's stall time-out, as a stream that may be
    /// quiet for long needs.
    pub fn set_stall_timeout(&mut self, limit: impl Into<Option<Duration>>) {
        self.patience.stall = limit.into();
    }

    /// Sets the moment after which waiting for the peer gives `TimedOut`. It replaces the server's read time-out.
    pub fn set_read_deadline(&mut self, at: Option<Instant>) {
        self.patience.deadline = at;
    }

    /// The header fields that followed the body, once it has been read to its end.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.trailers.as_deref()
    }

    /// Takes the next piece from the source, which may be an empty one. Parks.
    fn take_chunk(&mut self) -> io::Result<()> {
        self.check_limit()?;
        let chunk = match &mut self.source {
            Source::Ended => None,
            Source::Failed(failure) => return Err((**failure).clone().into()),
            Source::Reader(reader) => {
                let piece = read_piece(reader.get_mut().unwrap_or_else(PoisonError::into_inner), READ_SIZE)?;
                Some(piece).filter(|piece| !piece.is_empty())
            }
            Source::Peer(inflow) => match inflow.next(self.patience) {
                // The next look finds out why.
                _ if inflow.is_surrendered() => Some(Bytes::new()),
                Ok(Piece::Content(content)) => Some(content),
                Ok(Piece::End(trailers)) => {
                    self.trailers = trailers.map(Box::new);
                    None
                }
                Err(error) => {
                    let is_late = error.kind() == ErrorKind::TimedOut;
                    let status = if is_late { StatusCode::REQUEST_TIMEOUT } else { StatusCode::BAD_REQUEST };
                    return Err(self.fail(Failure { kind: error.kind(), message: error.to_string(), status }));
                }
            },
        };
        match chunk {
            Some(chunk) => (self.taken, self.chunk) = (self.taken + chunk.len() as u64, chunk),
            None => self.source = Source::Ended,
        }
        Ok(())
    }

    fn check_limit(&mut self) -> io::Result<()> {
        match self.limit {
            Some(limit) if self.taken.max(self.length.unwrap_or(0)) > limit => {
                Err(self.fail(Failure::too_large(format!("the body is longer than the limit of {limit} bytes"))))
            }
            _ => Ok(()),
        }
    }

    fn fail(&mut self, failure: Failure) -> io::Error {
        if let Source::Peer(inflow) = &self.source {
            inflow.note_failure(&failure);
        }
        (self.chunk, self.source) = (Bytes::new(), Source::Failed(Box::new(failure.clone())));
        failure.into()
    }
}

/// Reads up to `limit` bytes, which take no more than twice their size in memory. Parks if the reader does.
pub(crate) fn read_piece(reader: &mut dyn Read, limit: usize) -> io::Result<Bytes> {
    let mut buffer = vec![0; limit];
    loop {
        match reader.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
            Ok(count) if count < limit / 2 => return Ok(Bytes::copy_from_slice(&buffer[..count])),
            Ok(count) => return Ok(Bytes::from(buffer).slice(..count)),
        }
    }
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        loop {
            if matches!(&self.source, Source::Peer(inflow) if inflow.is_surrendered()) {
                let message = "the connection has been hijacked, and the rest of the body is read from it".into();
                let status = StatusCode::INTERNAL_SERVER_ERROR;
                return Err(self.fail(Failure { kind: ErrorKind::InvalidInput, message, status }));
            }
            if !self.chunk.is_empty() || matches!(self.source, Source::Ended) {
                break;
            }
            self.take_chunk()?;
        }
        self.check_limit()?;
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count.min(self.chunk.len()));
        if let Source::Peer(inflow) = &self.source {
            inflow.consume(count);
        }
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

/// `Read::read`, for one that is `BufRead`.
pub(crate) fn read_buffered(reader: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    if buffer.is_empty() {
        return Ok(0);
    }
    let count = reader.fill_buf()?.read(buffer)?;
    reader.consume(count);
    Ok(count)
}

macro_rules! body_from {
    ($($bytes:ty),*) => {$(
        impl From<$bytes> for Body {
            fn from(bytes: $bytes) -> Body {
                let chunk = Bytes::from(bytes);
                Body { taken: chunk.len() as u64, chunk, ..Body::default() }
            }
        }
    )*};
}

body_from!(Vec<u8>, String, &'static [u8], &'static str);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("content_length", &self.content_length()).finish_non_exhaustive()
    }
}
