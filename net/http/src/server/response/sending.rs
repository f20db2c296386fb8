//! When a response begins and ends, and what its head promises.

use super::{BUFFER_SIZE, Progress, ResponseWriter, misuse};
use crate::server::http1;
use crate::server::outlet::{Head, Outlet, Parcel, Step, client_left, too_slow};
use crate::{HeaderName, HeaderValue, StatusCode, detect_content_type, fields, header};
use std::fs::File;
use std::io::{self, ErrorKind, Write};

impl ResponseWriter {
    /// Sends the rest, for a handler that has succeeded. Parks.
    pub(in crate::server) fn finish(&mut self) -> io::Result<()> {
        if self.progress == Progress::Hijacked {
            return Ok(());
        }
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length != self.written) {
            return Err(self.wrong_length(self.written));
        }
        self.transmit(length, Step::Last)
    }

    /// A header that was set when it could no longer be sent.
    pub(in crate::server) fn late_header(&self) -> Option<&HeaderName> {
        matches!(self.progress, Progress::Begun { .. }).then(|| self.headers.keys().next())?
    }

    /// A trailer that the end of the response has left behind, though the client could have had it.
    pub(in crate::server) fn late_trailer(&self) -> Option<&HeaderName> {
        let is_sent = matches!(self.progress, Progress::Begun { .. });
        self.trailers.keys().next().filter(|_| is_sent && self.has_body() && self.outlet.takes_trailers())
    }

    pub(super) fn status_allows_body(&self) -> bool {
        !matches!(self.status.as_u16(), 100..=199 | 204 | 304)
    }

    fn has_body(&self) -> bool {
        !self.is_for_head && self.status_allows_body()
    }

    fn promised_length(&self) -> io::Result<Option<u64>> {
        match self.progress {
            Progress::Begun { length, .. } => Ok(length),
            Progress::Broken(ErrorKind::TimedOut) => Err(too_slow()),
            Progress::Broken(ErrorKind::BrokenPipe) => Err(client_left()),
            Progress::Broken(kind) => Err(io::Error::new(kind, "an earlier part of the response could not be sent")),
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

    pub(super) fn settle_content_type(&mut self) {
        match self.headers.get(header::CONTENT_TYPE) {
            Some(refusal) if refusal.is_empty() && !self.outlet.is_wrapped() => {
                self.headers.remove(header::CONTENT_TYPE);
            }
            None if !self.buffer.is_empty()
                && self.status_allows_body()
                && !self.headers.contains_key(header::CONTENT_ENCODING) =>
            {
                self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(detect_content_type(&self.buffer)));
            }
            _ => {}
        }
    }

    /// Adds to the headers what the handler has left out. Returns the body's length, if that is known and left out.
    fn complete_head(&mut self, length: Option<u64>, step: Step) -> io::Result<Option<u64>> {
        let can_switch = self.status == StatusCode::SWITCHING_PROTOCOLS && !matches!(self.outlet, Outlet::Http2(_));
        if self.status.is_informational() && !can_switch {
            return Err(misuse(format!("a response cannot end with the status {}", self.status)));
        }
        if self.status == StatusCode::NO_CONTENT {
            self.headers.remove(header::CONTENT_LENGTH);
        }
        self.settle_content_type();
        let is_declared = self.headers.contains_key(header::TRAILER);
        self.expects_trailers =
            (is_declared || !self.trailers.is_empty()) && self.has_body() && self.outlet.takes_trailers();
        if self.expects_trailers {
            // HTTP/1 has trailers only after chunks.
            self.headers.remove(header::CONTENT_LENGTH);
            let names = self.trailers.keys().filter(|_| !is_declared).map(HeaderName::clone);
            self.headers.extend(names.map(|name| (header::TRAILER, name.into())));
            return Ok(None);
        }
        let is_measured = self.has_body() || self.written > 0 && self.status_allows_body();
        Ok((length.is_none() && step == Step::Last && is_measured).then_some(self.written))
    }

    /// Gives the outlet all that is unsent. Parks.
    fn transmit(&mut self, length: Option<u64>, mut step: Step) -> io::Result<()> {
        let implied_length = match self.progress {
            Progress::Begun { is_whole: true, .. } => {
                self.buffer.clear();
                return Ok(());
            }
            Progress::Begun { .. } => None,
            _ => Some(self.complete_head(length, step)?),
        };
        let (status, has_body) = (self.status, self.has_body());
        // What is behind a wrapper finds these things out for itself.
        if !self.outlet.is_wrapped() {
            if !has_body {
                self.buffer.clear();
            }
            if !has_body || length == Some(self.written) && !self.expects_trailers {
                step = Step::Last;
            }
        }
        if step == Step::Last && !self.trailers.is_empty() {
            fields::clean_trailers(&mut self.trailers);
        }
        let head =
            implied_length.map(|implied_length| Head { status, headers: &mut self.headers, has_body, implied_length });
        // For if a wrapper panics.
        self.progress = Progress::Broken(ErrorKind::Other);
        let sent = self
            .outlet
            .send(Parcel { head, chunk: &mut self.buffer, trailers: &mut self.trailers, step }, self.patience);
        self.progress = match &sent {
            Ok(()) => Progress::Begun { length, is_whole: step == Step::Last },
            Err(error) => Progress::Broken(error.kind()),
        };
        sent
    }

    /// Sends what is buffered, for a handler that goes on. Parks.
    fn send(&mut self, step: Step) -> io::Result<()> {
        let length = self.promised_length()?;
        if self.has_body() && length.is_some_and(|length| length < self.written) {
            return Err(self.wrong_length(self.written));
        }
        let was_whole = matches!(self.progress, Progress::Begun { is_whole: true, .. });
        self.transmit(length, step)?;
        self.http1().map(http1::Outlet::release);
        // The answer to a HEAD is whole as soon as it has begun, yet its handler may mean to write for ever.
        match self.is_for_head && was_whole {
            true if self.patience.has_run_out() => Err(too_slow()),
            true if self.outlet.is_abandoned() => Err(client_left()),
            _ => Ok(()),
        }
    }

    /// Sends the next `count` bytes of `file` straight to the socket. Gives `None` where that cannot be done. Parks.
    pub(crate) fn send_file(&mut self, file: &File, count: u64) -> io::Result<Option<u64>> {
        let is_promised = self.promised_length()?.is_some_and(|length| self.written + count <= length);
        if count <= BUFFER_SIZE as u64 || !is_promised || !self.has_body() || self.http1().is_none() {
            return Ok(None);
        }
        self.send(Step::Flush)?;
        let Outlet::Http1(outlet) = &mut self.outlet else { return Ok(None) };
        if self.expects_trailers {
            return Ok(None);
        }
        let sent = outlet.send_file(file, count, self.patience);
        match &sent {
            Ok(sent) => self.written += sent,
            Err(error) => self.progress = Progress::Broken(error.kind()),
        }
        sent.map(Some)
    }

    fn is_recording(&self) -> bool {
        matches!(self.outlet, Outlet::Recording)
    }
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
            if self.buffer.len() >= capacity {
                self.send(Step::Full)?;
            }
            let (piece, later) = rest.split_at(rest.len().min(capacity - self.buffer.len()));
            self.buffer.extend_from_slice(piece);
            (self.written, rest) = (self.written + piece.len() as u64, later);
        }
        Ok(bytes.len())
    }

    /// Begins the response, and sends what has been written without waiting for more. Parks.
    fn flush(&mut self) -> io::Result<()> {
        if self.is_recording() { Ok(()) } else { self.send(Step::Flush) }
    }
}
