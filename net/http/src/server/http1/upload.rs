//! An HTTP/1 request's body: reading it, and clearing away what the handler leaves of it.

use super::intake::{Input, watch_for_end, with_input};
use crate::patience::Patience;
use crate::server::connection::Connection;
use crate::server::inflow::{self, Piece};
use crate::{HeaderMap, lock};
use bytes::{Buf, Bytes};
use gopark_runtime::{sync, time};
use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

/// With more than this left unread, closing the connection is cheaper than reading on.
const MOST_TO_DISCARD: u64 = 256 << 10;
/// How long a hijack waits for the last chunk of a body, which usually came with its head.
const LAST_CHUNK_LIMIT: Duration = Duration::from_millis(100);

/// What the body's reader shares with the response.
pub(super) struct Upload {
    connection: Arc<Connection>,
    is_chunked: bool,
    /// The client waits for a 100. It is locked while that is sent, so the response cannot overtake it.
    owes_continue: sync::Mutex<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reader: Reader,
    is_in_read: bool,
    /// What the `Body` has of the last piece.
    unread: Bytes,
    /// Content that was moved out of the next request's way.
    ahead: Vec<u8>,
    /// The trailers, if any, once the end has been reached.
    ending: Option<Option<HeaderMap>>,
}

impl State {
    fn note_if_ended(&mut self, input: &mut Input) {
        if input.body.has_ended() && self.reader == Reader::Reading {
            (self.reader, self.ending) = (Reader::HasItAll, Some(input.body.take_trailers()));
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reader {
    /// It will use the input again, so the next request must wait.
    #[default]
    Reading,
    HasItAll,
    /// It was dropped before the end.
    GaveUp,
    Surrendered,
}

/// The reader's end.
pub(in crate::server) struct Feed(Arc<Upload>);

impl Upload {
    pub(super) fn new(connection: &Arc<Connection>, is_chunked: bool, expects_continue: bool) -> (Arc<Upload>, Feed) {
        let (connection, owes_continue) = (connection.clone(), expects_continue.into());
        let upload = Arc::new(Upload { connection, is_chunked, owes_continue, state: Mutex::default() });
        (upload.clone(), Feed(upload))
    }

    fn reader(&self) -> Reader {
        lock(&self.state).reader
    }

    pub(super) fn is_being_read(&self) -> bool {
        self.reader() == Reader::Reading
    }

    /// Makes `send`, which sends a 1xx, at a time when the body's reader is sending none. Parks.
    pub(super) fn with_turn_to_write<T>(&self, is_continue: bool, send: impl FnOnce() -> T) -> T {
        let mut owes_continue = self.owes_continue.lock();
        *owes_continue &= !is_continue;
        send()
    }

    /// Call as the response begins. Says whether the next request can be expected to be reached. Parks.
    pub(super) fn allows_another_request(&self) -> bool {
        // A client that was never told to go on may send the body or not, and nobody could tell which.
        let was_never_asked_for = mem::take(&mut *self.owes_continue.lock());
        !was_never_asked_for && (self.reader() != Reader::GaveUp || with_input(&self.connection, is_nearly_over))
    }

    /// Parks until the `Body`, which a handler may have given away, has done with the input. False if it took too long.
    pub(super) fn wait_for_reader(&self) -> bool {
        let (connection, limits) = (&self.connection, &self.connection.server.limits);
        if self.is_being_read() {
            with_input(connection, |input| self.move_ahead(input));
            watch_for_end(connection);
        }
        while self.is_being_read() {
            let was_stopping = connection.is_stopping();
            let limit = if was_stopping { limits.stall_timeout } else { limits.idle_timeout };
            let patience = Patience { deadline: connection.idle_deadline(limit), stall: None };
            if patience.has_run_out() || connection.is_over() {
                return false;
            }
            patience.wait(|context| {
                connection.set_waker(context.waker());
                let is_unchanged =
                    self.is_being_read() && !connection.is_over() && connection.is_stopping() == was_stopping;
                if is_unchanged { Poll::Pending } else { Poll::Ready(()) }
            });
        }
        true
    }

    /// Takes what has come of the body out of the input. If that is all of it, the next request need not wait.
    fn move_ahead(&self, input: &mut Input) {
        let mut state = lock(&self.state);
        if state.reader == Reader::Reading && !state.is_in_read {
            input.drain_body(|content| state.ahead.extend_from_slice(content));
            state.note_if_ended(input);
        }
    }

    /// Reads past what is left, and says whether that reached the end. Parks.
    ///
    /// The client has been told that the connection stays, so even a body of unknown length gets its chance.
    pub(super) fn discard_rest(&self) -> bool {
        let connection = &self.connection;
        let deadline = Patience { deadline: None, stall: connection.server.limits.stall_timeout }.end_from(time::now());
        let (mut input, mut discarded) = (connection.intake.take(connection), 0);
        input.drain_body(|_| ());
        while input.body.has_more()
            && discarded + input.body.length_left().unwrap_or(0) <= MOST_TO_DISCARD
            && input.fill(connection, deadline, || connection.is_stopping()).is_ok()
        {
            input.drain_body(|content| discarded += content.len() as u64);
        }
        input.body.has_ended()
    }

    /// Whether a hijacked connection could start with the first byte that the handler has not read. Parks.
    pub(super) fn check_can_surrender(&self) -> io::Result<()> {
        let (reader, has_unread) = (self.reader(), !lock(&self.state).unread.is_empty());
        let has_ended = || {
            let deadline = Some(time::now() + LAST_CHUNK_LIMIT);
            let reach =
                |input: &mut Input| reach_content(input, &self.connection, deadline).is_ok() && input.body.has_ended();
            reader == Reader::HasItAll || with_input(&self.connection, reach)
        };
        let why = match reader {
            Reader::GaveUp => "cannot hijack a connection whose request's body has failed, or been dropped unread",
            _ if self.is_chunked && (has_unread || !has_ended()) => {
                "cannot hijack a connection until its chunked body has been read"
            }
            _ => return Ok(()),
        };
        Err(io::Error::new(ErrorKind::InvalidInput, why))
    }

    /// From now on the `Body` gives an error.
    pub(super) fn surrender(&self) {
        lock(&self.state).reader = Reader::Surrendered;
    }

    /// What the `Body` had taken from the input, and the handler had not read.
    pub(super) fn take_unread(&self) -> Bytes {
        mem::take(&mut lock(&self.state).unread)
    }
}

/// Throws away what has come of a body, and says whether the rest is worth waiting for.
fn is_nearly_over(input: &mut Input) -> bool {
    input.drain_body(|_| ());
    input.body.length_left().is_some_and(|left| left <= MOST_TO_DISCARD)
}

/// Reads until the input starts with content, or the body has ended. Parks.
fn reach_content(input: &mut Input, connection: &Connection, deadline: Option<time::Instant>) -> io::Result<()> {
    loop {
        input.skip_framing()?;
        if input.body.has_ended() || !input.unread().is_empty() {
            return Ok(());
        }
        input.fill(connection, deadline, || connection.is_over())?;
    }
}

impl Feed {
    /// Parks.
    pub(in crate::server) fn next(&mut self, patience: Patience) -> io::Result<Piece> {
        let Upload { connection, owes_continue, state, .. } = &*self.0;
        match &mut *lock(state) {
            State { ahead, .. } if !ahead.is_empty() => return Ok(Piece::Content(mem::take(ahead).into())),
            State { ending: Some(trailers), .. } => return Ok(Piece::End(trailers.take())),
            State { is_in_read, .. } => *is_in_read = true,
        }
        let deadline = patience.end_from(time::now());
        let read = |input: &mut Input| {
            if patience.has_run_out() {
                return Err(inflow::too_slow());
            }
            let mut owes_continue = owes_continue.lock();
            if mem::take(&mut *owes_continue) {
                let go_on = IoSlice::new(b"HTTP/1.1 100 Continue\r\n\r\n");
                connection.link.write(&mut [go_on], deadline, || connection.is_over())?;
            }
            drop(owes_continue);
            reach_content(input, connection, deadline)?;
            let content = Bytes::copy_from_slice(input.take_content());
            // The end is often here already, and a handler that knows the length may never ask for it.
            input.skip_framing()?;
            let mut state = lock(state);
            (state.unread, state.is_in_read) = (content.clone(), false);
            state.note_if_ended(input);
            if state.ending.is_some() {
                connection.wake();
            }
            Ok(Piece::Content(content))
        };
        let piece = with_input(connection, |input| read(input).inspect_err(|_| input.body.fail()));
        piece.map_err(|error| match error.kind() {
            _ if connection.is_over() => {
                io::Error::new(ErrorKind::ConnectionAborted, "the server has let the connection go")
            }
            ErrorKind::TimedOut => inflow::too_slow(),
            ErrorKind::UnexpectedEof => {
                io::Error::new(error.kind(), "the client stopped sending before the body's end")
            }
            _ => error,
        })
    }

    pub(in crate::server) fn consume(&self, count: usize) {
        let State { reader, unread, .. } = &mut *lock(&self.0.state);
        if *reader != Reader::Surrendered {
            unread.advance(count.min(unread.len()));
        }
    }

    pub(in crate::server) fn is_surrendered(&self) -> bool {
        self.0.reader() == Reader::Surrendered
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let State { reader, unread, .. } = &mut *lock(&self.0.state);
        if *reader == Reader::Reading {
            self.0.connection.wake();
        }
        if *reader == Reader::Reading || *reader == Reader::HasItAll && !unread.is_empty() {
            *reader = Reader::GaveUp;
        }
    }
}
