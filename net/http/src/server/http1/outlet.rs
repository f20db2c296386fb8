//! Writing HTTP/1 responses.

use super::framing::{Refusal, tokens};
use super::intake;
use super::upload::Upload;
use crate::patience::Patience;
use crate::server::connection::{Connection, Flag};
use crate::server::outlet::{Head, Parcel, Step, client_left, too_slow};
use crate::{HeaderMap, HeaderValue, Method, Request, StatusCode, Version, fields, header};
use gopark_runtime::time;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::mem;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

/// Up to this size, copying a chunk costs less than the kernel's handling of a list.
const LARGEST_COPY: usize = 4096;
/// How much of a file must go out within the stall time-out.
const FILE_SLICE: u64 = 256 << 10;

/// One serves a connection's requests in turn.
pub(in crate::server) struct Outlet {
    pub(super) connection: Arc<Connection>,
    pub(super) upload: Option<Arc<Upload>>,
    version: Version,
    is_for_connect: bool,
    keeps_alive: bool,
    ending: Ending,
    pub(super) stage: Stage,
    wire: Vec<u8>,
    /// A second since the epoch, and its `date` line.
    date: (u64, String),
}

/// How the client will find the end of the body.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Known,
    LastChunk,
    Close,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Open,
    Whole,
    /// The response is whole, and another goroutine has the connection.
    Released,
    Hijacked,
    Failed {
        has_client_left: bool,
    },
}

/// What remains to be done between a whole response and the next request.
pub(super) struct Sequel {
    pub(super) upload: Option<Arc<Upload>>,
    pub(super) keeps_alive: bool,
}

impl Outlet {
    pub(super) fn new(connection: &Arc<Connection>) -> Outlet {
        Outlet {
            connection: connection.clone(),
            upload: None,
            version: Version::HTTP_11,
            is_for_connect: false,
            keeps_alive: false,
            ending: Ending::Known,
            stage: Stage::Open,
            wire: Vec::new(),
            date: Default::default(),
        }
    }

    pub(super) fn start(&mut self, request: &Request, upload: Option<Arc<Upload>>) {
        let asks = |option| fields::lists(request.headers(), header::CONNECTION, option);
        (self.version, self.is_for_connect) = (request.version(), request.method() == Method::CONNECT);
        // What follows a CONNECT was meant for the tunnel.
        self.keeps_alive =
            !self.is_for_connect && !asks("close") && (self.version == Version::HTTP_11 || asks("keep-alive"));
        (self.upload, self.stage) = (upload, Stage::Open);
    }

    /// Parks.
    pub(in crate::server) fn send(&mut self, parcel: Parcel<'_>, patience: Patience) -> io::Result<()> {
        let Parcel { head, chunk, trailers, step } = parcel;
        let (is_last, mut end) = (step == Step::Last, Vec::new());
        self.wire.clear();
        head.into_iter().for_each(|head| self.encode_head(head));
        let mut tail: &[u8] = &[];
        if self.ending == Ending::LastChunk {
            tail = if is_last { b"\r\n0\r\n\r\n" } else { b"\r\n" };
            if is_last && !trailers.is_empty() {
                end.extend_from_slice(b"\r\n0\r\n");
                fields::encode(&mem::take(trailers), &mut end);
                tail = &end;
            }
            match chunk.len() {
                0 => tail = &tail[2..],
                size => write!(self.wire, "{size:X}\r\n")?,
            }
        }
        if chunk.len() <= LARGEST_COPY {
            self.wire.append(chunk);
            self.wire.extend_from_slice(mem::take(&mut tail));
        }
        let written = self.write([chunk, tail], patience);
        chunk.clear();
        if written.is_ok() && is_last {
            self.stage = Stage::Whole;
            if self.ending == Ending::Close {
                self.connection.lower(Flag::MustReset);
            }
        }
        written
    }

    /// Parks.
    pub(in crate::server) fn send_interim(
        &mut self,
        status: StatusCode,
        headers: &HeaderMap,
        patience: Patience,
    ) -> io::Result<()> {
        if self.is_for_http10() {
            return Ok(());
        }
        self.wire.clear();
        self.encode_status(status);
        fields::encode(headers, &mut self.wire);
        match self.upload.clone() {
            Some(upload) => {
                upload.with_turn_to_write(status == StatusCode::CONTINUE, || self.write([&[]; 2], patience))
            }
            None => self.write([&[]; 2], patience),
        }
    }

