//! `ResponseWriter`.

use super::Inflow;
use super::connection::{Flag, Order};
use super::exchange::{self, Exchange, Parcel, Stage};
use crate::patience::Patience;
use crate::{Handler, HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header, normal};
use gopark_net::AnyConn;
use http::Response;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Weak};
use std::time::Instant;
use std::{fmt, mem};

/// The size of a chunk, and so of the largest body that gets a `Content-Length` by itself.
const BUFFER_SIZE: usize = 32 * 1024;

/// A response that is being written.
///
/// Nothing is sent until the handler returns, flushes or has written more than 32 KiB. Then the response
/// has *begun*, and it is too late to change its status and headers. `write` takes all that it is given.
/// `write` and `flush` park while the client is behind, and give an error once it has gone.
pub struct ResponseWriter {
    /// `None` in a recording.
    exchange: Option<Arc<Exchange>>,
    /// The request's body, for a hijack.
    pub(super) inflow: Weak<Inflow>,
    status: StatusCode,
    headers: HeaderMap,
    buffer: Vec<u8>,
    written: u64,
    progress: Progress,
    is_for_head: bool,
    /// The client speaks HTTP/1.0, which has no chunks.
    pub(super) lacks_chunks: bool,
    patience: Patience,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unsent,
    Begun {
        /// The `Content-Length` that the head promised.
        length: Option<u64>,
        /// Whether hyper has it all. The connection may then be serving the next request.
        is_whole: bool,
    },
    /// Sending failed with an error of this kind.
    Broken(ErrorKind),
    /// The handler has asked for this status since, so the client must not take what it has for the answer.
    Recanted(StatusCode),
    Hijacked,
}

impl ResponseWriter {
    pub(super) fn new(exchange: Option<Arc<Exchange>>, method: &Method, patience: Patience) -> ResponseWriter {
        ResponseWriter {
            exchange,
            inflow: Weak::new(),
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            buffer: Vec::new(),
            written: 0,
            progress: Progress::Unsent,
            is_for_head: method == Method::HEAD,
            lacks_chunks: false,
            patience,
        }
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
        let mut response = ResponseWriter::new(None, &Method::GET, Patience::default());
        normal::normalise(request)?;
        handler.serve(&mut response, request)?;
        Ok(response.take_head().map(|()| response.buffer))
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
        let Some(exchange) = self.exchange.as_ref().filter(|exchange| !exchange.connection.has(Flag::Http2)) else {
            return Err(io::Error::new(ErrorKind::Unsupported, "only an HTTP/1 connection can be hijacked"));
        };
        if self.has_begun() || self.written > 0 {
            return Err(misuse("cannot hijack a connection once a response has been written"));
        }
        let body = self.inflow.upgrade();
        if exchange.connection.has_lost_body.load(std::sync::atomic::Ordering::Relaxed) {
            return Err(misuse("cannot hijack a connection whose request's body has failed, or been dropped unread"));
        }
        body.iter().try_for_each(|body| body.check_can_surrender())?;
        self.progress = Progress::Hijacked;
        // So that the context outlives hyper's end of the exchange.
        exchange.deliver(Parcel::empty(Stage::Complete));
        let upgrade = (self.status == StatusCode::SWITCHING_PROTOCOLS).then_some(&self.headers);
        super::hijack::hijack(&exchange.connection, body.as_deref(), upgrade, self.patience)
    }

    /// A header that was set when it could no longer be sent.
    pub(super) fn late_header(&self) -> Option<&HeaderName> {
        matches!(self.progress, Progress::Begun { .. }).then(|| self.headers.keys().next())?
    }

    /// The last parcel, for a handler that has succeeded. Parks until there is room for it.
    pub(super) fn finish(&mut self) -> io::Result<Parcel> {
        if self.progress == Progress::Hijacked {
            return Ok(Parcel::empty(Stage::Complete));
        }
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length != self.written) {
            return Err(self.wrong_length(self.written));
        }
        if self.is_for_head && length.is_none() && self.written > 0 && self.status_allows_body() {
            self.headers.insert(header::CONTENT_LENGTH, self.written.into());
        }
        self.pack(length, Stage::Complete)
    }

    /// The last parcel, for a handler that has failed.
    pub(super) fn fail(&mut self, status: StatusCode, message: &str) -> Parcel {
        if !self.has_begun() {
            self.headers.clear();
        }
        self.error(status, message).and_then(|()| self.finish()).unwrap_or(Parcel::empty(Stage::Cut))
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
            Progress::Broken(ErrorKind::TimedOut) => Err(exchange::too_slow()),
            Progress::Broken(_) => Err(exchange::client_left()),
            Progress::Recanted(late) => {
                Err(misuse(format!("the status was set to {late} after the response had begun with {}", self.status)))
            }
            Progress::Hijacked => Err(misuse("the connection has been hijacked")),
            Progress::Unsent => {
                let mut values = self.headers.get_all(header::CONTENT_LENGTH).iter();
                let Some(value) = values.next() else { return Ok(None) };
                let digits = value.to_str().ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
                match digits.and_then(|digits| digits.parse().ok()) {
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

    fn take_head(&mut self) -> Response<()> {
        let mut head = Response::new(());
        (*head.status_mut(), *head.headers_mut()) = (self.status, mem::take(&mut self.headers));
        head
    }

    /// Makes a parcel of all that is unsent. Parks until there is room for it.
    fn pack(&mut self, length: Option<u64>, stage: Stage) -> io::Result<Parcel> {
        if !self.has_body() {
            self.buffer.clear();
        }
        let exchange = self.exchange.as_ref().expect("a recording sends nothing");
        let room = match self.progress {
            Progress::Begun { is_whole: true, .. } => Ok(()),
            _ if self.patience.has_run_out() => Err(exchange::too_slow()),
            Progress::Begun { .. } if !self.buffer.is_empty() => exchange.wait_for_room(self.patience),
            _ => Ok(()),
        };
        if let Err(error) = room {
            self.progress = Progress::Broken(error.kind());
            // hyper may be stuck in a write, where it would not see the response cut.
            if error.kind() == ErrorKind::TimedOut && !exchange.connection.has(Flag::Http2) {
                exchange.connection.order(Order::Abort);
            }
            return Err(error);
        }
        if self.lacks_chunks && stage == Stage::Open && length.is_none() {
            exchange.connection.order(Order::ResetUnlessDone);
        }
        let head = (!self.has_begun()).then(|| self.take_head());
        self.progress = Progress::Begun { length, is_whole: stage == Stage::Complete };
        Ok(Parcel { head, chunk: mem::take(&mut self.buffer), stage })
    }

    /// Sends what is buffered. Parks.
    fn send(&mut self) -> io::Result<()> {
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length < self.written) {
            return Err(self.wrong_length(self.written));
        }
        let is_whole = !self.has_body() || length == Some(self.written);
        let parcel = self.pack(length, if is_whole { Stage::Complete } else { Stage::Open })?;
        let exchange = self.exchange.as_ref().expect("a recording sends nothing");
        exchange.deliver(parcel);
        // The answer to a HEAD is whole as soon as it has begun, yet its handler may mean to write for ever.
        if self.is_for_head && self.patience.has_run_out() {
            return Err(exchange::too_slow());
        }
        let is_unheard = self.is_for_head && exchange.connection.context.err().is_some();
        if is_unheard || exchange.is_abandoned() { Err(exchange::client_left()) } else { Ok(()) }
    }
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
        let capacity = if self.exchange.is_some() { BUFFER_SIZE } else { usize::MAX };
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
        if self.exchange.is_some() { self.send() } else { Ok(()) }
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
