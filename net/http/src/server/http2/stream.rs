//! One HTTP/2 request, as its handler uses it.
//!
//! `h2` keeps one waker for a stream's sending side, and both a writer and the request's context may need it. So the
//! exchange is that waker, and passes each wake on.

use crate::patience::Patience;
use crate::server::exchange::Exchange;
use crate::server::outlet::{Head, Parcel, Step, client_left, too_slow};
use crate::{HeaderMap, HeaderValue, StatusCode, fields, header, lock};
use bytes::Bytes;
use gopark_runtime::time;
use h2::server::SendResponse;
use h2::{Reason, SendStream};
use std::io;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker, ready};

pub(in crate::server) struct Stream {
    /// Locked before `h2`'s own lock, which is held during a wake.
    sender: Mutex<Sender>,
    writer: Mutex<Option<Waker>>,
    /// A context is waiting for a reset, and nobody is on the way to look for one.
    is_watched: AtomicBool,
}

enum Sender {
    Head(SendResponse<Bytes>),
    Body(SendStream<Bytes>),
    Done,
}

impl Stream {
    pub(super) fn new(responder: SendResponse<Bytes>) -> Stream {
        Stream { sender: Mutex::new(Sender::Head(responder)), writer: Mutex::new(None), is_watched: false.into() }
    }
}

impl Sender {
    /// If not, `waker` is woken when that may have changed.
    fn is_reset(&mut self, waker: &Waker) -> bool {
        match self {
            Sender::Head(responder) => responder.poll_reset(&mut Context::from_waker(waker)).is_ready(),
            Sender::Body(body) => body.poll_reset(&mut Context::from_waker(waker)).is_ready(),
            Sender::Done => false,
        }
    }

    /// Says whether the client is still there, once another chunk may be queued.
    fn poll_room(&mut self, waker: &Waker) -> Poll<bool> {
        let Sender::Body(body) = self else { return Poll::Ready(false) };
        body.reserve_capacity(1);
        while body.capacity() == 0 {
            if !matches!(ready!(body.poll_capacity(&mut Context::from_waker(waker))), Some(Ok(_))) {
                return Poll::Ready(false);
            }
        }
        Poll::Ready(true)
    }

    /// `None` if the client has gone.
    fn send(&mut self, Parcel { head, chunk, trailers, step }: Parcel<'_>) -> Option<()> {
        let is_last = step == Step::Last;
        let has_trailers = is_last && !trailers.is_empty() && head.as_ref().is_none_or(|head| head.has_body);
        let (is_bare, ends_here) = (head.is_some() && chunk.is_empty(), is_last && !has_trailers);
        if let (Some(head), Sender::Head(responder)) = (head, &mut *self) {
            *self = Sender::Body(responder.send_response(response(head), is_bare && ends_here).ok()?);
        }
        let Sender::Body(body) = self else { return None };
        if !is_bare && (ends_here || !chunk.is_empty()) {
            body.send_data(mem::take(chunk).into(), ends_here).ok()?;
        }
        if has_trailers {
            body.send_trailers(mem::take(trailers)).ok()?;
        }
        if is_last {
            *self = Sender::Done;
        }
        Some(())
    }
}

fn response(Head { status, headers, implied_length, .. }: Head<'_>) -> http::Response<()> {
    let mut headers = mem::take(headers);
    headers.extend(implied_length.map(|length| (header::CONTENT_LENGTH, length.into())));
    if let Ok(date) = HeaderValue::try_from(httpdate::fmt_http_date(time::system_now())) {
        headers.entry(header::DATE).or_insert(date);
    }
    bare_response(status, headers)
}

fn bare_response(status: StatusCode, mut headers: HeaderMap) -> http::Response<()> {
    // Only HTTP/1 may say these (RFC 9113, section 8.2.2).
    fields::remove_hop_by_hop(&mut headers);
    let mut response = http::Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

impl Exchange {
    fn stream(&self) -> &Stream {
        self.stream.as_ref().expect("the request came over HTTP/2")
    }

    /// It does nothing once the response has begun.
    pub(super) fn send_interim(&self, status: StatusCode, headers: HeaderMap) -> io::Result<()> {
        let Sender::Head(responder) = &mut *lock(&self.stream().sender) else { return Ok(()) };
        responder.send_informational(bare_response(status, headers)).map_err(|_| client_left())
    }

    fn is_reset(self: &Arc<Self>) -> bool {
        lock(&self.stream().sender).is_reset(&self.clone().into())
    }
}

/// Ends the request's context when the client resets its stream.
pub(in crate::server) fn watch_for_reset(exchange: &Arc<Exchange>) {
    exchange.stream().is_watched.store(true, SeqCst);
    if exchange.is_reset() {
        exchange.end_context();
    }
}

impl Wake for Exchange {
    fn wake(self: Arc<Self>) {
        let writer = lock(&self.stream().writer).take();
        writer.into_iter().for_each(Waker::wake);
        if self.stream().is_watched.swap(false, SeqCst) {
            self.connection.clone().go(move |_| watch_for_reset(&self));
        }
    }
}

pub(in crate::server) struct Outlet {
    pub(super) exchange: Arc<Exchange>,
}

impl Outlet {
    pub(super) fn new(exchange: Arc<Exchange>) -> Outlet {
        Outlet { exchange }
    }

    /// The first chunk is queued at once, and each later one when the client has room. Parks.
    pub(in crate::server) fn send(&mut self, parcel: Parcel<'_>, patience: Patience) -> io::Result<()> {
        let (exchange, stream) = (&self.exchange, self.exchange.stream());
        if patience.has_run_out() {
            return Err(too_slow());
        }
        if parcel.head.is_none() && parcel.chunk.is_empty() && exchange.is_reset() {
            return Err(client_left());
        }
        if parcel.head.is_none() && !parcel.chunk.is_empty() {
            let waker = Waker::from(exchange.clone());
            let poll_room = |context: &mut Context<'_>| {
                *lock(&stream.writer) = Some(context.waker().clone());
                lock(&stream.sender).poll_room(&waker)
            };
            let room = exchange.connection.wait_for_client(time::now(), || patience.wait(poll_room));
            room.ok_or_else(too_slow)?.then_some(()).ok_or_else(client_left)?;
        }
        lock(&stream.sender).send(parcel).ok_or_else(client_left)
    }

    pub(in crate::server) fn send_interim(&self, status: StatusCode, headers: HeaderMap) -> io::Result<()> {
        if self.is_abandoned() { Err(client_left()) } else { self.exchange.send_interim(status, headers) }
    }

    pub(in crate::server) fn is_abandoned(&self) -> bool {
        self.exchange.connection.is_over() || self.exchange.is_reset()
    }

    /// Parks.
    pub(in crate::server) fn cut(&mut self) {
        // A reset drops all that is queued. This gives the connection's goroutine a turn to write that first.
        gopark_runtime::yield_now();
        self.reset();
    }

    fn reset(&mut self) {
        self.exchange.stream().is_watched.store(false, SeqCst);
        match mem::replace(&mut *lock(&self.exchange.stream().sender), Sender::Done) {
            Sender::Head(mut responder) => responder.send_reset(Reason::INTERNAL_ERROR),
            Sender::Body(mut body) => body.send_reset(Reason::INTERNAL_ERROR),
            Sender::Done => {}
        }
    }
}

impl Drop for Outlet {
    /// `h2` may keep the exchange as a waker, and that must not keep the stream.
    fn drop(&mut self) {
        self.reset();
    }
}
