//! `ResponseWriter`.

mod blame;
mod sending;
mod wrapper;

pub(super) use wrapper::Wrapped;
pub use wrapper::Wrapper;

use super::http1;
use super::outlet::Outlet;
use crate::patience::Patience;
use crate::{Cookie, Handler, HeaderMap, HeaderValue, Method, Request, StatusCode, cookies, header, normal};
use blame::Blame;
use gopark_net::AnyConn;
use http::Response;
use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::time::Instant;

/// The size of a chunk, and so of the largest body that gets a `Content-Length` by itself.
const BUFFER_SIZE: usize = 32 * 1024;

/// A response that is being written.
///
/// Nothing is sent until the handler returns, flushes or has written more than 32 KiB. Then the response
/// has *begun*, and it is too late to change its status and headers. `write` takes all that it is given.
/// `write` and `flush` park while the client is behind, and give an error once it has gone.
///
/// A response that begins by the handler's return gets a `Content-Length`. Under HTTP/1.1 any other is chunked, unless
/// the handler set a length. One with no `Content-Type` gets [a guess](crate::detect_content_type), and an empty value
/// turns that off.
pub struct ResponseWriter {
    pub(super) outlet: Outlet,
    status: StatusCode,
    headers: HeaderMap,
    trailers: HeaderMap,
    buffer: Vec<u8>,
    written: u64,
    progress: Progress,
    is_for_head: bool,
    /// Whether the head has announced trailers, so that the body's last byte is not the end.
    expects_trailers: bool,
    patience: Patience,
    blame: Blame,
    at_end: Vec<Box<AtEnd>>,
}

type AtEnd = dyn FnOnce(&ResponseWriter, Option<&io::Error>) + Send + Sync;

/// The trailers of a recorded response, which are in its extensions.
#[derive(Clone, Debug, Default)]
pub struct Trailers(pub HeaderMap);

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unsent,
    Begun {
        /// The `Content-Length` that the head promised.
        length: Option<u64>,
        /// Whether it has all been sent. The connection may then be serving the next request.
        is_whole: bool,
    },
    /// Sending failed with an error of this kind.
    Broken(ErrorKind),
    /// The handler has asked for this status since, so the client must not take what it has for the answer.
    Recanted(StatusCode),
    Hijacked,
}

impl ResponseWriter {
    pub(super) fn new(outlet: Outlet) -> ResponseWriter {
        ResponseWriter {
            outlet,
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            trailers: HeaderMap::new(),
            buffer: Vec::new(),
            written: 0,
            progress: Progress::Unsent,
            is_for_head: false,
            expects_trailers: false,
            patience: Patience::default(),
            blame: Blame::default(),
            at_end: Vec::new(),
        }
    }

    /// Makes it as new, but for the room that it has.
    pub(super) fn start(&mut self, method: &Method, patience: Patience) {
        (self.status, self.written, self.progress) = (StatusCode::OK, 0, Progress::Unsent);
        (self.is_for_head, self.patience) = (method == Method::HEAD, patience);
        self.buffer.clear();
        [&mut self.headers, &mut self.trailers]
            .into_iter()
            .filter(|fields| !fields.is_empty())
            .for_each(HeaderMap::clear);
        self.blame.start_with(&self.headers);
    }

    /// Drops the wrappers, and tells those who wait for the end. After a panic in either, call it again.
    pub(super) fn conclude(&mut self, error: Option<&io::Error>) -> io::Result<()> {
        while self.unwrap() {}
        while let Some(tell) = self.at_end.pop() {
            tell(self, error);
        }
        Ok(())
    }

    pub(super) fn http1(&mut self) -> Option<&mut http1::Outlet> {
        if let Outlet::Http1(outlet) = &mut self.outlet { Some(outlet) } else { None }
    }

