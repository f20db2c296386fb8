//! What Go's `Request` has and the `http` crate's has not. It is kept in the request's extensions.

use super::exchange::Exchange;
use crate::failure::Failure;
use crate::normal::Received;
use crate::{Form, Multipart, Request, StatusCode, Uri, cookies, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use gopark_net::Addr;
#[cfg(feature = "tls")]
use gopark_net::tls::{TlsStream, rustls};
use gopark_runtime::context::Context;
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

/// Ties a request to the server that received it.
#[derive(Clone)]
pub(super) struct Origin(pub(super) Arc<Exchange>);

#[derive(Clone)]
struct GivenContext(Context);

/// The peer of a request that a test has built.
#[derive(Clone)]
pub(crate) struct GivenPeer(pub(crate) Addr);

/// What the handshake of a request's connection agreed on.
#[cfg(feature = "tls")]
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "ConnectionState")]
pub struct TlsState {
    /// The client's verified chain, its own certificate first. It is empty if the client showed none.
    pub peer_certificates: Vec<rustls::pki_types::CertificateDer<'static>>,
    /// The name that the client asked for.
    pub server_name: Option<String>,
    /// The version of TLS.
    pub version: rustls::ProtocolVersion,
}

/// What a mux matched.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) pattern: Arc<str>,
    pub(crate) values: Vec<(Arc<str>, String)>,
}

/// More methods for a [`Request`].
pub trait RequestExt: sealed::Sealed {
    /// A context that ends when the client leaves, the server is closed or the handler returns.
    ///
    /// An HTTP/1 client that shuts only its sending half counts as having left, and still gets its response. A client
    /// that leaves behind a body that nobody is reading may go unnoticed until a read or a write. Under HTTP/1 the
    /// watch starts 10 ms after the first call of this, so that quick handlers do not pay for it.
    ///
    /// The context never ends for a request that did not come from a server.
    fn context(&self) -> Context;

    /// Replaces what [`RequestExt::context`] gives, as middleware does to add a value or a deadline.
    #[doc(alias = "WithContext")]
    fn set_context(&mut self, context: Context);

    /// The client's address, if the request came from a server.
    #[doc(alias = "RemoteAddr")]
    fn peer_addr(&self) -> Option<&Addr>;

    /// The target as the client spelt it, which a signature may cover. `uri` has its normal form.
    #[doc(alias = "RequestURI")]
    fn received_uri(&self) -> &Uri;

    /// The host that the client asked for, in lower case and with its port if it gave one, under either protocol.
    fn host(&self) -> Option<&str>;

    /// The decoded text that the wildcard `name` of a [`Mux`](crate::Mux) pattern matched.
    /// It has no `..` segment, and does not start with a slash.
    fn path_value(&self, name: &str) -> Option<&str>;

    /// The [`Mux`](crate::Mux) pattern that matched.
    fn pattern(&self) -> Option<&str>;

    /// The first value of `name` in the query, decoded.
    fn query_value(&self, name: &str) -> Option<Cow<'_, str>>;

    /// The first value of `name` in the [form](RequestExt::form): in the body, or else in the query. Parks.
    #[doc(alias = "FormValue")]
    fn form_value(&mut self, name: &str) -> io::Result<Option<String>>;

    /// The form in the body of a POST, PUT or PATCH, and then the query. The first call reads the body, and parks.
    ///
    /// The body may be URL-encoded or multipart, and one of another type is left unread. A form may have 10,000 fields
    /// and 32 MiB, files included, within the limit on the body. A handler that returns the error answers:
    ///
    /// | Status | For a body with |
    /// |---|---|
    /// | 400 | A broken `%` escape, text that is not UTF-8, or a missing boundary |
    /// | 400 | A part with no name, with over 32 KiB of headers, or with lines that do not end with CRLF |
    /// | 413 | Too many bytes or fields |
    /// | 415 | A `Content-Encoding` |
    #[doc(alias("ParseForm", "ParseMultipartForm"))]
    fn form(&mut self) -> io::Result<&Form>;

    /// Reads a `multipart/form-data` body part by part, in place of [`RequestExt::form`].
    /// A handler that returns the error for a body of another type answers 415.
    #[doc(alias = "MultipartReader")]
    fn multipart(&mut self) -> io::Result<Multipart<'_>>;

