//! HTTP/2. The connection's goroutine polls `h2`, and starts a goroutine for each request.

mod feed;
mod stream;

pub(super) use feed::Feed;
pub(super) use stream::{Outlet, Stream, watch_for_reset};

use super::connection::{Connection, Flag};
use super::exchange::Exchange;
use super::inflow::{self, Inflow};
use super::outlet::client_left;
use super::{ResponseWriter, dispatch, http1};
use crate::transport::{Allowance, Transport};
use crate::{Body, header};
use bytes::Bytes;
use feed::Feeds;
use gopark_runtime::block_on;
use gopark_runtime::time::{self, Sleep};
use h2::RecvStream;
use h2::server::SendResponse;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{io, mem};

/// What every HTTP/2 client sends first, whether it chose the protocol by ALPN or by prior knowledge.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// How much is received ahead of a connection's handlers. Each stream has a share of its own within these bounds, so
/// that one whose handler does not read holds up no other.
const ALL_WINDOWS: u32 = 64 << 20;
const STREAM_WINDOWS: (u32, u32) = (64 << 10, 1 << 20);
const LARGEST_WINDOW: u32 = i32::MAX as u32;
/// How many requests may be opened and reset between two looks, at least. More than that ends the connection.
const MOST_RESETS: usize = 2000;
/// What `h2` may spend on keeping small frames apart. It covers two polls' worth of frames of one byte.
const FRAME_BUDGET: usize = 64 << 20;
/// How long a client with nothing under way has to answer a GOAWAY's ping.
const GOODBYE: Duration = Duration::from_secs(1);
/// How much of a response may wait to be written.
const SEND_BUFFER: usize = 128 << 10;

/// Serves a connection from which `unread` has been read. It gives `Ok` if all was said before the end. Parks.
pub(super) fn serve(connection: &Arc<Connection>, unread: Bytes) -> io::Result<()> {
    let limits = &connection.server.limits;
    let conn = connection.link.lend()?;
    let mut transport = Transport::new(&conn, Allowance::unlimited().into(), &connection.runtime).starting_with(unread);
    connection.note_progress_at(time::now());
    let window = (ALL_WINDOWS / limits.max_streams).clamp(STREAM_WINDOWS.0, STREAM_WINDOWS.1);
    let mut builder = h2::server::Builder::new();
    if let Some(memory) = crate::transport::memory_of_resets() {
        builder.reset_stream_duration(memory);
    }
    let mut handshake = builder
        .initial_window_size(window)
        .initial_connection_window_size(window.saturating_mul(limits.max_streams).min(LARGEST_WINDOW))
        .max_pending_accept_reset_streams(MOST_RESETS.max(limits.max_streams as usize))
        .data_frame_budget(FRAME_BUDGET)
        .max_concurrent_streams(limits.max_streams)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buffer_size(SEND_BUFFER)
        .handshake::<_, Bytes>(&mut transport);
    let mut clock = Clock { connection, timer: None, is_stopping: false };
    let mut protocol = clock.drive(|context, _| Pin::new(&mut handshake).poll(context))?;
    let (mut feeds, mut goodbye, mut has_given_up) = (Feeds::default(), None, false);
    clock.drive(|context, is_stopping| {
        loop {
            match protocol.poll_accept(context) {
                Poll::Ready(Some(Err(error))) if error.is_io() => return Poll::Ready(Err(error)),
                Poll::Ready(Some(Ok((request, responder)))) => {
                    start_handler(connection, &mut feeds, request, responder)
                }
                // After any other error, a GOAWAY is on its way.
                Poll::Ready(_) => return Poll::Ready(Ok(())),
                Poll::Pending if is_stopping && goodbye.is_none() => {
                    protocol.graceful_shutdown();
                    goodbye = Some(Sleep::new(GOODBYE));
                }
                Poll::Pending => {
                    feeds.gather();
                    let is_due = goodbye.as_mut().is_some_and(|timer| Pin::new(timer).poll(context).is_ready());
                    if !is_due || protocol.has_streams() || mem::replace(&mut has_given_up, true) {
                        return Poll::Pending;
                    }
                    protocol.abrupt_shutdown(h2::Reason::NO_ERROR);
                }
            }
        }
    })?;
    drop((protocol, handshake));
    transport.release().map(drop)
}

fn start_handler(
    connection: &Arc<Connection>,
    feeds: &mut Feeds,
    request: http::Request<RecvStream>,
    mut responder: SendResponse<Bytes>,
) {
    if responder.poll_reset(&mut Context::from_waker(Waker::noop())).is_ready() {
        return;
    }
    let outlet = Outlet::new(Exchange::new(connection, Some(Stream::new(responder))));
    let refusal = dispatch::admit(connection).or_else(|| http1::check_host(&request).err());
    let has_no_stack = refusal == Some(dispatch::NO_MEMORY);
    let (head, body) = request.into_parts();
    let feed = (!body.is_end_stream()).then(|| inflow::Feed::Http2(feeds.open(body, &head.headers)));
    let respond = move |_: &Arc<Connection>| {
        let length = head.headers.get(header::CONTENT_LENGTH).and_then(http1::number);
        let exchange = outlet.exchange.clone();
        let inflow = feed.map(|feed| Inflow::new(&exchange, feed, length));
        let mut response = ResponseWriter::new(super::outlet::Outlet::Http2(outlet));
        dispatch::respond(
            &exchange,
            &mut http::Request::from_parts(head, Body::empty()),
            inflow,
            &mut response,
            refusal,
        );
    };
    // Under HTTP/2 a refusal waits for nothing.
    if has_no_stack { respond(connection) } else { connection.go(respond) }
}

/// Watches a connection's orders and time-outs.
struct Clock<'c> {
    connection: &'c Connection,
    /// Set for the deadline or sooner. It is left alone when the deadline moves later, as it does with each request.
    timer: Option<Sleep>,
    is_stopping: bool,
}

impl Clock<'_> {
    /// Parks until `poll` is ready, and tells it whether to take no more requests.
    fn drive<T>(
        &mut self,
        mut poll: impl FnMut(&mut Context<'_>, bool) -> Poll<Result<T, h2::Error>>,
    ) -> io::Result<T> {
        let mut has_waker = false;
        block_on(poll_fn(|context| {
            if !mem::replace(&mut has_waker, true) {
                self.connection.set_waker(context.waker());
            }
            loop {
                if self.connection.is_over() {
                    return Poll::Ready(Err(client_left()));
                }
                if let Poll::Ready(outcome) = poll(context, self.is_stopping) {
                    return Poll::Ready(outcome.map_err(io::Error::other));
                }
                if self.is_stopping || !self.connection.has(Flag::Stop) {
                    ready!(self.poll_deadline(context));
                    if self.is_stopping {
                        return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
                    }
                }
                // An idle connection is stopped and not closed, since the end of a response may be on its way.
                (self.is_stopping, self.timer) = (true, None);
                self.connection.note_progress_at(time::now());
            }
        }))
    }

    fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let limits = &self.connection.server.limits;
        loop {
            if let Some(timer) = &mut self.timer {
                ready!(Pin::new(timer).poll(context));
            }
            let limit = if self.is_stopping { limits.stall_timeout } else { limits.idle_timeout };
            match self.connection.idle_deadline(limit) {
                Some(deadline) if deadline <= time::now() => return Poll::Ready(()),
                Some(deadline) => self.timer = Some(Sleep::until(deadline)),
                None => return Poll::Pending,
            }
        }
    }
}