    /// Sends up to `count` bytes of `file`, as part of a body whose length has been given. Parks.
    pub(in crate::server) fn send_file(&mut self, file: &File, count: u64, patience: Patience) -> io::Result<u64> {
        let mut left = count;
        while left > 0 {
            let slice = left.min(FILE_SLICE);
            let sent = write_for_handler(&self.connection, &mut self.stage, patience, |deadline, must_stop| {
                self.connection.link.write_with(deadline, must_stop, |conn| gopark_net::send_file(file, conn, slice))
            })?;
            left -= sent;
            if sent < slice {
                break;
            }
        }
        Ok(count - left)
    }

    pub(in crate::server) fn is_for_http10(&self) -> bool {
        self.version == Version::HTTP_10
    }

    /// Sends `wire`, and then `more`. Parks.
    fn write(&mut self, more: [&[u8]; 2], patience: Patience) -> io::Result<()> {
        let (mut pieces, mut count) = ([IoSlice::new(&[]); 3], 0);
        for piece in [&self.wire, more[0], more[1]].into_iter().filter(|piece| !piece.is_empty()) {
            (pieces[count], count) = (IoSlice::new(piece), count + 1);
        }
        write_for_handler(&self.connection, &mut self.stage, patience, |deadline, must_stop| {
            self.connection.link.write(&mut pieces[..count], deadline, must_stop)
        })
    }

