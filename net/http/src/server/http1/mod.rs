//! HTTP/1, as plain blocking code: read a head, call the handler, write its response, and start again.
//!
//! Between requests there is nothing on the goroutine's stack that matters. So when a client has been silent for a
//! moment the goroutine ends, and the connection *dozes*: it waits in the poller, which starts another.

mod framing;
mod head;
mod hijack;
mod intake;
mod outlet;
mod upload;

pub(super) use framing::Refusal;
pub(crate) use framing::{number, tokens};
pub(super) use head::check_host;
pub(super) use intake::{Intake, look_for_end, watch_for_end};
pub(super) use outlet::Outlet;
pub(super) use upload::Feed;

use super::connection::{Connection, Flag};
use super::exchange::Exchange;
use super::inflow::{self, Inflow};
use super::{ResponseWriter, dispatch, http2};
use crate::{Request, Version, fields, header};
use gopark_runtime::{background, time};
use head::Parser;
use intake::Input;
use outlet::Sequel;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use upload::Upload;

/// How long a connection keeps its goroutine and its buffers while the client is silent.
const WAKEFULNESS: Duration = Duration::from_millis(250);

/// Why the requests on a connection have paused or ended.
enum Break {
    Doze,
    Http2,
    Refused(Refusal),
    /// There is no more to say, but the client may still be reading what was said.
    Finished,
    Failed(io::Error),
    /// It has been closed or hijacked, or another goroutine serves it.
    Gone,
}

/// Serves a connection that has just been accepted. Parks.
pub(super) fn serve_new(connection: &Arc<Connection>) {
    // The client is not to blame for the time that this goroutine took to start.
    connection.note_progress_at(time::now());
    serve(connection);
}

/// Takes over from a goroutine whose handler goes on after its response. Parks.
fn serve_after(connection: &Arc<Connection>, sequel: Sequel) {
    match clear_the_way(connection, sequel) {
        Ok(()) => serve(connection),
        Err(why) => attend_to(connection, why),
    }
}

fn serve(connection: &Arc<Connection>) {
    let Err(why) = serve_requests(connection);
    attend_to(connection, why);
}

/// All that a request needs is kept for the next one, and dropped at a break. Parks.
fn serve_requests(connection: &Arc<Connection>) -> Result<std::convert::Infallible, Break> {
    let (mut parser, mut request) = (Parser::new(connection.server.limits.max_header_bytes), Request::default());
    let mut response = ResponseWriter::new(super::outlet::Outlet::Http1(Outlet::new(connection)));
    let mut exchange = Exchange::new(connection, None);
    loop {
        let length = read_head(connection, &mut parser, &mut request)?;
        let (upload, inflow) = (length != Some(0)).then(|| open_body(&exchange, &request, length)).unzip();
        response.http1().ok_or(Break::Gone)?.start(&request, upload);
        let refusal = dispatch::admit(connection);
        dispatch::respond(&exchange, &mut request, inflow, &mut response, refusal);
        *request.uri_mut() = Default::default();
        request.headers_mut().clear();
        request.extensions_mut().clear();
        background::renew_goroutine_locals();
        exchange.renew();
        clear_the_way(connection, response.http1().and_then(Outlet::take_sequel).ok_or(Break::Gone)?)?;
    }
}

/// Fills in `request`, and gives its body's length if that is known. Parks.
fn read_head(connection: &Connection, parser: &mut Parser, request: &mut Request) -> Result<Option<u64>, Break> {
    let mut input = connection.intake.take(connection);
    input.is_dozing = false;
    if input.unread().is_empty() {
        await_request(connection, &mut input)?;
    }
    // Some clients send a blank line after a body, and that is not the start of a request.
    if input.has_had_request && input.unread() == b"\r\n" {
        input.consume(2);
        await_request(connection, &mut input)?;
    }
    let mut deadline = None;
    loop {
        let start = &input.unread()[..input.unread().len().min(http2::PREFACE.len())];
        if !input.has_had_request && http2::PREFACE.starts_with(start) {
            if start == http2::PREFACE {
                return Err(Break::Http2);
            }
        } else if let Some(head) = parser.parse(input.unread(), request).map_err(Break::Refused)? {
            input.consume(head.length);
            (input.body, input.has_had_request) = (head.body, true);
            return Ok(input.body.length_left());
        }
        let deadline = *deadline.get_or_insert_with(|| {
            let start = if input.has_had_request { time::now() } else { connection.last_progress() };
            start.checked_add(connection.server.limits.header_timeout?)
        });
        input.fill(connection, deadline, || connection.is_over()).map_err(Break::Failed)?;
    }
}

