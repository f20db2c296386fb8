//! `RequestBody`.

use super::{ResponseBody, invalid};
use crate::Body;
use crate::body::read_piece;
use bytes::Bytes;
use http::HeaderMap;
use std::io::{self, Read};
use std::{fmt, mem};

/// How much is asked of a reader, or given to hyper, at once.
pub(super) const PIECE_SIZE: usize = 64 * 1024;

/// What a client sends: `()`, bytes, a string, a reader, or the [`Body`] of a request that is being passed on.
///
/// Bytes and strings can be sent again, after a redirect or on a new connection. The others are
/// streamed, once.
pub struct RequestBody(pub(super) Content);

pub(super) enum Content {
    Bytes(Bytes),
    Stream(Stream),
    /// A stream that has been given to hyper.
    Spent,
}

pub(super) struct Stream {
    reader: Box<dyn Source>,
    /// How much is left, if the length was declared.
    pub(super) left: Option<u64>,
}

/// A reader, and what follows its end.
trait Source: Read + Send {
    fn trailers(&mut self) -> HeaderMap;
}

struct WithTrailers<R, F>(R, Option<F>);

impl<R: Read, F> Read for WithTrailers<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: Read + Send, F: FnOnce(&mut R) -> HeaderMap + Send> Source for WithTrailers<R, F> {
    fn trailers(&mut self) -> HeaderMap {
        self.1.take().map(|make| make(&mut self.0)).unwrap_or_default()
    }
}

impl RequestBody {
    /// Streams from `reader`, which may park. It goes in chunks, unless the request has a `Content-Length`.
    ///
    /// Another length than the declared one is an error, and the reader's own error is the request's. The reader runs
    /// on the background runtime, while the response arrives.
    pub fn from_reader(reader: impl Read + Send + 'static) -> RequestBody {
        RequestBody::with_trailers(reader, |_| HeaderMap::new())
    }

    /// Like [`RequestBody::from_reader`], and at the reader's end sends what `trailers` gives.
    ///
    /// HTTP/1 sends only the fields that the request's `Trailer` header names.
    #[doc(alias = "Trailer")]
    pub fn with_trailers<R: Read + Send + 'static>(
        reader: R,
        trailers: impl FnOnce(&mut R) -> HeaderMap + Send + 'static,
    ) -> RequestBody {
        RequestBody::stream(WithTrailers(reader, Some(trailers)), None)
    }

    fn stream(reader: impl Source + 'static, left: Option<u64>) -> RequestBody {
        if left == Some(0) {
            return RequestBody::default();
        }
        RequestBody(Content::Stream(Stream { reader: Box::new(reader), left }))
    }

    pub(super) fn length(&self) -> Option<u64> {
        match &self.0 {
            Content::Bytes(bytes) => Some(bytes.len() as u64),
            Content::Stream(stream) => stream.left,
            Content::Spent => None,
        }
    }

    /// Parks.
    pub(super) fn declare_length(&mut self, declared: u64) -> io::Result<()> {
        if let Content::Stream(stream) = &mut self.0 {
            // hyper would never ask for a body of no length, so this is the only chance to check it.
            if *stream.left.get_or_insert(declared) == 0 {
                self.0 = Content::Bytes(stream.next()?);
            }
        }
        match self.length() {
            Some(length) if length != declared => {
                Err(invalid(format!("Content-Length is {declared}, but the body has {length} bytes")))
            }
            _ => Ok(()),
        }
    }

    /// Takes a stream out, and only copies bytes.
    pub(super) fn take(&mut self) -> Content {
        match &self.0 {
            Content::Bytes(bytes) => Content::Bytes(bytes.clone()),
            _ => mem::replace(&mut self.0, Content::Spent),
        }
    }

    pub(super) fn is_repeatable(&self) -> bool {
        matches!(self.0, Content::Bytes(_))
    }
}

impl Default for RequestBody {
    fn default() -> RequestBody {
        RequestBody(Content::Bytes(Bytes::new()))
    }
}

impl From<()> for RequestBody {
    fn from((): ()) -> RequestBody {
        RequestBody::default()
    }
}

macro_rules! from_each {
    ($($type:ty),* => |$value:ident| $body:expr) => {$(
        impl From<$type> for RequestBody {
            fn from($value: $type) -> RequestBody {
                $body
            }
        }
    )*};
}

from_each!(Vec<u8>, String => |owned| RequestBody(Content::Bytes(owned.into())));
from_each!(&[u8], &str => |borrowed| Vec::from(borrowed).into());
macro_rules! from_passed_on {
    ($($type:ty),*) => {$(
        from_each!($type => |body| {
            let (length, trailers) = (body.unread_length(), |body: &mut $type| body.trailers().cloned().unwrap_or_default());
            RequestBody::stream(WithTrailers(body, Some(trailers)), length)
        });
    )*};
}

from_passed_on!(Body, ResponseBody);

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("length", &self.length()).finish_non_exhaustive()
    }
}

impl Stream {
    /// Call at the end.
    pub(super) fn trailers(&mut self) -> HeaderMap {
        self.reader.trailers()
    }

    /// The next piece, which is empty at the end. Parks.
    pub(super) fn next(&mut self) -> io::Result<Bytes> {
        let chunk = read_piece(&mut self.reader, PIECE_SIZE)?;
        let Some(left) = self.left else { return Ok(chunk) };
        let left = left.checked_sub(chunk.len() as u64);
        self.left = left;
        match left {
            Some(1..) if chunk.is_empty() => Err(invalid("the body is shorter than its Content-Length")),
            Some(1..) => Ok(chunk),
            // Looked for before the last piece goes, or the server would take a part for the whole.
            Some(0) if read_piece(&mut self.reader, 1)?.is_empty() => Ok(chunk),
            _ => Err(invalid("the body is longer than its Content-Length")),
        }
    }
}