    fn encode_head(&mut self, Head { status, headers, has_body, implied_length }: Head<'_>) {
        self.encode_status(status);
        let (mut has_length, mut has_date, mut has_option) = (false, false, false);
        let is_tunnel = status == StatusCode::SWITCHING_PROTOCOLS || self.is_for_connect && status.is_success();
        self.keeps_alive &= self.upload.as_ref().is_none_or(|upload| upload.allows_another_request())
            && !is_tunnel
            && !self.connection.is_stopping();
        let mut codings = Vec::new();
        for (name, value) in &*headers {
            match *name {
                header::CONTENT_LENGTH if is_tunnel => continue,
                header::CONTENT_LENGTH => has_length = true,
                header::DATE => has_date = true,
                header::CONNECTION => {
                    self.keeps_alive &= !fields::lists(headers, header::CONNECTION, "close");
                    has_option = true;
                    continue;
                }
                header::TRANSFER_ENCODING => {
                    codings.extend(tokens(value));
                    continue;
                }
                _ => {}
            }
            self.field(name.as_str(), value.as_bytes());
        }
        let can_chunk = has_body && !is_tunnel && !has_length && self.version == Version::HTTP_11;
        self.ending = Ending::Known;
        if can_chunk && (implied_length.is_none() || !codings.is_empty()) {
            codings.retain(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"chunked"));
            codings.push(b"chunked");
            self.field("transfer-encoding", &codings.join(&b", "[..]));
            self.ending = Ending::LastChunk;
        } else if let Some(length) = implied_length.filter(|_| !is_tunnel) {
            self.field("content-length", itoa::Buffer::new().format(length).as_bytes());
        } else if has_body && !has_length {
            (self.ending, self.keeps_alive) = (Ending::Close, false);
            self.connection.raise(Flag::MustReset);
        }
        if has_option || !self.keeps_alive || self.version == Version::HTTP_10 {
            self.encode_options(headers, is_tunnel);
        }
        if !has_date {
            self.encode_date();
        }
        self.wire.extend_from_slice(b"\r\n");
        headers.clear();
    }

    fn encode_status(&mut self, status: StatusCode) {
        let version = if self.version == Version::HTTP_10 { "HTTP/1.0 " } else { "HTTP/1.1 " };
        let parts = [version, status.as_str(), " ", status.canonical_reason().unwrap_or_default(), "\r\n"];
        parts.iter().for_each(|part| self.wire.extend_from_slice(part.as_bytes()));
    }

    /// The `Connection` field: what the handler has put there, and what will become of the connection.
    fn encode_options(&mut self, headers: &HeaderMap, is_tunnel: bool) {
        let mut options = Vec::from_iter(fields::members(headers, header::CONNECTION));
        if !self.keeps_alive && !is_tunnel {
            options
                .retain(|option| !option.eq_ignore_ascii_case(b"keep-alive") && !option.eq_ignore_ascii_case(b"close"));
            options.push(b"close");
        } else if self.keeps_alive && self.version == Version::HTTP_10 {
            options.retain(|option| !option.eq_ignore_ascii_case(b"keep-alive"));
            options.push(b"keep-alive");
        }
        if !options.is_empty() {
            self.field("connection", &options.join(&b", "[..]));
        }
    }

    fn encode_date(&mut self) {
        let now = time::system_now().max(UNIX_EPOCH);
        let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        if self.date.0 != second {
            self.date = (second, format!("date: {}\r\n", httpdate::HttpDate::from(now)));
        }
        self.wire.extend_from_slice(self.date.1.as_bytes());
    }

    fn field(&mut self, name: &str, value: &[u8]) {
        [name.as_bytes(), b": ", value, b"\r\n"].iter().for_each(|part| self.wire.extend_from_slice(part));
    }

    /// Answers a request that no handler will see. Parks.
    #[cold]
    pub(super) fn refuse(mut self, Refusal(status, why): Refusal) -> io::Result<()> {
        let (mut headers, chunk) = (HeaderMap::new(), &mut format!("{why}\n").into_bytes());
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        let head = Head { status, headers: &mut headers, has_body: true, implied_length: Some(chunk.len() as u64) };
        let patience = Patience { deadline: None, stall: self.connection.server.limits.stall_timeout };
        self.send(Parcel { head: Some(head), chunk, trailers: &mut HeaderMap::new(), step: Step::Last }, patience)
    }

    /// What to do next, if the response is whole and the connection is still the caller's.
    pub(super) fn take_sequel(&mut self) -> Option<Sequel> {
        (self.stage == Stage::Whole).then(|| {
            self.stage = Stage::Released;
            Sequel { upload: self.upload.take(), keeps_alive: self.keeps_alive }
        })
    }

    /// If the response is whole, lets another goroutine serve the next request, since this one's handler goes on.
    pub(in crate::server) fn release(&mut self) {
        if let Some(sequel) = self.take_sequel() {
            self.connection.go(|connection| super::serve_after(connection, sequel));
        }
    }

    pub(in crate::server) fn is_abandoned(&self) -> bool {
        match self.stage {
            Stage::Failed { has_client_left } => has_client_left,
            Stage::Open => self.connection.is_over() || self.connection.has(Flag::ClientLeft),
            Stage::Released => self.connection.context.err().is_some(),
            _ => false,
        }
    }

    /// Parks.
    pub(in crate::server) fn cut(&mut self) {
        let is_being_read = self.upload.as_ref().is_some_and(|upload| upload.is_being_read());
        if self.stage == Stage::Open && !self.connection.has(Flag::MustReset) && !is_being_read {
            intake::linger(&self.connection);
        }
        if matches!(self.stage, Stage::Open | Stage::Failed { .. }) {
            self.connection.close();
        }
    }
}

/// Makes `write` with its deadline, and with what says that it must stop. A failure closes the connection. Parks.
fn write_for_handler<T>(
    connection: &Arc<Connection>,
    stage: &mut Stage,
    patience: Patience,
    write: impl FnOnce(Option<Instant>, &dyn Fn() -> bool) -> io::Result<T>,
) -> io::Result<T> {
    let now = time::now();
    let must_stop = || connection.is_over() || patience.deadline.is_some_and(|deadline| deadline <= now);
    connection.wait_for_client(now, || write(patience.end_from(now), &must_stop)).map_err(|error| {
        let is_late = error.kind() == ErrorKind::TimedOut && !connection.is_over();
        *stage = Stage::Failed { has_client_left: !is_late };
        // Closing ends contexts, whose callbacks may wait for the handler that is writing.
        connection.go(|connection| connection.close());
        if is_late { too_slow() } else { client_left() }
    })
}
