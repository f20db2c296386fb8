//! Where a request's body ends (RFC 9112, sections 6 and 7). Nothing here reads or waits.
//!
//! Whatever two parsers might read differently is refused, since that is how requests are smuggled past a proxy.

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version};
use std::io::{self, ErrorKind};

/// How much framing a client may send with no content. Each piece of content earns back twice its size, and a bit more.
const MOST_FRAMING: usize = 1 << 20;
const FRAMING_PER_PIECE: usize = 1024;
const MOST_TRAILER_BYTES: usize = 64 << 10;
/// The most fields in a head, and in the trailers.
pub(super) const MOST_FIELDS: usize = 1000;

/// The answer to a request that no handler will see.
#[derive(Debug, PartialEq)]
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) &'static str);

pub(super) fn bad_request(why: &'static str) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, why)
}

/// The members of a field that is a list, such as `Connection`.
pub(crate) fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Takes the framing off a body. The default is one that has ended.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    state: State,
    /// The size that is being read, and then what is left of that content.
    size: u64,
    is_chunked: bool,
    framing: usize,
    trailers: Vec<u8>,
}

/// What the next byte is part of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    SizeStart,
    Size,
    AfterSize,
    Extension,
    Quoted,
    Escaped,
    SizeLf,
    Content,
    ContentCr,
    ContentLf,
    TrailerStart,
    Trailer,
    TrailerLf,
    LastLf,
    #[default]
    Ended,
    Failed,
}

