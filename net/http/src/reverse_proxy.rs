//! `ReverseProxy`.

use crate::failure::Failure;
use crate::server::{failure_of, is_secure};
use crate::{Client, Handler, HeaderMap, HeaderValue, Request, RequestBody, RequestExt, Response, ResponseBody};
use crate::{ResponseWriter, StatusCode, Uri, client, fields, header};
use gopark_net::{AnyConn, Shutdown};
use std::io::{self, BufRead, ErrorKind, Write};
use std::sync::Arc;
use std::{fmt, mem};

type Rewrite = dyn Fn(&mut http::Request<RequestBody>, &Request) -> io::Result<()> + Send + Sync;
type Modify = dyn Fn(&mut Response) -> io::Result<()> + Send + Sync;

/// A handler that passes each request on to another server, and streams both ways.
///
/// It carries trailers, WebSockets, event streams, an HTTP/1 backend's 1xx responses, and gRPC, which goes to the
/// backend over HTTP/2. A backend that fails gives a 502, or a 504 if it times out, and the server's `on_error` is
/// told. By default only connecting has a time-out, so that a quiet stream is not cut.
///
/// Hop-by-hop headers are dropped, and so are `Forwarded` and every `X-Forwarded-*`. It then sets `X-Forwarded-For`,
/// `X-Forwarded-Host` and `X-Forwarded-Proto`. It answers a CONNECT with a 400, and does not pass on `Upgrade: h2c`,
/// which would let requests go round its middleware.
///
/// ```no_run
/// use gopark::http::{ReverseProxy, Server};
///
/// let proxy = ReverseProxy::new("http://127.0.0.1:9000/api")?;
/// Server::new(proxy).serve(gopark::net::TcpListener::bind("127.0.0.1:8080")?)
/// # ?; std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ReverseProxy {
    target: Uri,
    client: Client,
    rewrite: Option<Arc<Rewrite>>,
    modify_response: Option<Arc<Modify>>,
}

impl ReverseProxy {
    /// Sends requests to `target`, whose path and query go in front of theirs. The `Host` is the target's.
    #[doc(alias("NewSingleHostReverseProxy", "SetURL"))]
    pub fn new(target: &str) -> io::Result<ReverseProxy> {
        let target = client::parse_url(target)?;
        Ok(ReverseProxy { target, client: Client::new().for_passing_on(), rewrite: None, modify_response: None })
    }

    /// Sends with `client`, for its TLS settings, limits or dialer. It follows no redirect, undoes no gzip and
    /// keeps no cookies. It has a stall time-out only if you have set one.
    #[doc(alias = "Transport")]
    pub fn client(self, client: Client) -> ReverseProxy {
        ReverseProxy { client: client.for_passing_on(), ..self }
    }

    /// Lets `rewrite` change each request last of all, as to pick a backend. It is also given the one that came in.
    ///
    /// ```
    /// use gopark::http::{RequestExt, ReverseProxy};
    ///
    /// let keeping_the_host = ReverseProxy::new("http://127.0.0.1:9000")?.rewrite(|outgoing, incoming| {
    ///     let host = incoming.host().unwrap_or_default().parse().map_err(std::io::Error::other)?;
    ///     outgoing.headers_mut().insert("host", host);
    ///     Ok(())
    /// });
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias = "Director")]
    pub fn rewrite(
        self,
        rewrite: impl Fn(&mut http::Request<RequestBody>, &Request) -> io::Result<()> + Send + Sync + 'static,
    ) -> ReverseProxy {
        ReverseProxy { rewrite: Some(Arc::new(rewrite)), ..self }
    }

    /// Lets `modify` change the status and headers of each response. Its error gives a 502.
    #[doc(alias = "ModifyResponse")]
    pub fn modify_response(
        self,
        modify: impl Fn(&mut Response) -> io::Result<()> + Send + Sync + 'static,
    ) -> ReverseProxy {
        ReverseProxy { modify_response: Some(Arc::new(modify)), ..self }
    }

    fn uri_for(&self, asked: &Uri) -> io::Result<Uri> {
        // Some backends take a `;` for a `&`, and would find fields that no middleware has seen.
        let query = asked.query().map(|query| query.replace(';', "%3B"));
        let queries = Vec::from_iter([self.target.query(), query.as_deref()].into_iter().flatten());
        let (base, mark) = (self.target.path().trim_end_matches('/'), if queries.is_empty() { "" } else { "?" });
        let mut parts = self.target.clone().into_parts();
        let joined = format!("{base}{}{mark}{}", asked.path(), queries.join("&"));
        parts.path_and_query =
            Some(joined.try_into().map_err(|_| Failure::bad_request("the request's target is too long"))?);
        Uri::from_parts(parts).map_err(io::Error::other)
    }

    /// Parks.
    fn outgoing(&self, request: &mut Request) -> io::Result<http::Request<RequestBody>> {
        let mut body = mem::take(request.body_mut());
        body.lift_default_limit();
        if fields::is_grpc(request.headers()) {
            body.set_stall_timeout(None);
        }
        let mut outgoing = http::Request::new(body.into());
        (*outgoing.method_mut(), *outgoing.uri_mut()) = (request.method().clone(), self.uri_for(request.uri())?);
        *outgoing.headers_mut() = outgoing_headers(request)?;
        self.rewrite.iter().try_for_each(|rewrite| rewrite(&mut outgoing, request))?;
        Ok(outgoing)
    }

    fn pass_on(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        if request.method() == http::Method::CONNECT || !request.uri().path().starts_with('/') {
            return response.error(StatusCode::BAD_REQUEST, "only a request for a path can be passed on");
        }
        let outgoing = self.outgoing(request)?;
        let asked_protocol = fields::upgrade(outgoing.headers()).cloned();
        let mut on_interim = |status, mut headers| {
            remove_hop_by_hop(&mut headers);
            response.send_interim(status, headers);
        };
        let blame = |error| blame_backend(error, request);
        let mut answer = self.client.exchange(&request.context(), outgoing, &mut on_interim).map_err(blame)?;
        let protocol = fields::upgrade(answer.headers()).cloned();
        check_framing(answer.headers_mut()).map_err(blame)?;
        remove_hop_by_hop(answer.headers_mut());
        self.modify_response.iter().try_for_each(|modify| modify(&mut answer)).map_err(blame)?;
        let (mut head, mut body) = answer.into_parts();
        let is_upgrade = head.status == StatusCode::SWITCHING_PROTOCOLS;
        if is_upgrade {
            let is_asked_for = |protocol: &HeaderValue| {
                asked_protocol.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(protocol.as_bytes()))
            };
            let refusal = || blame(io::Error::other("the backend has switched to a protocol that was not asked for"));
            add_upgrade(&mut head.headers, protocol.filter(is_asked_for).ok_or_else(refusal)?);
        } else {
            // A type that the backend did not give is not guessed.
            head.headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(""));
        }
        response.set_status(head.status);
        head.headers.iter().for_each(|(name, value)| _ = response.headers_mut().append(name, value.clone()));
        if is_upgrade {
            let backend = body.into_conn().map_err(blame)?;
            return response.hijack().map(|client| join(&client, &backend));
        }
        copy_body(&mut body, response, blame)
    }
}

