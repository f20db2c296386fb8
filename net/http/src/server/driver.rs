//! A connection's goroutine: it picks the protocol, polls hyper, and ends the connection when its time is up.

use super::connection::{Connection, Flag, Order};
use super::dispatch::Dispatcher;
use super::watched::{LINGER, Watched};
use super::{BUFFER_SIZE, exchange};
use crate::transport::{Executor, Transport};
use bytes::Bytes;
use gopark_net::{AnyConn, TcpStream};
use gopark_runtime::time::{self, Instant, Sleep};
use gopark_runtime::{Handle, block_on};
use hyper::server::conn::{http1, http2};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// What every HTTP/2 client sends first, whether it chose the protocol by ALPN or by prior knowledge.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Serves `conn` until it ends or is hijacked. Parks.
pub(super) fn serve(connection: Arc<Connection>, conn: AnyConn) {
    let outcome = Driver::new(&connection).run(&conn);
    end(&connection, conn, outcome);
}

/// Hands the connection over, or closes it and waits for its handlers. Parks.
#[inline(never)]
fn end(connection: &Connection, conn: AnyConn, outcome: io::Result<Option<(Transport, Bytes)>>) {
    match outcome {
        Ok(Some((transport, unread))) => {
            return connection.handover.settle(transport.release().map(|later| (conn, [&unread[..], &later].concat())));
        }
        // Before its first byte, only a layer such as TLS can find fault with the data.
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            connection.server.report("a connection", &connection.peer, &error);
        }
        _ => {}
    }
    connection.handover.settle(Err(exchange::client_left()));
    connection.end_context();
    if connection.is_ordered(Order::ResetUnlessDone) && !connection.has(Flag::Done) {
        reset(&conn);
    }
    // A layer such as TLS may have last words to write.
    let _ = conn.set_deadline(Some(time::now() + LINGER));
    let _ = conn.close();
    block_on(poll_fn(|context| {
        connection.set_driver(context.waker());
        if connection.handlers() == 0 || connection.is_ordered(Order::Abort) { Poll::Ready(()) } else { Poll::Pending }
    }));
}

/// Closes the socket under `conn` so that the client gets an error, and not an end.
fn reset(conn: &AnyConn) {
    #[cfg(feature = "tls")]
    let conn = conn.downcast_ref().map_or(conn, gopark_net::tls::TlsStream::get_ref);
    if let Some(tcp) = conn.downcast_ref::<TcpStream>() {
        let _ = socket2::SockRef::from(tcp).set_linger(Some(time::Duration::ZERO));
    }
    let _ = conn.close();
}

type Http1 = http1::Connection<Watched, Dispatcher>;

/// Always `Some`, so that `dismantle` can take it without the caller making room for a copy.
#[inline(never)]
fn start_http1(stream: Watched, connection: &Arc<Connection>) -> Option<Http1> {
    let limits = &connection.server.limits;
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_header_size(limits.max_header_bytes).max_buf_size(limits.buffer_size());
    // A client that has stopped sending still gets its response, as in Go.
    builder.half_close(true);
    Some(builder.serve_connection(stream, Dispatcher(connection.clone())))
}

/// The transport, and what hyper had read of it.
#[inline(never)]
fn dismantle(protocol: &mut Option<Http1>) -> Option<(Transport, Bytes)> {
    let parts = protocol.take()?.into_parts();
    Some((parts.io.into_transport(), parts.read_buf))
}

struct Driver<'c> {
    connection: &'c Arc<Connection>,
    phase: Phase,
    /// When the phase has lasted too long.
    deadline: Option<Instant>,
    /// Set for the deadline or sooner. It is left alone when the deadline moves later, as it does with each request.
    timer: Option<(Instant, Sleep)>,
    is_stopping: bool,
}

/// What the connection is waiting for. The numbers count requests, so that each one restarts the clock.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Handlers,
    NextRequest(usize),
    RestOfHead(usize),
    /// For the client to take the last of the responses.
    Farewell,
}

/// Why the driver interrupts hyper.
enum Interruption {
    Stop,
    Abort,
}