impl Decoder {
    /// The decoder for a request with this head.
    pub(super) fn new(version: Version, headers: &HeaderMap) -> Result<Decoder, Refusal> {
        let mut lengths = headers.get_all(CONTENT_LENGTH).iter().map(number);
        let length = lengths.next();
        let mut codings = headers.get_all(TRANSFER_ENCODING).iter().flat_map(tokens);
        let Some(first) = codings.next() else {
            return match length {
                None => Ok(Decoder::default()),
                Some(Some(size)) if lengths.all(|other| other == Some(size)) => Ok(Decoder {
                    state: if size > 0 { State::Content } else { State::Ended },
                    size,
                    ..Decoder::default()
                }),
                Some(_) => Err(bad_request("the Content-Length is not one number")),
            };
        };
        let is_chunked = |coding: &&[u8]| coding.eq_ignore_ascii_case(b"chunked");
        let codings = Vec::from_iter([first].into_iter().chain(codings));
        if version == Version::HTTP_10 {
            Err(bad_request("HTTP/1.0 has no Transfer-Encoding"))
        } else if length.is_some() {
            Err(bad_request("the request has both a Transfer-Encoding and a Content-Length"))
        } else if codings.iter().position(is_chunked) != Some(codings.len() - 1) || codings.contains(&&[][..]) {
            Err(bad_request("the Transfer-Encoding must have chunked once, at its end"))
        } else if codings.len() > 1 {
            Err(Refusal(StatusCode::NOT_IMPLEMENTED, "the only transfer coding that is understood is chunked"))
        } else {
            Ok(Decoder { state: State::SizeStart, is_chunked: true, ..Decoder::default() })
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    pub(super) fn has_more(&self) -> bool {
        !matches!(self.state, State::Ended | State::Failed)
    }

    /// How many bytes are still to come, if that is known.
    pub(super) fn length_left(&self) -> Option<u64> {
        (self.has_ended() || !self.is_chunked && self.state == State::Content).then_some(self.size)
    }

    /// After this, nothing on the connection is taken for a request.
    pub(super) fn fail(&mut self) {
        self.state = State::Failed;
    }

    /// Passes over the framing at the start of `bytes`, and says how long that was.
    pub(super) fn skip_framing(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut count = 0;
        while !matches!(self.state, State::Content | State::Ended) && count < bytes.len() {
            let next = self.step(bytes[count]);
            self.state = next.unwrap_or(State::Failed);
            next.map_err(|why| io::Error::new(ErrorKind::InvalidData, why))?;
            count += 1;
        }
        Ok(count)
    }

    /// Whether the next byte is content.
    pub(super) fn is_at_content(&self) -> bool {
        self.state == State::Content
    }

    /// Says how many of the next `available` bytes are content, and passes over them.
    pub(super) fn take_content(&mut self, available: usize) -> usize {
        if !self.is_at_content() || available == 0 {
            return 0;
        }
        let count = usize::try_from(self.size).map_or(available, |size| size.min(available));
        self.size -= count as u64;
        self.framing = self.framing.saturating_sub(2 * count);
        if self.size == 0 {
            self.framing = self.framing.saturating_sub(FRAMING_PER_PIECE);
            self.state = if self.is_chunked { State::ContentCr } else { State::Ended };
        }
        count
    }

    /// The trailers of a body that has ended, if it had any.
    pub(super) fn take_trailers(&mut self) -> Option<HeaderMap> {
        parse_trailers(&std::mem::take(&mut self.trailers)).filter(|trailers| !trailers.is_empty())
    }

    fn step(&mut self, byte: u8) -> Result<State, &'static str> {
        use State::*;
        self.framing += 1;
        if self.framing > MOST_FRAMING {
            return Err("the peer has sent over 1 MiB of framing with no content");
        }
        if matches!(self.state, TrailerStart | Trailer | TrailerLf | LastLf) {
            self.trailers.push(byte);
            if self.trailers.len() > MOST_TRAILER_BYTES {
                return Err("the trailers are longer than the limit of 64 KiB");
            }
        }
        let is_text = byte == b'\t' || !byte.is_ascii_control();
        if let (SizeStart | Size, Some(digit)) = (self.state, char::from(byte).to_digit(16)) {
            self.size = self.size.checked_mul(16).ok_or("a chunk's size has over 64 bits")? + u64::from(digit);
            return Ok(Size);
        }
        Ok(match (self.state, byte) {
            (Size | AfterSize, b' ' | b'\t') => AfterSize,
            (Size | AfterSize, b';') => Extension,
            (Size | AfterSize | Extension, b'\r') => SizeLf,
            (SizeStart | Size | AfterSize, _) => return Err("a chunk's size is not a hexadecimal number and a CRLF"),
            (Extension, b'"') => Quoted,
            (Quoted, b'"') => Extension,
            (Quoted, b'\\') => Escaped,
            (Extension, _) if is_text => Extension,
            (Quoted | Escaped, _) if is_text => Quoted,
            (Extension | Quoted | Escaped, _) => return Err("a chunk's extension is malformed"),
            (SizeLf, b'\n') if self.size > 0 => Content,
            (ContentCr, b'\r') => ContentLf,
            (ContentCr, _) => return Err("a chunk does not end with CRLF where its size says"),
            (ContentLf, b'\n') => SizeStart,
            (SizeLf | TrailerLf, b'\n') => TrailerStart,
            (TrailerStart, b'\r') => LastLf,
            (Trailer, b'\r') => TrailerLf,
            (TrailerStart | Trailer, _) if is_text => Trailer,
            (LastLf, b'\n') if parse_trailers(&self.trailers).is_some() => Ended,
            (TrailerStart | Trailer | LastLf, _) => return Err("the trailers are malformed"),
            (SizeLf | ContentLf | TrailerLf, _) => return Err("a line of a chunked body does not end with CRLF"),
            (Content | Ended | Failed, _) => return Err("the body has failed"),
        })
    }
}

/// A `Content-Length`, which has digits alone.
pub(crate) fn number(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
}

fn parse_trailers(bytes: &[u8]) -> Option<HeaderMap> {
    let lines = bytes.iter().filter(|&&byte| byte == b'\n').count();
    let mut fields = vec![httparse::EMPTY_HEADER; lines.saturating_sub(1).min(MOST_FIELDS)];
    let httparse::Status::Complete((_, fields)) = httparse::parse_headers(bytes, &mut fields).ok()? else {
        return None;
    };
    let field = |field: &httparse::Header<'_>| {
        Some((HeaderName::try_from(field.name).ok()?, HeaderValue::from_bytes(field.value).ok()?))
    };
    fields.iter().map(field).collect()
}