impl Handler for ReverseProxy {
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        response.call(request, |response, request| self.pass_on(response, request))
    }
}

/// hyper has checked that any lengths agree, and has undone no coding but `chunked`.
fn check_framing(headers: &mut HeaderMap) -> io::Result<()> {
    if fields::members(headers, header::TRANSFER_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"chunked")) {
        return Err(io::Error::other("the backend has used a transfer coding other than chunked"));
    }
    let length = fields::members(headers, header::CONTENT_LENGTH).flat_map(HeaderValue::from_bytes).next();
    headers.extend(length.map(|length| (Some(header::CONTENT_LENGTH), length)));
    Ok(())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    fields::remove_hop_by_hop(headers);
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.remove(header::PROXY_AUTHENTICATE);
}

fn add_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

/// Parks.
fn outgoing_headers(request: &Request) -> io::Result<HeaderMap> {
    let (incoming, mut headers) = (request.headers(), request.headers().clone());
    remove_hop_by_hop(&mut headers);
    fields::remove_forwarding(&mut headers);
    headers.remove(header::HOST);
    // The body knows its own, which middleware may have changed.
    headers.remove(header::CONTENT_LENGTH);
    if fields::lists(incoming, header::TE, "trailers") {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    // After an upgrade to HTTP/2, the client could send requests that no middleware would see.
    let can_upgrade = request.version() == http::Version::HTTP_11 && !fields::lists(incoming, header::UPGRADE, "h2c");
    fields::upgrade(incoming)
        .filter(|_| can_upgrade)
        .into_iter()
        .for_each(|protocol| add_upgrade(&mut headers, protocol.clone()));
    // HTTP/2 splits them up, and HTTP/1 may not (RFC 9113, section 8.2.3).
    let crumbs = Vec::from_iter(headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes));
    if crumbs.len() > 1 {
        headers.insert(header::COOKIE, crumbs.join(&b"; "[..]).try_into().map_err(io::Error::other)?);
    }
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(""));
    let address =
        request.peer_addr().and_then(|peer| peer.as_socket()).map(|peer| peer.ip().to_canonical().to_string());
    let scheme = if is_secure(request) { "https" } else { "http" };
    for (name, value) in [
        ("x-forwarded-for", address.as_deref()),
        ("x-forwarded-host", request.host()),
        ("x-forwarded-proto", Some(scheme)),
    ] {
        if let Some(value) = value {
            headers.insert(name, value.try_into().map_err(io::Error::other)?);
        }
    }
    Ok(headers)
}

/// Makes a 502 or a 504 of `error`, unless the request's own body is the cause.
fn blame_backend(error: io::Error, request: &Request) -> io::Error {
    let mut failure = failure_of(&error, request);
    if failure.status == StatusCode::INTERNAL_SERVER_ERROR {
        let is_late = failure.kind == ErrorKind::TimedOut;
        failure.status = if is_late { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
    }
    failure.into()
}

/// Holds nothing back while it waits for more. Parks.
fn copy_body(
    body: &mut ResponseBody,
    response: &mut ResponseWriter,
    blame: impl Fn(io::Error) -> io::Error,
) -> io::Result<()> {
    if body.unread_length().is_none() {
        response.flush()?;
    }
    while let piece @ [_, ..] = body.fill_buf().map_err(&blame)? {
        let count = response.write(piece)?;
        body.consume(count);
        if body.unread_length() != Some(0) {
            response.flush()?;
        }
    }
    response.trailers_mut().extend(body.trailers().cloned().unwrap_or_default());
    Ok(())
}

/// Copies both ways until both have ended, or either fails. Parks.
fn join(client: &AnyConn, backend: &AnyConn) {
    let carry = |from: &AnyConn, to: &AnyConn| {
        if gopark_net::copy(from, to).and_then(|_| to.shutdown(Shutdown::Write)).is_err() {
            let _ = (from.close(), to.close());
        }
    };
    gopark_runtime::scope(|scope| {
        scope.go(|| carry(client, backend));
        carry(backend, client);
    });
}

impl fmt::Debug for ReverseProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReverseProxy").field("host", &self.target.host()).finish_non_exhaustive()
    }
}
