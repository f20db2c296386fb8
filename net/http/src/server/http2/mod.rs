//! HTTP/2. The connection's goroutine polls `h2`, and starts a goroutine for each request.

mod stream;

pub(super) use stream::{Outlet, Stream, next_piece, watch_for_reset};

use super::connection::{Connection, Flag};
use super::exchange::Exchange;
use super::inflow::{Feed, Inflow};
use super::outlet::client_left;
use super::{ResponseWriter, dispatch, http1};
use crate::transport::{Allowance, Transport};
use crate::{Body, header};
use bytes::Bytes;
use gopark_runtime::block_on;
use gopark_runtime::time::{self, Sleep};
use h2::RecvStream;
use h2::server::SendResponse;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// What every HTTP/2 client sends first, whether it chose the protocol by ALPN or by prior knowledge.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// How much is received ahead of the handlers, for one stream and for all together.
const WINDOW: u32 = 1 << 20;
/// How much of a response may wait to be written.
const SEND_BUFFER: usize = 128 << 10;

/// Serves a connection from which `unread` has been read. It gives `Ok` if all was said before the end. Parks.
pub(super) fn serve(connection: &Arc<Connection>, unread: Bytes) -> io::Result<()> {
    let limits = &connection.server.limits;
    let conn = connection.link.lend()?;
    let mut transport = Transport::new(&conn, Allowance::unlimited().into(), &connection.runtime).starting_with(unread);
    connection.note_progress_at(time::now());
    let mut handshake = h2::server::Builder::new()
        .initial_window_size(WINDOW)
        .initial_connection_window_size(WINDOW)
        .max_concurrent_streams(limits.max_streams)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buffer_size(SEND_BUFFER)
        .handshake::<_, Bytes>(&mut transport);
    let mut clock = Clock { connection, timer: None, is_stopping: false };
    let mut protocol = clock.drive(|context, _| Pin::new(&mut handshake).poll(context))?;
    let mut has_said_goodbye = false;
    clock.drive(|context, is_stopping| {
        loop {
            match protocol.poll_accept(context) {
                Poll::Ready(Some(Err(error))) if error.is_io() => return Poll::Ready(Err(error)),
                Poll::Ready(Some(Ok((request, responder)))) => start_handler(connection, request, responder),
                // After any other error, a GOAWAY is on its way.
                Poll::Ready(_) => return Poll::Ready(Ok(())),
                Poll::Pending if is_stopping && !has_said_goodbye => {
                    protocol.graceful_shutdown();
                    has_said_goodbye = true;
                }
                Poll::Pending => return Poll::Pending,
            }
        }
    })?;
    drop((protocol, handshake));
    transport.release()
}

fn start_handler(connection: &Arc<Connection>, request: http::Request<RecvStream>, responder: SendResponse<Bytes>) {
    let outlet = Outlet::new(Exchange::new(connection, Some(Stream::new(responder))));
    let refusal = dispatch::admit(connection).or_else(|| http1::check_host(&request).err());
    let has_no_stack = refusal == Some(dispatch::NO_MEMORY);
    let respond = move |connection: &Arc<Connection>| {
        let (head, body) = request.into_parts();
        let length = head.headers.get(header::CONTENT_LENGTH).and_then(http1::number);
        let inflow = (!body.is_end_stream()).then(|| Inflow::new(connection, Feed::Http2(body), length));
        let exchange = outlet.exchange.clone();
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
            if !std::mem::replace(&mut has_waker, true) {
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
