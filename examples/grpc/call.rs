//! gRPC over HTTP/2: each message has a five-byte prefix, and the outcome goes in the trailers.

use gopark::context::{self, Context};
use gopark::http::{Body, Handler, HeaderValue, RequestExt, ResponseWriter, StatusCode, handler_fn};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::time::Duration;

const LARGEST_MESSAGE: u32 = 4 << 20;

#[derive(Clone, Copy)]
pub enum Code {
    Ok = 0,
    Cancelled = 1,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
}

pub struct Status(Code, String);

impl Status {
    pub fn new(code: Code, message: impl ToString) -> Status {
        Status(code, message.to_string())
    }
}

impl From<io::Error> for Status {
    fn from(error: io::Error) -> Status {
        Status::new(if error.kind() == ErrorKind::TimedOut { Code::DeadlineExceeded } else { Code::Internal }, error)
    }
}

impl From<context::Error> for Status {
    fn from(error: context::Error) -> Status {
        Status::new(if error == context::Error::Canceled { Code::Cancelled } else { Code::DeadlineExceeded }, error)
    }
}

pub struct Call<'c> {
    /// Ends when the client cancels, or at its deadline.
    pub context: Context,
    body: &'c mut Body,
    response: &'c mut ResponseWriter,
}

impl Call<'_> {
    /// The client's next message, until it has sent its last.
    pub fn receive<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        if self.body.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut prefix = [0; 5];
        self.body.read_exact(&mut prefix)?;
        let [is_compressed, length @ ..] = prefix;
        let mut encoded = match (is_compressed, u32::from_be_bytes(length)) {
            (0, length @ ..=LARGEST_MESSAGE) => vec![0; length as usize],
            (0, _) => return Err(Status::new(Code::ResourceExhausted, "a message may have 4 MiB")),
            _ => return Err(Status::new(Code::Unimplemented, "messages may not be compressed")),
        };
        self.body.read_exact(&mut encoded)?;
        M::decode(&encoded[..]).map(Some).map_err(|error| Status::new(Code::Internal, error))
    }

    pub fn receive_one<M: Message + Default>(&mut self) -> Result<M, Status> {
        self.receive()?.ok_or_else(|| Status::new(Code::Internal, "the call has no message"))
    }

    /// Parks while the client is behind.
    pub fn send(&mut self, message: &impl Message) -> Result<(), Status> {
        self.context.check()?;
        let encoded = message.encode_to_vec();
        self.response.write_all(&[&[0][..], &(encoded.len() as u32).to_be_bytes(), &encoded].concat())?;
        Ok(self.response.flush()?)
    }
}

/// Makes a handler of a method.
pub fn method(run: fn(&mut Call) -> Result<(), Status>) -> impl Handler {
    handler_fn(move |response, request| {
        if !request.headers().get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"application/grpc")) {
            return response.error(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this server speaks only gRPC");
        }
        response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
        let limit = request.headers().get("grpc-timeout").map(parse_timeout);
        let (context, _cancel) = match limit.flatten() {
            Some(limit) => request.context().with_timeout(limit),
            None => request.context().with_cancel(),
        };
        // A stream may be long and quiet. Its messages and its deadline are what is limited.
        let body = request.body_mut();
        body.set_limit(None);
        body.set_stall_timeout(None);
        body.set_read_deadline(context.deadline());
        let Status(code, message) = match limit {
            Some(None) => Status::new(Code::Internal, "the grpc-timeout is malformed"),
            _ => run(&mut Call { context, body, response }).err().unwrap_or(Status::new(Code::Ok, "")),
        };
        response.trailers_mut().insert("grpc-status", (code as u32).into());
        if !message.is_empty() {
            const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
            let escaped = utf8_percent_encode(&message, ESCAPED).to_string();
            response.trailers_mut().insert("grpc-message", escaped.try_into().map_err(io::Error::other)?);
        }
        Ok(())
    })
}

/// A number and a unit, such as `250m`.
fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = value.as_bytes().split_last()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(str::from_utf8(digits).ok()?.parse().ok()?)
}