    /// Calls `handler` and keeps its whole response in memory: for tests, and for middleware that needs all of it.
    ///
    /// ```
    /// use gopark::http::{Request, ResponseWriter, handler_fn};
    /// use std::io::Write;
    ///
    /// let hello = handler_fn(|response, _| response.write_all(b"hello"));
    /// assert_eq!(ResponseWriter::record(&hello, &mut Request::default())?.body(), b"hello");
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias("httptest", "ResponseRecorder"))]
    pub fn record(handler: &impl Handler, request: &mut Request) -> io::Result<Response<Vec<u8>>> {
        let mut response = ResponseWriter::new(Outlet::Recording);
        normal::normalise(request)?;
        let mut outcome = handler.serve(&mut response, request);
        if outcome.is_ok() && response.outlet.is_wrapped() {
            outcome = response.finish();
        }
        response.conclude(outcome.as_ref().err()).and(outcome)?;
        response.settle_content_type();
        let mut recorded = Response::new(response.buffer);
        recorded.extensions_mut().insert(Trailers(response.trailers));
        (*recorded.status_mut(), *recorded.headers_mut()) = (response.status, response.headers);
        Ok(recorded)
    }

    /// The headers to send. Empty once the response has begun.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The headers to send. A [`HeaderValue`] cannot hold a line break, so none can split the response.
    #[doc(alias = "Header")]
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// The fields to send after the body. They may be filled at any time, unless a `Content-Length` has gone out.
    ///
    /// To rule that out, name them in a `Trailer` header, or fill them before the response begins. No `Content-Length`
    /// is then sent, even if you set one. An HTTP/1.0 client gets no trailers.
    #[doc(alias = "TrailerPrefix")]
    pub fn trailers_mut(&mut self) -> &mut HeaderMap {
        &mut self.trailers
    }

    /// Adds a `Set-Cookie`. It gives `InvalidInput` for a cookie that a browser would not read back as it was meant:
    /// one of over 4,096 bytes, or whose value has a `;`, a quote, a backslash or more than printable ASCII. Encode
    /// such text first.
    ///
    /// ```
    /// use gopark::http::{Cookie, ResponseWriter, SameSite};
    ///
    /// fn log_in(response: &mut ResponseWriter, token: &str) -> std::io::Result<()> {
    ///     response.set_cookie(Cookie::build(("session", token)).path("/").http_only(true).same_site(SameSite::Lax))
    /// }
    /// ```
    #[doc(alias = "SetCookie")]
    pub fn set_cookie<'c>(&mut self, cookie: impl Into<Cookie<'c>>) -> io::Result<()> {
        self.headers.append(header::SET_COOKIE, cookies::field(cookie.into())?);
        Ok(())
    }

    /// The status, which starts as 200. Once a function that is a handler has returned an error, it is the one that the
    /// server will answer that with. [`ResponseWriter::on_end`] also sees panics, and what wrappers do.
    pub fn status(&self) -> StatusCode {
        self.blame.status().unwrap_or(self.status)
    }

    /// Sets the status. If the response has begun with another, it is cut short, and the server reports that.
    ///
    /// A 1xx other than 101 is sent at once with the headers so far, and the real response is still to come. That parks.
    /// An HTTP/1.0 client is sent no such response.
    #[doc(alias = "WriteHeader")]
    pub fn set_status(&mut self, status: StatusCode) {
        match self.progress {
            Progress::Unsent if is_interim(status) => self.send_interim(status, self.headers.clone()),
            Progress::Unsent => {
                self.status = status;
                self.blame.forgive();
            }
            Progress::Begun { .. } if status != self.status && !is_interim(status) => {
                self.progress = Progress::Recanted(status);
            }
            _ => {}
        }
    }

    /// If it fails, so does the next write. Parks.
    pub(crate) fn send_interim(&mut self, status: StatusCode, mut headers: HeaderMap) {
        [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].into_iter().for_each(|name| drop(headers.remove(name)));
        if !self.has_begun()
            && let Err(error) = self.outlet.send_interim(status, headers, self.patience)
        {
            self.progress = Progress::Broken(error.kind());
        }
    }

    /// Has `tell` called once the response has been sent, cut or hijacked, with the error or the panic that ended it.
    ///
    /// The writer then has the status that was really sent, and the size of the body as it went out.
    ///
    /// ```
    /// use gopark::http::{Handler, handler_fn};
    ///
    /// fn logged(next: impl Handler) -> impl Handler {
    ///     handler_fn(move |response, request| {
    ///         let path = request.uri().path().to_owned();
    ///         response.on_end(move |sent, _| println!("{path}: {}, {} bytes", sent.status(), sent.bytes_written()));
    ///         next.serve(response, request)
    ///     })
    /// }
    /// ```
    pub fn on_end(&mut self, tell: impl FnOnce(&ResponseWriter, Option<&io::Error>) + Send + Sync + 'static) {
        self.at_end.push(Box::new(tell));
    }

    /// How many bytes of the body have been written.
    pub fn bytes_written(&self) -> u64 {
        self.written
    }

    /// Whether it is too late to change the status and the headers.
    pub fn has_begun(&self) -> bool {
        self.progress != Progress::Unsent
    }

    /// Sets the moment after which sending gives `TimedOut`. It replaces the server's write time-out.
    pub fn set_write_deadline(&mut self, at: Option<Instant>) {
        self.patience.deadline = at;
    }

    /// Replaces the body with `message` as a line of plain text, and sets the status.
    ///
    /// If the response has begun, it cuts that short and gives an error.
    pub fn error(&mut self, status: StatusCode, message: impl fmt::Display) -> io::Result<()> {
        if self.has_begun() {
            self.set_status(status);
            return Err(misuse(format!("cannot answer {status} once the response has begun: {message}")));
        }
        (self.status, self.written) = (status, 0);
        self.blame.forgive();
        self.buffer.clear();
        self.headers.remove(header::CONTENT_LENGTH);
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        self.headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        writeln!(self, "{message}")
    }

    /// Sets the status, which should be a 3xx, and the `Location`. It gives `InvalidInput` if `location` cannot be a
    /// header's value, or if the response has begun.
    pub fn redirect(&mut self, status: StatusCode, location: &str) -> io::Result<()> {
        if self.has_begun() {
            self.set_status(status);
            return Err(misuse("cannot redirect once the response has begun"));
        }
        let value = location.try_into().map_err(|_| misuse(format!("cannot redirect to {location:?}")))?;
        self.headers.insert(header::LOCATION, value);
        self.set_status(status);
        Ok(())
    }

    /// Takes the connection away from the server, which will neither time it out nor close it. Parks.
    ///
    /// If the status is 101, that and the headers are sent first. Otherwise nothing is. Reading the
    /// connection starts with the first byte that the handler has not read, in the request's body or after it.
    /// It gives `Unsupported` under HTTP/2, and `InvalidInput` once any of a response has been written, or if a
    /// chunked body has not been read to its end.
    ///
    /// ```
    /// use gopark::http::{HeaderValue, Request, ResponseWriter, StatusCode};
    ///
    /// fn upgrade(response: &mut ResponseWriter, _: &mut Request) -> std::io::Result<()> {
    ///     response.set_status(StatusCode::SWITCHING_PROTOCOLS);
    ///     response.headers_mut().insert("connection", HeaderValue::from_static("upgrade"));
    ///     response.headers_mut().insert("upgrade", HeaderValue::from_static("echo"));
    ///     let conn = response.hijack()?;
    ///     std::io::copy(&mut &conn, &mut &conn).map(drop)
    /// }
    /// ```
    pub fn hijack(&mut self) -> io::Result<AnyConn> {
        let is_untouched = !self.has_begun() && self.written == 0;
        match self.outlet.last() {
            Outlet::Http1(outlet) if is_untouched => outlet.check_can_hijack()?,
            Outlet::Http1(_) => return Err(misuse("cannot hijack a connection once a response has been written")),
            Outlet::Http2(_) => return Err(unsupported("only an HTTP/1 connection can be hijacked")),
            _ => return Err(unsupported("a recorded response has no connection to hijack")),
        }
        let (is_upgrade, patience) = (self.status == StatusCode::SWITCHING_PROTOCOLS, self.patience);
        while let Outlet::Wrapped(wrapped) = &mut self.outlet {
            if is_upgrade {
                self.progress = Progress::Broken(ErrorKind::Other);
                wrapped.begin(self.status, &mut self.headers)?;
            }
            self.unwrap();
        }
        let (Outlet::Http1(outlet), Progress::Unsent) = (&mut self.outlet, self.progress) else {
            return Err(misuse("cannot hijack a connection once a wrapper has written to it"));
        };
        self.progress = Progress::Hijacked;
        outlet.hijack(is_upgrade.then_some(&self.headers), patience)
    }
}

fn is_interim(status: StatusCode) -> bool {
    status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS
}

fn unsupported(message: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, message)
}

fn misuse(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.into())
}

impl fmt::Debug for ResponseWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseWriter")
            .field("status", &self.status)
            .field("headers", &Vec::from_iter(self.headers.keys()))
            .field("bytes_written", &self.written)
            .finish_non_exhaustive()
    }
}
