//! Calling the handler for a request of either protocol, and answering for it if it fails.

use super::ResponseWriter;
use super::connection::Connection;
use super::exchange::Exchange;
use super::http1::Refusal;
use super::inflow::Inflow;
use super::request::{Origin, failure_of};
use crate::failure::{Failure, contain};
use crate::patience::Patience;
use crate::{Body, Request, StatusCode, normal};
use gopark_runtime::time;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

/// A handler may run on after its stream has been reset, or after its response is whole. So handlers have a
/// limit of their own, at this multiple of the one for streams.
const HANDLERS_PER_STREAM: usize = 4;

pub(super) const NO_MEMORY: Refusal =
    Refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is out of memory for requests");
const CROWDED: Refusal = Refusal(StatusCode::SERVICE_UNAVAILABLE, "this connection has too many requests under way");

/// Counts a request's handler in, and gives the reason why it may not run, if there is one.
pub(super) fn admit(connection: &Connection) -> Option<Refusal> {
    connection.begin_handler();
    if connection.server.is_short_of_stacks(&connection.runtime) {
        // Handlers that took the last stacks could wait for ever for goroutines that have none.
        connection.stop();
        return Some(NO_MEMORY);
    }
    let most = (connection.server.limits.max_streams as usize).saturating_mul(HANDLERS_PER_STREAM);
    (connection.handlers() > most).then_some(CROWDED)
}

/// Answers a request that has been admitted. Parks.
pub(super) fn respond(
    exchange: &Arc<Exchange>,
    request: &mut Request,
    inflow: Option<Box<Inflow>>,
    response: &mut ResponseWriter,
    refusal: Option<Refusal>,
) {
    let (connection, limits) = (&exchange.connection, &exchange.connection.server.limits);
    let patience = |limit: Option<Duration>| Patience {
        deadline: limit.and_then(|limit| time::now().checked_add(limit)),
        stall: limits.stall_timeout,
    };
    response.start(request.method(), patience(limits.write_timeout));
    *request.body_mut() = Body::of_request(inflow, limits.max_body_bytes, patience(limits.read_timeout));
    request.extensions_mut().insert(Origin(exchange.clone()));
    let outcome = if let Some(Refusal(status, why)) = refusal {
        response.error(status, why)
    } else if let Err(error) = normal::normalise(request) {
        response.error(StatusCode::URI_TOO_LONG, error)
    } else {
        contain(|| connection.server.handler.serve(response, request))
    };
    exchange.end_context();
    // The head says whether the connection stays open, and that depends on what is left of the body.
    *request.body_mut() = Body::empty();
    if let (Ok(()), Some(late)) = (&outcome, response.late_header()) {
        let why = format!("the header {late} was set after the response had begun, and was not sent");
        report(connection, request, &io::Error::other(why));
    }
    let outcome = outcome.and_then(|()| contain(|| response.finish()));
    if let Err(error) = &outcome {
        fail(connection, request, response, error);
    }
    while let Err(error) = contain(|| response.conclude(outcome.as_ref().err())) {
        report(connection, request, &error);
    }
    if let (Ok(()), Some(late)) = (&outcome, response.late_trailer()) {
        let why = format!("the trailer {late} was set after a Content-Length had gone out, and was not sent");
        report(connection, request, &io::Error::other(why));
    }
    connection.end_handler();
}

#[cold]
fn fail(connection: &Connection, request: &Request, response: &mut ResponseWriter, error: &io::Error) {
    let Failure { status, mut message, .. } = failure_of(error, request);
    if status.is_server_error() {
        if !response.outlet.is_abandoned() {
            report(connection, request, error);
        }
        message = status.to_string().to_ascii_lowercase();
    }
    // Dropping a wrapper may panic.
    while panic::catch_unwind(AssertUnwindSafe(|| response.fail(status, &message))).is_err() {}
}

#[cold]
fn report(connection: &Connection, request: &Request, error: &io::Error) {
    // A report that panics must not leave the request unanswered.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        let subject = format_args!("{} {}", request.method(), request.uri().path());
        connection.server.report(subject, &connection.peer, error);
    }));
}
