//! Running the handler for each request that hyper parses, and answering for it if it fails.

use super::connection::{Connection, Flag, Order};
use super::exchange::{Exchange, Reply};
use super::request::Origin;
use super::{Inflow, ResponseWriter, exchange};
use crate::body::Failure;
use crate::patience::Patience;
use crate::{Body, Request, StatusCode, Version, header, normal};
use gopark_runtime::{background, go, time};
use hyper::body::Incoming;
use hyper::service::Service;
use std::any::Any;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A stream that is reset stops counting against the client at once, but its handler may run on. So
/// handlers have a limit of their own, at this multiple of the one for streams.
const HANDLERS_PER_STREAM: usize = 4;

pub(super) struct Dispatcher(pub(super) Arc<Connection>);

impl Service<http::Request<Incoming>> for Dispatcher {
    type Response = http::Response<exchange::Outgoing>;
    type Error = io::Error;
    type Future = Reply;

    /// Does as little as it can: among many connections this stack is cold, and the handler's is warm.
    fn call(&self, request: http::Request<Incoming>) -> Reply {
        let Dispatcher(connection) = self;
        let limits = &connection.server.limits;
        let arrival = limits.read_timeout.or(limits.write_timeout).map(|_| time::now());
        let is_crowded = connection.handlers() >= (limits.max_streams as usize).saturating_mul(HANDLERS_PER_STREAM);
        let exchange = Exchange::new(connection.clone());
        let reply = Reply::new(exchange.clone());
        connection.begin_handler();
        if background::is_short_of_stacks() {
            // If every connection waited for its handler, none would ever give up its own stack.
            // Under HTTP/2 even a refusal takes a goroutine.
            let is_stuck = connection.has(Flag::Http2) && connection.handlers() == 1;
            connection.order(if is_stuck { Order::Abort } else { Order::Stop });
            respond(exchange, request, arrival, Some("the server is out of memory for requests"));
        } else {
            let refusal = is_crowded.then_some("this connection has too many requests under way");
            go(move || respond(exchange, request, arrival, refusal));
        }
        reply
    }
}

/// `arrival` is there if a time-out runs from it. With a `refusal`, the answer is a 503, and nothing parks.
fn respond(exchange: Arc<Exchange>, request: http::Request<Incoming>, arrival: Option<Instant>, refusal: Option<&str>) {
    let (connection, limits) = (&exchange.connection, &exchange.connection.server.limits);
    let patience = |limit: Option<Duration>| Patience {
        deadline: limit.and_then(|limit| arrival?.checked_add(limit)),
        stall: limits.stall_timeout,
    };
    let mut response = ResponseWriter::new(Some(exchange.clone()), request.method(), patience(limits.write_timeout));
    response.lacks_chunks = request.version() == Version::HTTP_10;
    let mut request = request.map(|incoming| {
        let inflow = Inflow::new(incoming, connection);
        response.inflow = inflow.as_ref().map(Arc::downgrade).unwrap_or_default();
        Body::of_request(inflow, limits.max_body_bytes, patience(limits.read_timeout))
    });
    request.extensions_mut().insert(Origin(exchange.clone()));
    let outcome = if let Some(refusal) = refusal {
        response.error(StatusCode::SERVICE_UNAVAILABLE, refusal)
    } else if has_no_single_host(&request) {
        response.error(StatusCode::BAD_REQUEST, "the request must have exactly one Host header")
    } else if let Err(error) = normal::normalise(&mut request) {
        response.error(StatusCode::URI_TOO_LONG, error)
    } else {
        panic::catch_unwind(AssertUnwindSafe(|| connection.server.handler.serve(&mut response, &mut request)))
            .unwrap_or_else(|payload| Err(panic_error(&*payload)))
    };
    let report = |error: &io::Error| {
        // A report that panics must not leave the request unanswered.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            let subject = format_args!("{} {}", request.method(), request.uri().path());
            connection.server.report(subject, &connection.peer, error);
        }));
    };
    if let (Ok(()), Some(late)) = (&outcome, response.late_header()) {
        report(&io::Error::other(format!("the header {late} was set after the response had begun, and was not sent")));
    }
    let last = outcome.and_then(|()| response.finish()).unwrap_or_else(|error| {
        let refusal = error.get_ref().and_then(|inner| inner.downcast_ref::<Failure>()?.status);
        if refusal.is_none() && !exchange.is_abandoned() {
            report(&error);
        }
        match refusal {
            Some(status) => response.fail(status, &error.to_string()),
            None => response.fail(StatusCode::INTERNAL_SERVER_ERROR, "500 internal server error"),
        }
    });
    // hyper must know that the rest of the body is unwanted before it writes the head, to say `Connection: close`.
    drop(request);
    exchange.conclude(last);
}

/// RFC 9112, section 3.2, which hyper leaves to us.
fn has_no_single_host(request: &Request) -> bool {
    match request.headers().get_all(header::HOST).iter().count() {
        0 => request.version() == Version::HTTP_11 && request.uri().authority().is_none(),
        count => count > 1,
    }
}

fn panic_error(payload: &(dyn Any + Send)) -> io::Error {
    io::Error::other(format!("the handler panicked: {}", background::panic_text(payload)))
}