/// When a connection that is waiting for a request's first byte has waited too long.
fn request_deadline(connection: &Connection, input: &Input) -> Option<Instant> {
    let limits = &connection.server.limits;
    connection.idle_deadline(if input.has_had_request { limits.idle_timeout } else { limits.header_timeout })
}

/// Reads the first bytes of a request, if they come soon. Parks.
fn await_request(connection: &Connection, input: &mut Input) -> Result<(), Break> {
    let (deadline, bedtime) = (request_deadline(connection, input), time::now() + WAKEFULNESS);
    let wait_until = deadline.unwrap_or(bedtime).min(bedtime);
    if !input.has_had_request {
        // A layer such as TLS writes as it reads.
        let _ = connection.link.with(|conn| conn.set_write_deadline(deadline));
    }
    match input.fill(connection, Some(wait_until), || connection.is_stopping()) {
        Err(error) if error.kind() == ErrorKind::TimedOut && !connection.is_over() => {}
        result => return result.map_err(Break::Failed),
    }
    let now = time::now();
    if !connection.has(Flag::Stop) && request_deadline(connection, input).is_none_or(|deadline| now < deadline) {
        // A time-out that comes early is the connection's own, and it will not get better.
        let is_early = now + WAKEFULNESS / 2 < wait_until;
        return Err(if is_early { Break::Finished } else { Break::Doze });
    }
    // A request that has arrived is served, even if it was not looked for in time.
    match input.poll_fill(connection, None, Waker::noop()) {
        Poll::Ready(Ok(())) => Ok(()),
        _ => Err(Break::Finished),
    }
}

fn open_body(exchange: &Arc<Exchange>, request: &Request, length: Option<u64>) -> (Arc<Upload>, Box<Inflow>) {
    let expects_continue =
        request.version() == Version::HTTP_11 && fields::lists(request.headers(), header::EXPECT, "100-continue");
    let (upload, feed) = Upload::new(&exchange.connection, length.is_none(), expects_continue);
    (upload, Inflow::new(exchange, inflow::Feed::Http1(feed), length))
}

/// Gets from a whole response to the start of the next request. Parks.
fn clear_the_way(connection: &Connection, Sequel { upload, keeps_alive }: Sequel) -> Result<(), Break> {
    if upload.as_ref().is_some_and(|upload| !upload.wait_for_reader()) {
        return Err(Break::Failed(ErrorKind::TimedOut.into()));
    }
    connection.intake.stop_watching();
    if keeps_alive && upload.is_none_or(|upload| upload.discard_rest()) { Ok(()) } else { Err(Break::Finished) }
}

/// Parks.
#[inline(never)]
fn attend_to(connection: &Arc<Connection>, why: Break) {
    let take_input = || connection.intake.take(connection);
    let lingers = match why {
        Break::Gone => return,
        Break::Doze => return doze(connection),
        Break::Http2 => {
            let unread = take_input().take_unread();
            http2::serve(connection, unread.into()).is_ok()
        }
        Break::Refused(refusal) => Outlet::new(connection).refuse(refusal).is_ok(),
        Break::Finished => true,
        // Before the first request, only a layer such as TLS can find fault with the data.
        Break::Failed(error) if error.kind() == ErrorKind::InvalidData && !take_input().has_had_request => {
            connection.server.report("a connection", &connection.peer, &error);
            false
        }
        Break::Failed(_) => false,
    };
    if lingers {
        intake::linger(connection);
    }
    connection.close();
}

/// Has `serve` called again on a new goroutine, when there is something to read, a deadline or an order. Parks.
fn doze(connection: &Arc<Connection>) {
    let (mut input, resume) = (connection.intake.take(connection), intake::starter(connection, serve));
    let deadline = request_deadline(connection, &input);
    input.free_if_empty();
    let outcome = match input.poll_fill(connection, deadline, &resume) {
        // A watcher may have read ahead, for a handler that has outlasted its response.
        _ if !input.unread().is_empty() => Ok(()),
        Poll::Pending if !connection.is_stopping() => {
            input.is_dozing = true;
            input.free_if_empty();
            #[cfg(feature = "tls")]
            let _ = connection.link.with(|conn| Ok(conn.downcast_ref().map(gopark_net::tls::TlsStream::free_buffers)));
            return;
        }
        Poll::Pending => Ok(()),
        // A user's own kind of connection can only be waited for by a goroutine.
        Poll::Ready(Err(error)) if error.kind() == ErrorKind::Unsupported => {
            input.fill(connection, deadline, || connection.is_stopping())
        }
        Poll::Ready(outcome) => outcome,
    };
    drop(input);
    // Any other failure comes again at the next read.
    if outcome.is_err_and(|error| error.kind() != ErrorKind::TimedOut && error.kind() != ErrorKind::InvalidData) {
        connection.close();
    }
    resume.wake();
}
