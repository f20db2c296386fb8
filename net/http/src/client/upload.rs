//! A request's body as hyper polls it. A reader may park and a poll may not, so each read is made by a goroutine.
//!
//! hyper may keep its end long after the caller has given up. So the content lies between the two, where the caller
//! can free it.

use super::RequestBody;
use super::connect::LinkState;
use super::request_body::{Content, PIECE_SIZE, Stream};
use super::streams::Place;
use crate::transport::Allowance;
use crate::{HeaderMap, HeaderName, fields, lock};
use bytes::Bytes;
use gopark_runtime::context::Context;
use gopark_runtime::{Handle, time};
use http::{Request, Version, header};
use hyper::body::Frame;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker, ready};
use std::time::Instant;
use std::{io, mem};

/// hyper's end. A stream is open until both this and the response have let go of its place.
pub(super) struct Upload(Arc<Shared>, #[expect(dead_code, reason = "it is only held")] Option<Arc<Place>>);

/// The caller's end. Dropping it cuts the upload, which would keep its HTTP/2 stream open.
pub(super) struct UploadHandle(Option<Arc<Shared>>);

struct Shared {
    state: Mutex<State>,
    context: Context,
    runtime: Handle,
    allowance: Arc<Allowance>,
    /// Under HTTP/1, the trailers that the head has named. hyper would not end a body that had only others.
    declared: Option<Vec<HeaderName>>,
}

struct State {
    content: Content,
    trailers: HeaderMap,
    step: Step,
    last_progress: Option<Instant>,
    /// Why the reader failed. HTTP/2 would tell the caller only that the stream was reset.
    failure: Option<io::Error>,
}

enum Step {
    /// It waits for a 100.
    Held(Waker),
    Idle,
    /// A goroutine has the reader.
    Reading(Waker),
    Read(io::Result<Bytes>),
    GivenUp,
}

impl UploadHandle {
    fn state<T>(&self, f: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        f(&mut lock(&self.0.as_ref()?.state))
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.state(|state| state.failure.take()).map_or(Ok(()), Err)
    }

    /// When the server last took a piece. While the reader keeps it waiting, that is now.
    pub(super) fn last_progress(&self) -> Option<Instant> {
        self.state(|state| if matches!(state.step, Step::Reading(_)) { Some(time::now()) } else { state.last_progress })
    }

    pub(super) fn is_held(&self) -> bool {
        self.state(|state| Some(matches!(state.step, Step::Held(_)))) == Some(true)
    }

    pub(super) fn release(&self) {
        let step =
            self.state(|state| matches!(state.step, Step::Held(_)).then(|| mem::replace(&mut state.step, Step::Idle)));
        if let Some(Step::Held(waker)) = step {
            waker.wake();
        }
    }

    /// Whether hyper has taken all of it.
    pub(super) fn is_sent(&self) -> bool {
        self.state(|state| Some(state.is_at_end())) != Some(false)
    }

    /// Undoes [`Upload::new`], for one that hyper has not polled.
    pub(super) fn give_back(&self, body: &mut RequestBody) {
        body.0 = self.state(|state| Some(mem::replace(&mut state.content, Content::Spent))).unwrap_or(Content::Spent);
    }

    /// Lets the upload outlast its response.
    pub(super) fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for UploadHandle {
    fn drop(&mut self) {
        // Dropped outside the lock, since a reader's destructor is user code.
        let taken = self.state(|state| {
            let is_sent = state.is_at_end();
            (!is_sent).then(|| {
                (mem::replace(&mut state.content, Content::Spent), mem::replace(&mut state.step, Step::GivenUp))
            })
        });
        if let Some((_, Step::Reading(waker))) = taken {
            waker.wake();
        }
    }
}

impl State {
    fn is_at_end(&self) -> bool {
        match (&self.step, &self.content) {
            (Step::Idle, Content::Bytes(bytes)) => bytes.is_empty(),
            (Step::Idle, Content::Spent) => self.trailers.is_empty(),
            _ => false,
        }
    }
}

impl Upload {
    pub(super) fn new(
        content: Content,
        head: &Request<()>,
        context: &Context,
        state: &LinkState,
        place: Option<Arc<Place>>,
    ) -> (Upload, UploadHandle) {
        let is_http1 = head.version() != Version::HTTP_2;
        let mut inner =
            State { content, trailers: HeaderMap::new(), step: Step::Idle, last_progress: None, failure: None };
        // hyper does not show HTTP/2's interim responses.
        if is_http1 && !inner.is_at_end() && fields::lists(head.headers(), header::EXPECT, "100-continue") {
            inner.step = Step::Held(Waker::noop().clone());
        }
        let declared = || fields::members(head.headers(), header::TRAILER).flat_map(HeaderName::from_bytes).collect();
        let shared = Arc::new(Shared {
            state: Mutex::new(inner),
            declared: is_http1.then(declared),
            context: context.clone(),
            runtime: state.runtime.clone(),
            allowance: state.allowance.clone(),
        });
        (Upload(shared.clone(), place), UploadHandle(Some(shared)))
    }

    /// The next piece, which is empty at the end.
    fn poll_piece(&self, waker: &Waker) -> Poll<io::Result<Bytes>> {
        let mut state = lock(&self.0.state);
        match &mut state.step {
            Step::GivenUp => return Poll::Ready(Err(io::Error::other("the request was given up"))),
            Step::Reading(known) | Step::Held(known) => {
                known.clone_from(waker);
                return Poll::Pending;
            }
            _ => {}
        }
        if let Step::Read(piece) = mem::replace(&mut state.step, Step::Idle) {
            return Poll::Ready(piece);
        }
        match mem::replace(&mut state.content, Content::Spent) {
            Content::Spent => Poll::Ready(Ok(Bytes::new())),
            Content::Bytes(bytes) if bytes.len() <= PIECE_SIZE && state.last_progress.is_none() => {
                Poll::Ready(Ok(bytes))
            }
            Content::Bytes(mut bytes) => {
                // A copy, or one piece that hyper is stuck with would keep the whole.
                let piece = Bytes::copy_from_slice(&bytes.split_to(bytes.len().min(PIECE_SIZE)));
                state.content = Content::Bytes(bytes);
                Poll::Ready(Ok(piece))
            }
            Content::Stream(stream) => {
                state.step = Step::Reading(waker.clone());
                drop(state);
                let shared = self.0.clone();
                self.0.runtime.go(move || shared.read(stream));
                Poll::Pending
            }
        }
    }
}

impl Shared {
    /// Parks.
    fn read(&self, mut stream: Stream) {
        let (mut has_more, mut trailers) = (false, HeaderMap::new());
        let next = AssertUnwindSafe(|| {
            self.context.check()?;
            let piece = stream.next()?;
            has_more = stream.left != Some(0) && !piece.is_empty();
            if !has_more {
                trailers = stream.trailers();
            }
            Ok(piece)
        });
        let piece = panic::catch_unwind(next).unwrap_or_else(|_| Err(io::Error::other("the body's reader panicked")));
        fields::clean_trailers(&mut trailers);
        let is_sendable = |name: &HeaderName| self.declared.as_ref().is_none_or(|declared| declared.contains(name));
        let trailers = trailers
            .iter()
            .filter(|(name, _)| is_sendable(name))
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect();
        let mut state = lock(&self.state);
        let Step::Reading(waker) = &state.step else { return };
        let waker = waker.clone();
        (state.step, state.trailers, state.last_progress) = (Step::Read(piece), trailers, Some(time::now()));
        if has_more {
            state.content = Content::Stream(stream);
        }
        drop(state);
        waker.wake();
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = ready!(self.poll_piece(task.waker()));
        let mut state = lock(&self.0.state);
        Poll::Ready(match piece {
            Ok(piece) => {
                state.last_progress = Some(time::now());
                // An HTTP/2 server answers each with window updates.
                self.0.allowance.credit(piece.len());
                match piece.is_empty() {
                    true => (!state.trailers.is_empty()).then(|| Ok(Frame::trailers(mem::take(&mut state.trailers)))),
                    false => Some(Ok(Frame::data(piece))),
                }
            }
            Err(error) => Some(Err(state.failure.insert(error).kind().into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.0.state).is_at_end()
    }
}