    /// The value of the first cookie called `name`, without any quotes around it.
    fn cookie(&self, name: &str) -> Option<String>;

    /// The name and the value of every cookie. What is not a cookie in a `Cookie` header is passed over.
    fn cookies(&self) -> Vec<(String, String)>;

    /// The user and the password in an `Authorization: Basic`.
    #[doc(alias = "BasicAuth")]
    fn basic_auth(&self) -> Option<(String, String)>;

    /// The client's certificate and more, if the request came over TLS and has not been hijacked. Parks.
    #[cfg(feature = "tls")]
    fn tls(&self) -> Option<TlsState>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for crate::Request {}
}

impl RequestExt for Request {
    fn context(&self) -> Context {
        let given = self.extensions().get().map(|GivenContext(context)| context.clone());
        let own = || self.extensions().get().map(|Origin(exchange)| exchange.context());
        given.or_else(own).unwrap_or_else(Context::background)
    }

    fn set_context(&mut self, context: Context) {
        self.extensions_mut().insert(GivenContext(context));
    }

    fn peer_addr(&self) -> Option<&Addr> {
        let given = || self.extensions().get().map(|GivenPeer(peer)| peer);
        self.extensions().get().map(|Origin(exchange)| &exchange.connection.peer).or_else(given)
    }

    fn received_uri(&self) -> &Uri {
        self.extensions().get().map_or(self.uri(), |Received(uri)| uri)
    }

    fn host(&self) -> Option<&str> {
        match self.uri().authority() {
            Some(authority) => authority.as_str().rsplit('@').next(),
            None => self.headers().get(header::HOST)?.to_str().ok(),
        }
    }

    fn path_value(&self, name: &str) -> Option<&str> {
        let route = self.extensions().get::<Route>()?;
        route.values.iter().find(|(known, _)| **known == *name).map(|(_, value)| &**value)
    }

    fn pattern(&self) -> Option<&str> {
        self.extensions().get::<Route>().map(|route| &*route.pattern)
    }

    fn query_value(&self, name: &str) -> Option<Cow<'_, str>> {
        form_urlencoded::parse(self.uri().query()?.as_bytes()).find(|(known, _)| known == name).map(|(_, value)| value)
    }

    fn form_value(&mut self, name: &str) -> io::Result<Option<String>> {
        Ok(self.form()?.get(name).map(Into::into))
    }

    fn form(&mut self) -> io::Result<&Form> {
        Form::of(self)
    }

    fn multipart(&mut self) -> io::Result<Multipart<'_>> {
        Multipart::of(self)
    }

    fn cookie(&self, name: &str) -> Option<String> {
        cookies::received(self.headers()).find(|(known, _)| known == name).map(|(_, value)| value)
    }

    fn cookies(&self) -> Vec<(String, String)> {
        cookies::received(self.headers()).collect()
    }

    fn basic_auth(&self) -> Option<(String, String)> {
        let (scheme, encoded) = self.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        str::from_utf8(&decoded).ok()?.split_once(':').map(|(user, password)| (user.into(), password.into()))
    }

    #[cfg(feature = "tls")]
    fn tls(&self) -> Option<TlsState> {
        let Origin(exchange) = self.extensions().get()?;
        let stream = exchange.connection.link.with(|conn| Ok(conn.downcast_ref::<TlsStream>().cloned())).ok()??;
        let (peer_certificates, server_name) = (stream.peer_certificates(), stream.server_name());
        Some(TlsState { peer_certificates, server_name, version: stream.protocol_version()? })
    }
}

/// Parks.
pub(crate) fn is_secure(request: &Request) -> bool {
    #[cfg(feature = "tls")]
    return request.tls().is_some();
    #[cfg(not(feature = "tls"))]
    (request, false).1
}

/// What to answer for a handler that has returned `error`.
pub(crate) fn failure_of(error: &io::Error, request: &Request) -> Failure {
    let failure = Failure::of(error);
    match request.extensions().get().and_then(|Origin(exchange)| exchange.failure.get()) {
        Some(of_body) if failure.status == StatusCode::INTERNAL_SERVER_ERROR => (**of_body).clone(),
        _ => failure,
    }
}
