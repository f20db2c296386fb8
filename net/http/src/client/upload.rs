//! The body of a request, and how hyper takes it.

use super::{ResponseBody, invalid, task};
use crate::{Body, lock};
use bytes::Bytes;
use futures_channel::oneshot;
use gopark_runtime::context::Context;
use hyper::body::Frame;
use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};
use std::{fmt, mem};

/// How much is asked of a reader at once.
const READ_SIZE: usize = 64 * 1024;

/// What a client sends: `()`, bytes, a string, a reader, or the [`Body`] of a request that is being passed on.
///
/// Bytes and strings can be sent again, after a 307 or a 308 or on a new connection. The others are
/// streamed, once.
pub struct RequestBody(Content);

enum Content {
    Bytes(Bytes),
    Stream(Stream),
    /// A stream that has been given to hyper.
    Spent,
}

struct Stream {
    reader: Box<dyn Read + Send>,
    /// How much is left, if the length was declared.
    left: Option<u64>,
}

impl RequestBody {
    /// Streams from `reader`, which may park. It goes in chunks, unless the request has a `Content-Length`.
    pub fn from_reader(reader: impl Read + Send + 'static) -> RequestBody {
        RequestBody::stream(reader, None)
    }

    fn stream(reader: impl Read + Send + 'static, left: Option<u64>) -> RequestBody {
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
from_each!(Body, ResponseBody => |body| {
    let length = body.unread_length();
    RequestBody::stream(body, length)
});

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("length", &self.length()).finish_non_exhaustive()
    }
}

impl Stream {
    /// The next piece, which is empty at the end. Parks.
    fn next(&mut self) -> io::Result<Bytes> {
        let chunk = self.read(READ_SIZE)?;
        let Some(left) = self.left else { return Ok(chunk) };
        let left = left.checked_sub(chunk.len() as u64);
        self.left = left;
        match left {
            Some(1..) if chunk.is_empty() => Err(invalid("the body is shorter than its Content-Length")),
            Some(1..) => Ok(chunk),
            // Looked for before the last piece goes, or the server would take a part for the whole.
            Some(0) if self.read(1)?.is_empty() => Ok(chunk),
            _ => Err(invalid("the body is longer than its Content-Length")),
        }
    }

    fn read(&mut self, limit: usize) -> io::Result<Bytes> {
        let mut buffer = vec![0; limit];
        loop {
            match self.reader.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.map(|count| Bytes::from(buffer).slice(..count)),
            }
        }
    }
}

/// A body as hyper polls it. A reader may park and a poll may not, so each read is made by a goroutine.
pub(super) struct Upload {
    content: Content,
    reading: Option<oneshot::Receiver<(Content, io::Result<Bytes>)>>,
    context: Context,
    failure: Arc<Mutex<Option<io::Error>>>,
    leave_to_finish: Option<oneshot::Receiver<()>>,
}

/// The caller's end of an upload. Dropping it cuts a streamed one, which would keep its HTTP/2 stream open.
pub(super) struct UploadHandle {
    /// Why the reader failed. HTTP/2 would tell the caller only that the stream was reset.
    failure: Arc<Mutex<Option<io::Error>>>,
    leave_to_finish: Option<oneshot::Sender<()>>,
}

impl UploadHandle {
    pub(super) fn check(&self) -> io::Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Lets the upload outlast its response.
    pub(super) fn detach(self) {
        let _ = self.leave_to_finish.map(|leave| leave.send(()));
    }
}

impl Upload {
    /// Takes a stream out of `body`, and only copies bytes.
    pub(super) fn new(body: &mut RequestBody, context: &Context) -> (Upload, UploadHandle) {
        let content = match &body.0 {
            Content::Bytes(bytes) => Content::Bytes(bytes.clone()),
            _ => mem::replace(&mut body.0, Content::Spent),
        };
        let (sender, leave_to_finish) = matches!(content, Content::Stream(_)).then(oneshot::channel).unzip();
        let handle = UploadHandle { failure: Arc::default(), leave_to_finish: sender };
        let failure = handle.failure.clone();
        (Upload { content, reading: None, context: context.clone(), failure, leave_to_finish }, handle)
    }

    /// Undoes [`Upload::new`], for one that hyper has not polled.
    pub(super) fn give_back(self, body: &mut RequestBody) {
        body.0 = self.content;
    }

    fn poll_chunk(&mut self, task: &mut std::task::Context<'_>) -> Poll<io::Result<Bytes>> {
        if let Some(Poll::Ready(leave)) = self.leave_to_finish.as_mut().map(|leave| Pin::new(leave).poll(task)) {
            self.leave_to_finish = None;
            leave.map_err(|_| io::Error::other("the request was given up"))?;
        }
        match mem::replace(&mut self.content, Content::Spent) {
            Content::Bytes(bytes) => return Poll::Ready(Ok(bytes)),
            Content::Stream(mut stream) => {
                self.context.check()?;
                let (sender, receiver) = oneshot::channel();
                self.reading = Some(receiver);
                task::spawn(move || {
                    let chunk = stream.next();
                    let has_more = stream.left != Some(0) && chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                    let _ = sender.send((if has_more { Content::Stream(stream) } else { Content::Spent }, chunk));
                });
            }
            Content::Spent => {}
        }
        let Some(reading) = &mut self.reading else { return Poll::Ready(Ok(Bytes::new())) };
        let outcome = ready!(Pin::new(reading).poll(task));
        self.reading = None;
        let (content, chunk) =
            outcome.map_err(|_| io::Error::other("the body's reader panicked, or had no thread to run on"))?;
        self.content = content;
        Poll::Ready(chunk)
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut std::task::Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match ready!(self.poll_chunk(task)) {
            Ok(chunk) => (!chunk.is_empty()).then(|| Ok(Frame::data(chunk))),
            Err(error) => {
                let kind = error.kind();
                *lock(&self.failure) = Some(error);
                Some(Err(kind.into()))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Bytes(bytes) => bytes.is_empty(),
            Content::Stream(_) => false,
            Content::Spent => self.reading.is_none(),
        }
    }
}