impl<'c> Driver<'c> {
    fn new(connection: &'c Arc<Connection>) -> Driver<'c> {
        Driver { connection, phase: Phase::Handlers, deadline: None, timer: None, is_stopping: false }
    }

    /// Returns the transport, and what hyper had read of it, if a handler is to have them. Parks.
    fn run(mut self, conn: &AnyConn) -> io::Result<Option<(Transport, Bytes)>> {
        let runtime = || Handle::current().expect("the driver is a goroutine");
        let mut transport = Transport::new(conn, self.connection.allowance.clone(), runtime);
        let is_http2 = self.drive(|driver, context| driver.poll_protocol(&mut transport, context))?;
        self.connection.set(Flag::Http2, is_http2);
        let stream = Watched::new(transport, self.connection.clone());
        if is_http2 {
            self.run_http2(stream);
            return Ok(None);
        }
        Ok(self.run_http1(stream))
    }

    /// Parks until `poll` is ready. Each stage of a connection has a call of its own, so that a poll takes
    /// only the stack that its stage needs.
    fn drive<T>(&mut self, mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>) -> T {
        let mut is_first = true;
        block_on(poll_fn(|context| {
            if mem::take(&mut is_first) {
                self.connection.set_driver(context.waker());
                // It would wake the last stage.
                self.timer = None;
            }
            poll(self, context)
        }))
    }

    /// Says whether the client speaks HTTP/2, or gives an error if it never speaks.
    fn poll_protocol(&mut self, transport: &mut Transport, context: &mut Context<'_>) -> Poll<io::Result<bool>> {
        while transport.unread().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(transport.unread()) {
            match transport.poll_read_ahead(context)? {
                Poll::Ready(1..) => {}
                Poll::Ready(0) => return Poll::Ready(Err(ErrorKind::UnexpectedEof.into())),
                Poll::Pending => return self.poll_interruption(context).map(|_| Err(ErrorKind::TimedOut.into())),
            }
        }
        Poll::Ready(Ok(transport.unread().starts_with(HTTP2_PREFACE)))
    }

    /// Among many connections, each page of stack that a request touches is a miss in the TLB. So this
    /// frame holds little but hyper's state, and what needs room just once has a function of its own.
    #[inline(never)]
    fn run_http1(&mut self, stream: Watched) -> Option<(Transport, Bytes)> {
        let connection = self.connection;
        let mut protocol = start_http1(stream, connection);
        let http1 = protocol.as_mut()?;
        let is_hijacked = self.drive(|driver, context| {
            loop {
                // Its errors are the client's doing, and it has answered those that have an answer.
                if let Poll::Ready(ending) = Pin::new(&mut *http1).poll(context) {
                    connection.set(Flag::Done, ending.is_ok());
                    return Poll::Ready(false);
                }
                if connection.is_ordered(Order::Hijack) && !connection.has(Flag::Unflushed) {
                    return Poll::Ready(true);
                }
                match ready!(driver.poll_interruption(context)) {
                    Interruption::Stop => Pin::new(&mut *http1).graceful_shutdown(),
                    Interruption::Abort => return Poll::Ready(false),
                }
            }
        });
        if is_hijacked { dismantle(&mut protocol) } else { None }
    }

    #[inline(never)]
    fn run_http2(&mut self, stream: Watched) {
        let limits = &self.connection.server.limits;
        let mut protocol = Box::pin(
            http2::Builder::new(Executor)
                .max_concurrent_streams(limits.max_streams)
                .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
                .max_send_buf_size(BUFFER_SIZE)
                .serve_connection(stream, Dispatcher(self.connection.clone())),
        );
        self.drive(|driver, context| {
            while protocol.as_mut().poll(context).is_pending() {
                match ready!(driver.poll_interruption(context)) {
                    Interruption::Stop => protocol.as_mut().graceful_shutdown(),
                    Interruption::Abort => break,
                }
            }
            Poll::Ready(())
        });
    }

    fn poll_interruption(&mut self, context: &mut Context<'_>) -> Poll<Interruption> {
        if self.connection.is_ordered(Order::Abort) {
            return Poll::Ready(Interruption::Abort);
        }
        if self.is_stopping || !self.connection.is_ordered(Order::Stop) {
            let now = self.follow_phase();
            ready!(self.poll_deadline(context, now));
            if !matches!(self.phase, Phase::NextRequest(_)) {
                return Poll::Ready(Interruption::Abort);
            }
        }
        // An idle connection is stopped and not aborted, since the end of a response may be on its way.
        self.is_stopping = true;
        Poll::Ready(Interruption::Stop)
    }

    /// Returns the time, if it had to ask for it.
    fn follow_phase(&mut self) -> Option<Instant> {
        let (connection, limits) = (self.connection, &self.connection.server.limits);
        let (phase, limit) = if connection.handlers() > 0 {
            (Phase::Handlers, None)
        } else if connection.has(Flag::Heard) && !connection.has(Flag::Http2) && !connection.has(Flag::Unflushed) {
            (Phase::RestOfHead(connection.requests()), limits.header_timeout)
        } else if self.is_stopping {
            (Phase::Farewell, limits.stall_timeout)
        } else {
            (Phase::NextRequest(connection.requests()), limits.idle_timeout)
        };
        if phase == self.phase {
            return None;
        }
        let now = (phase != Phase::Handlers).then(time::now);
        if let Some(now) = now.filter(|_| matches!(phase, Phase::NextRequest(_)) || connection.was_busy()) {
            connection.note_progress_at(now);
        }
        (self.phase, self.deadline) = (phase, limit.and_then(|limit| now?.checked_add(limit)));
        now
    }

    fn poll_deadline(&mut self, context: &mut Context<'_>, now: Option<Instant>) -> Poll<()> {
        let Some(deadline) = self.deadline else { return Poll::Pending };
        // A timer that is still to ring, and soon enough, needs no second look at the clock.
        if now.zip(self.timer.as_ref()).is_some_and(|(now, (at, _))| now < *at && *at <= deadline) {
            return Poll::Pending;
        }
        loop {
            self.timer.take_if(|(at, _)| deadline < *at);
            let (at, timer) = self.timer.get_or_insert_with(|| (deadline, Sleep::until(deadline)));
            ready!(Pin::new(timer).poll(context));
            if *at == deadline {
                return Poll::Ready(());
            }
            self.timer = None;
        }
    }
}
