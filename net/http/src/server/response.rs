//! `ResponseWriter`.

use super::http1;
use super::outlet::{Head, Outlet, Parcel, client_left, too_slow};
use crate::patience::Patience;
use crate::{Handler, HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header, normal};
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
pub struct ResponseWriter {
    pub(super) outlet: Outlet,
    status: StatusCode,
    headers: HeaderMap,
    buffer: Vec<u8>,
    written: u64,
    progress: Progress,
    is_for_head: bool,
    patience: Patience,
}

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
            buffer: Vec::new(),
            written: 0,
            progress: Progress::Unsent,
            is_for_head: false,
            patience: Patience::default(),
        }
    }

    /// Makes it as new, but for the room that it has.
    pub(super) fn start(&mut self, method: &Method, patience: Patience) {
        (self.status, self.written, self.progress) = (StatusCode::OK, 0, Progress::Unsent);
        (self.is_for_head, self.patience) = (method == Method::HEAD, patience);
        self.buffer.clear();
        if !self.headers.is_empty() {
            self.headers.clear();
        }
    }

    pub(super) fn http1(&mut self) -> Option<&mut http1::Outlet> {
        if let Outlet::Http1(outlet) = &mut self.outlet { Some(outlet) } else { None }
    }

    /// Calls `handler` and keeps its whole response in memory: for tests, and for middleware that rewrites bodies.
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
        handler.serve(&mut response, request)?;
        let mut recorded = Response::new(response.buffer);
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

    /// The status, which starts as 200.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Sets the status. If the response has begun with another, it is cut short, and the server reports that.
    #[doc(alias = "WriteHeader")]
    pub fn set_status(&mut self, status: StatusCode) {
        match self.progress {
            Progress::Unsent => self.status = status,
            Progress::Begun { .. } if status != self.status => self.progress = Progress::Recanted(status),
            _ => {}
        }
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
        self.buffer.clear();
        self.headers.remove(header::CONTENT_LENGTH);
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        self.headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        writeln!(self, "{message}")
    }

    /// Sets a 3xx status and the `Location`. It gives `InvalidInput` if `location` cannot be a header's value.
    pub fn redirect(&mut self, status: StatusCode, location: &str) -> io::Result<()> {
        if self.has_begun() {
            self.set_status(status);
            return Err(misuse("cannot redirect once the response has begun"));
        }
        let value = location.try_into().map_err(|_| misuse(format!("cannot redirect to {location:?}")))?;
        self.headers.insert(header::LOCATION, value);
        self.status = status;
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
        let outlet = match &mut self.outlet {
            Outlet::Http1(outlet) if is_untouched => outlet,
            Outlet::Http1(_) => return Err(misuse("cannot hijack a connection once a response has been written")),
            Outlet::Http2(_) => return Err(unsupported("only an HTTP/1 connection can be hijacked")),
            Outlet::Recording => return Err(unsupported("a recorded response has no connection to hijack")),
        };
        outlet.check_can_hijack()?;
        self.progress = Progress::Hijacked;
        outlet.hijack((self.status == StatusCode::SWITCHING_PROTOCOLS).then_some(&self.headers), self.patience)
    }

    /// A header that was set when it could no longer be sent.
    pub(super) fn late_header(&self) -> Option<&HeaderName> {
        matches!(self.progress, Progress::Begun { .. }).then(|| self.headers.keys().next())?
    }

    /// Sends the rest, for a handler that has succeeded. Parks.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        if self.progress == Progress::Hijacked {
            return Ok(());
        }
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length != self.written) {
            return Err(self.wrong_length(self.written));
        }
        let is_measured = self.has_body() || self.written > 0 && self.status_allows_body();
        self.transmit(length, (length.is_none() && is_measured).then_some(self.written), true)
    }

    /// Answers for a handler that has failed, or cuts what it has begun. Parks.
    pub(super) fn fail(&mut self, status: StatusCode, message: &str) {
        if !self.has_begun() {
            self.headers.clear();
        }
        if self.error(status, message).and_then(|()| self.finish()).is_err() {
            self.outlet.cut();
        }
    }

    fn status_allows_body(&self) -> bool {
        !matches!(self.status.as_u16(), 100..=199 | 204 | 304)
    }

    fn has_body(&self) -> bool {
        !self.is_for_head && self.status_allows_body()
    }

    fn promised_length(&self) -> io::Result<Option<u64>> {
        match self.progress {
            Progress::Begun { length, .. } => Ok(length),
            Progress::Broken(ErrorKind::TimedOut) => Err(too_slow()),
            Progress::Broken(_) => Err(client_left()),
            Progress::Recanted(late) => {
                Err(misuse(format!("the status was set to {late} after the response had begun with {}", self.status)))
            }
            Progress::Hijacked => Err(misuse("the connection has been hijacked")),
            Progress::Unsent => {
                let mut values = self.headers.get_all(header::CONTENT_LENGTH).iter();
                let Some(value) = values.next() else { return Ok(None) };
                match http1::number(value) {
                    Some(length) if values.next().is_none() => Ok(Some(length)),
                    _ => Err(misuse(format!("the response's Content-Length is not one number: {value:?}"))),
                }
            }
        }
    }

    fn wrong_length(&self, written: u64) -> io::Error {
        let length = self.promised_length().ok().flatten().unwrap_or_default();
        misuse(format!("the response's Content-Length is {length}, but {written} bytes were written"))
    }

    /// Gives the outlet all that is unsent. Parks.
    fn transmit(&mut self, length: Option<u64>, implied_length: Option<u64>, is_last: bool) -> io::Result<()> {
        let (status, has_body) = (self.status, self.has_body());
        if !has_body {
            self.buffer.clear();
        }
        let head = match self.progress {
            Progress::Begun { is_whole: true, .. } => return Ok(()),
            Progress::Begun { .. } => None,
            _ => {
                let can_switch = status == StatusCode::SWITCHING_PROTOCOLS && self.http1().is_some();
                if status.is_informational() && !can_switch {
                    return Err(misuse(format!("a response cannot end with the status {status}")));
                }
                if status == StatusCode::NO_CONTENT {
                    self.headers.remove(header::CONTENT_LENGTH);
                }
                Some(Head { status, headers: &mut self.headers, has_body, implied_length })
            }
        };
        let parcel = Parcel { head, chunk: &mut self.buffer, is_last };
        let sent = self.outlet.send(parcel, self.patience);
        self.progress = match &sent {
            Ok(()) => Progress::Begun { length, is_whole: is_last },
            Err(error) => Progress::Broken(error.kind()),
        };
        sent
    }

    /// Sends what is buffered, for a handler that goes on. Parks.
    fn send(&mut self) -> io::Result<()> {
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length < self.written) {
            return Err(self.wrong_length(self.written));
        }
        let was_whole = matches!(self.progress, Progress::Begun { is_whole: true, .. });
        self.transmit(length, None, !self.has_body() || length == Some(self.written))?;
        self.http1().map(http1::Outlet::release);
        // The answer to a HEAD is whole as soon as it has begun, yet its handler may mean to write for ever.
        match self.is_for_head && was_whole {
            true if self.patience.has_run_out() => Err(too_slow()),
            true if self.outlet.is_abandoned() => Err(client_left()),
            _ => Ok(()),
        }
    }

    fn is_recording(&self) -> bool {
        matches!(self.outlet, Outlet::Recording)
    }
}

fn unsupported(message: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, message)
}

fn misuse(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.into())
}

impl Write for ResponseWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let total = self.written + bytes.len() as u64;
        if self.has_begun() && self.promised_length()?.is_some_and(|length| length < total) {
            return Err(self.wrong_length(total));
        }
        if !self.status_allows_body() && !bytes.is_empty() {
            return Err(misuse(format!("a response with the status {} has no body", self.status)));
        }
        let capacity = if self.is_recording() { usize::MAX } else { BUFFER_SIZE };
        let mut rest = bytes;
        while !rest.is_empty() {
            if self.buffer.len() == capacity {
                self.send()?;
            }
            let (piece, later) = rest.split_at(rest.len().min(capacity - self.buffer.len()));
            self.buffer.extend_from_slice(piece);
            (self.written, rest) = (self.written + piece.len() as u64, later);
        }
        Ok(bytes.len())
    }

    /// Begins the response, and sends what has been written without waiting for more. Parks.
    fn flush(&mut self) -> io::Result<()> {
        if self.is_recording() { Ok(()) } else { self.send() }
    }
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
