//! One request and the head of its response, on a kept connection or a new one.
//!
//! A server may close a kept connection just as a request sets out on it. The request is sent again
//! only if the server cannot then act on it twice to any effect:
//!
//! | What is known                                      | Sent again if                           |
//! |----------------------------------------------------|-----------------------------------------|
//! | hyper had not begun to send it                     | always                                  |
//! | an HTTP/2 server says that it did not process it   | its body can be repeated                |
//! | the connection was lost before a response's head   | that, and the request is idempotent     |

use super::arrival::Arrival;
use super::connect::{Link, Sender};
use super::target::{self, Origin};
use super::task::{Bounds, wait};
use super::upload::Upload;
use super::{Client, RequestBody, Response, ResponseBody, invalid};
use crate::body::io_error;
use crate::lock;
use futures_channel::oneshot;
use gopark_runtime::context::Context;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, REFERER, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Uri, Version};
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

const AGENT: HeaderValue = HeaderValue::from_static(concat!("gopark/", env!("CARGO_PKG_VERSION")));
const MOST_RETRIES: usize = 6;
const MOST_INTERIM_RESPONSES: usize = 100;
/// A server may answer before it has read a request's body. The next request waits this long for
/// the rest to go out, and then takes another connection.
const LEFTOVER_LIMIT: Duration = Duration::from_millis(50);

/// A request in a form that can be sent more than once.
pub(super) struct Call {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) origin: Origin,
    pub(super) headers: HeaderMap,
    pub(super) body: RequestBody,
    pub(super) has_own_referer: bool,
}

impl Call {
    pub(super) fn new(request: Request<RequestBody>) -> io::Result<Call> {
        let (http::request::Parts { method, mut uri, mut headers, .. }, mut body) = request.into_parts();
        let origin = Origin::of(&uri)?;
        if method == Method::CONNECT {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "the client cannot send CONNECT"));
        }
        if let Some(credentials) = target::take_credentials(&mut uri)? {
            headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        headers.entry(USER_AGENT).or_insert(AGENT);
        // The framing is derived from the body, so that the two cannot disagree.
        headers.remove(TRANSFER_ENCODING);
        if let Some(length) = headers.remove(CONTENT_LENGTH) {
            let length = length.to_str().ok().and_then(|length| length.trim().parse().ok());
            body.declare_length(length.ok_or_else(|| invalid("Content-Length is not a number"))?)?;
        }
        Ok(Call { has_own_referer: headers.contains_key(REFERER), method, uri, origin, headers, body })
    }

    /// PUT and DELETE are left out, as in Go: too many servers break their promise.
    fn is_idempotent(&self) -> bool {
        self.method.is_safe()
            || ["idempotency-key", "x-idempotency-key"].iter().any(|key| self.headers.contains_key(*key))
    }

    /// The request as `sender`'s protocol wants it, with no body yet.
    fn head_for(&self, sender: &Sender) -> io::Result<Request<()>> {
        let (mut request, mut headers) = (Request::new(()), self.headers.clone());
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        let length = self.body.length();
        headers
            .extend(length.filter(|&length| length > 0 || expects_body).map(|length| (CONTENT_LENGTH, length.into())));
        if let Sender::Http2(_) = sender {
            *request.version_mut() = Version::HTTP_2;
            *request.uri_mut() = match headers.remove(HOST) {
                Some(host) => target::with_authority(&self.uri, host.as_bytes())?,
                None => self.uri.clone(),
            };
        } else {
            let authority = self.uri.authority().map_or("", |authority| authority.as_str());
            headers.entry(HOST).or_insert(HeaderValue::try_from(authority).map_err(io::Error::other)?);
            if length.is_none() {
                // hyper would take a GET of unknown length to have no body.
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            let query = self.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            *request.uri_mut() = format!("{}{query}", self.uri.path()).try_into().map_err(io::Error::other)?;
        }
        (*request.method_mut(), *request.headers_mut()) = (self.method.clone(), headers);
        Ok(request)
    }
}

