//! A request's body as hyper polls it. A reader may park and a poll may not, so each read is made by a goroutine.
//!
//! hyper may keep its end long after the caller has given up. So the content lies between the two, where the caller
//! can free it.

use super::RequestBody;
use super::connect::LinkState;
use super::request_body::{Content, PIECE_SIZE, Stream};
use super::streams::Place;
use crate::lock;
use crate::transport::Allowance;
use bytes::Bytes;
use gopark_runtime::context::Context;
use gopark_runtime::{Handle, time};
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
}

struct State {
    content: Content,
    step: Step,
    last_progress: Option<Instant>,
    /// Why the reader failed. HTTP/2 would tell the caller only that the stream was reset.
    failure: Option<io::Error>,
}

enum Step {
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
            (Step::Idle, Content::Spent) => true,
            _ => false,
        }
    }
}

impl Upload {
    pub(super) fn new(
        content: Content,
        context: &Context,
        state: &LinkState,
        place: Option<Arc<Place>>,
    ) -> (Upload, UploadHandle) {
        let shared = Arc::new(Shared {
            state: Mutex::new(State { content, step: Step::Idle, last_progress: None, failure: None }),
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
            Step::Reading(known) => {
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
        let next = AssertUnwindSafe(|| self.context.check().map_err(Into::into).and_then(|()| stream.next()));
        let piece = panic::catch_unwind(next).unwrap_or_else(|_| Err(io::Error::other("the body's reader panicked")));
        let has_more = stream.left != Some(0) && piece.as_ref().is_ok_and(|piece| !piece.is_empty());
        let mut state = lock(&self.state);
        let Step::Reading(waker) = &state.step else { return };
        let waker = waker.clone();
        (state.step, state.last_progress) = (Step::Read(piece), Some(time::now()));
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
                (!piece.is_empty()).then(|| Ok(Frame::data(piece)))
            }
            Err(error) => Some(Err(state.failure.insert(error).kind().into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.0.state).is_at_end()
    }
}
