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
use super::checkout::{self, Key};
use super::connect::{Link, Purpose, Sender};
use super::download::{Download, Lease};
use super::interim::{Interims, OnInterim};
use super::target::{self, Origin};
use super::task::{Bounds, io_error};
use super::upload::Upload;
use super::{Client, RequestBody, Response, ResponseBody, invalid};
use crate::fields;
use crate::transport::{Transport, rewind};
use gopark_net::AnyConn;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, RANGE, REFERER};
use http::header::{TRAILER, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, Version};
use hyper::body::Incoming;
use std::error::Error;
use std::io;
use std::sync::Arc;

const AGENT: HeaderValue = HeaderValue::from_static(concat!("gopark/", env!("CARGO_PKG_VERSION")));
const MOST_RETRIES: usize = 6;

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
        if let Some(credentials) = target::take_credentials(&mut uri)? {
            headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        if headers.entry(USER_AGENT).or_insert(AGENT).is_empty() {
            headers.remove(USER_AGENT);
        }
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

    fn key(&self) -> Key {
        let purpose = if self.method == Method::CONNECT || fields::upgrade(&self.headers).is_some() {
            Purpose::Upgrade
        } else if fields::is_grpc(&self.headers) {
            Purpose::Grpc
        } else {
            Purpose::Any
        };
        (self.origin.clone(), purpose, gopark_runtime::sim::hosts::life())
    }

    /// A part of a compressed body could not be undone.
    fn can_ask_for_gzip(&self) -> bool {
        self.method != Method::HEAD && !self.headers.contains_key(ACCEPT_ENCODING) && !self.headers.contains_key(RANGE)
    }

    /// The request as `link` wants it, with no body yet.
    fn head_for(&self, link: &Link, mut headers: HeaderMap) -> io::Result<Request<()>> {
        let mut request = Request::new(());
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        // HTTP/1 has trailers only after chunks.
        let length = self
            .body
            .length()
            .filter(|_| link.is_shared() || self.body.is_repeatable() || !headers.contains_key(TRAILER));
        headers
            .extend(length.filter(|&length| length > 0 || expects_body).map(|length| (CONTENT_LENGTH, length.into())));
        let authority = target::without_zone(self.uri.authority().map_or("", |authority| authority.as_str()));
        let host =
            headers.remove(HOST).map_or_else(|| HeaderValue::try_from(&*authority), Ok).map_err(io::Error::other)?;
        if link.is_shared() {
            (*request.version_mut(), *request.uri_mut()) =
                (Version::HTTP_2, target::with_authority(&self.uri, host.as_bytes())?);
        } else {
            let query = self.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            let target = match &link.state.forwarder {
                _ if self.method == Method::CONNECT => String::from_utf8_lossy(host.as_bytes()).into(),
                Some(proxy) => {
                    headers.extend(proxy.credentials.clone().map(|credentials| (PROXY_AUTHORIZATION, credentials)));
                    format!("http://{authority}{}{query}", self.uri.path())
                }
                None => format!("{}{query}", self.uri.path()),
            };
            *request.uri_mut() = target.try_into().map_err(io::Error::other)?;
            headers.insert(HOST, host);
            if length.is_none() {
                // hyper would take a GET of unknown length to have no body.
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        (*request.method_mut(), *request.headers_mut()) = (self.method.clone(), headers);
        Ok(request)
    }
}

/// Sends `call` with the client's own headers, and heeds those of the response. Parks until its head is here.
pub(super) fn round_trip(
    client: &Client,
    bounds: &Bounds,
    call: &mut Call,
    on_interim: OnInterim<'_>,
) -> io::Result<Response> {
    let (mut headers, asks_for_gzip) = (call.headers.clone(), client.asks_for_gzip && call.can_ask_for_gzip());
    if asks_for_gzip {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
    #[cfg(feature = "cookie-jar")]
    client.jar.iter().for_each(|jar| jar.add_to_request(&call.origin, &call.uri, &mut headers));
    let mut response = send_while_safe(client, bounds, call, &headers, on_interim)?;
    #[cfg(feature = "cookie-jar")]
    client.jar.iter().for_each(|jar| jar.take_from_response(&call.origin, &call.uri, response.headers()));
    if asks_for_gzip {
        ResponseBody::undo_gzip(&mut response, client.gzip_limit);
    }
    Ok(response)
}

fn send_while_safe(
    client: &Client,
    bounds: &Bounds,
    call: &mut Call,
    headers: &HeaderMap,
    on_interim: OnInterim<'_>,
) -> io::Result<Response> {
    let (context, key, mut retries, mut wants_new) = (&bounds.context, call.key(), 0, false);
    loop {
        context.check()?;
        let mut checkout = checkout::checkout(client, context, &key, wants_new)?;
        let (link, is_kept) = (&mut checkout.link, checkout.is_kept);
        let head = call.head_for(link, headers.clone())?;
        link.may_be_busy = call.body.length() != Some(0);
        let place = match link.sender {
            Sender::Http1(_) => None,
            Sender::Http2(_) => {
                bounds.wait(link.state.streams.enter(), || link.state.streams.last_admission())?.ok().map(Arc::new)
            }
        };
        link.renew_allowance();
        let (body, upload) = Upload::new(call.body.take(), &head, context, &link.state, place.clone());
        let mut request = head.map(|()| body);
        let outcome = match &mut link.sender {
            Sender::Http1(sender) => {
                Interims::of(&mut request).wait(sender.try_send_request(request), bounds, &upload, on_interim)?
            }
            // If the context has not ended, the server has stalled, and the next request should dial.
            Sender::Http2(sender) => {
                bounds.wait(sender.try_send_request(request), || upload.last_progress()).inspect_err(|_| {
                    if context.err().is_none() {
                        client.pool.retire(link);
                    }
                })?
            }
        };
        let mut failed = match outcome {
            Ok(mut response) => {
                // A server that has refused a body is not sent it, and could not tell where the next request starts.
                if response.status().as_u16() < 300 {
                    upload.release();
                }
                link.is_reusable &= !upload.is_held() && response.status() != StatusCode::SWITCHING_PROTOCOLS;
                let has_switched = response.status() == StatusCode::SWITCHING_PROTOCOLS
                    || call.method == Method::CONNECT && response.status().is_success();
                let upgraded = (has_switched && key.1 == Purpose::Upgrade)
                    .then(|| take_over(&mut response, bounds))
                    .transpose()?;
                let response = response.map(|body| Arrival::new(body, link.state.allowance.clone(), place));
                if link.is_shared() {
                    link.state.streams.watch(response.body());
                }
                let lease = Lease { checkout, upload, pool: Arc::downgrade(&client.pool) };
                let mut response = response.map(|arrival| ResponseBody::new(Download::new(arrival, bounds, lease)));
                response.body_mut().upgraded = upgraded;
                return Ok(response);
            }
            Err(failed) => failed,
        };
        upload.check()?;
        let (unsent, fate) = (failed.take_message(), Fate::of(failed.error()));
        if unsent.is_some() || fate != Fate::Other {
            client.pool.retire(link);
        }
        let is_safe = match (unsent, fate) {
            (Some(_), _) => {
                upload.give_back(&mut call.body);
                is_kept || link.is_shared()
            }
            (None, Fate::Refused) => call.body.is_repeatable(),
            (None, Fate::Lost) => is_kept && call.body.is_repeatable() && call.is_idempotent(),
            (None, Fate::Other) => false,
        };
        if !is_safe || retries == MOST_RETRIES {
            return Err(io_error(failed.error()));
        }
        // If one kept connection has gone stale, the others may well have too.
        (retries, wants_new) = (retries + 1, !link.is_shared());
    }
}

/// Gets the connection back from hyper. Parks.
fn take_over(response: &mut http::Response<Incoming>, bounds: &Bounds) -> io::Result<AnyConn> {
    let upgraded = bounds.wait(hyper::upgrade::on(response), || None)?.map_err(|error| io_error(&error))?;
    let parts = upgraded.downcast::<Transport>().expect("hyper was given a `Transport`");
    Ok(rewind(parts.io.release()?, parts.read_buf))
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
        if is_io || error.is_incomplete_message() || error.is_canceled() || error.is_closed() || error.is_timeout() {
            Fate::Lost
        } else {
            Fate::Other
        }
    }
}