/// Parks until the head of the response is here.
pub(super) fn round_trip(client: &Client, bounds: &Bounds, call: &mut Call) -> io::Result<Response> {
    let (context, mut retries, mut wants_new) = (&bounds.context, 0, false);
    loop {
        context.check()?;
        // If one kept connection has gone stale, the others may well have too.
        let kept = if wants_new { None } else { take_ready(client, context, &call.origin)? };
        let is_kept = kept.is_some();
        let mut link = match kept {
            Some(link) => link,
            None => client.pool.share(client.connector.connect(context, &call.origin)?),
        };
        let head = call.head_for(&link.sender)?;
        link.sent_body = call.body.length() != Some(0);
        let place = match link.sender {
            Sender::Http1(_) => None,
            Sender::Http2(_) => {
                bounds.wait(link.state.streams.enter(), || link.state.streams.last_admission())?.ok().map(Arc::new)
            }
        };
        link.renew_allowance();
        let (upload, upload_handle) = Upload::new(call.body.take(), context, &link.state, place.clone());
        let (mut request, progress) = (head.map(|()| upload), || upload_handle.last_progress());
        let outcome = match &mut link.sender {
            Sender::Http1(sender) => {
                let too_many = count_interim_responses(&mut request);
                bounds.wait(unless(too_many, sender.try_send_request(request)), progress)??
            }
            // If the context has not ended, the server has stalled, and the next request should dial.
            Sender::Http2(sender) => bounds.wait(sender.try_send_request(request), progress).inspect_err(|_| {
                if context.err().is_none() {
                    client.pool.retire(&link);
                }
            })?,
        };
        let mut failed = match outcome {
            Ok(response) => {
                let response = response.map(|body| Arrival::new(body, link.state.allowance.clone(), place));
                if matches!(link.sender, Sender::Http2(_)) {
                    link.state.streams.watch(response.body());
                }
                return Ok(response.map(|body| ResponseBody::new(body, bounds, link, &client.pool, upload_handle)));
            }
            Err(failed) => failed,
        };
        upload_handle.check()?;
        let (unsent, fate) = (failed.take_message(), Fate::of(failed.error()));
        if unsent.is_some() || fate != Fate::Other {
            client.pool.retire(&link);
        }
        let is_safe = match (unsent, fate) {
            (Some(_), _) => {
                upload_handle.give_back(&mut call.body);
                is_kept || link.share().is_some()
            }
            (None, Fate::Refused) => call.body.is_repeatable(),
            (None, Fate::Lost) => is_kept && call.body.is_repeatable() && call.is_idempotent(),
            (None, Fate::Other) => false,
        };
        if !is_safe || retries == MOST_RETRIES {
            return Err(io_error(failed.error()));
        }
        (retries, wants_new) = (retries + 1, matches!(link.sender, Sender::Http1(_)));
    }
}

/// Returns what is sent a message when `request` has had too many.
fn count_interim_responses(request: &mut Request<Upload>) -> oneshot::Receiver<()> {
    let (sender, too_many) = oneshot::channel();
    let state = Mutex::new((0, Some(sender)));
    hyper::ext::on_informational(request, move |_| {
        let (count, sender) = &mut *lock(&state);
        *count += 1;
        sender.take_if(|_| *count > MOST_INTERIM_RESPONSES).map(|sender| sender.send(()));
    });
    too_many
}

async fn unless<T>(mut too_many: oneshot::Receiver<()>, response: impl Future<Output = T>) -> io::Result<T> {
    let mut response = pin!(response);
    poll_fn(|task| match Pin::new(&mut too_many).poll(task) {
        Poll::Ready(Ok(())) => {
            let why = format!("the server has sent more than {MOST_INTERIM_RESPONSES} interim responses");
            Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, why)))
        }
        _ => response.as_mut().poll(task).map(Ok),
    })
    .await
}

/// A kept connection that is done with its last request. Parks.
fn take_ready(client: &Client, context: &Context, origin: &Origin) -> io::Result<Option<Link>> {
    while let Some(mut link) = client.pool.take(origin) {
        let Sender::Http1(sender) = &mut link.sender else { return Ok(Some(link)) };
        if sender.is_ready() {
            return Ok(Some(link));
        }
        let limited = link.sent_body.then(|| context.with_timeout(LEFTOVER_LIMIT));
        match wait(limited.as_ref().map_or(context, |(context, _)| context), sender.ready()) {
            Ok(Ok(())) => return Ok(Some(link)),
            Ok(Err(_closed)) => {}
            Err(_) => return context.check().map(|()| None).map_err(Into::into),
        }
    }
    Ok(None)
}

/// What an error says about the request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// The server did not process it.
    Refused,
    /// The connection ended, and the server may have.
    Lost,
    /// Such as a malformed response, or a reset of this stream alone.
    Other,
}

impl Fate {
    fn of(error: &hyper::Error) -> Fate {
        if let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()) {
            // A graceful GOAWAY fails only the streams that came after the last one that it promises to serve.
            let refusal = if cause.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
            return match cause.is_remote() && cause.reason() == Some(refusal) {
                true => Fate::Refused,
                false if cause.is_go_away() || cause.is_io() => Fate::Lost,
                false => Fate::Other,
            };
        }
        let is_io = error.source().is_some_and(|cause| cause.is::<io::Error>());
        if is_io || error.is_incomplete_message() || error.is_canceled() || error.is_closed() {
            Fate::Lost
        } else {
            Fate::Other
        }
    }
}
