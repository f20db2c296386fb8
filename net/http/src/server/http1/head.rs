//! Finding a request's head in what has been read, and making a `Request` of it. Nothing here reads or waits.

use super::framing::{Decoder, MOST_FIELDS, Refusal, bad_request};
use bytes::BytesMut;
use http::{HeaderName, HeaderValue, Method, Request, StatusCode, Uri, Version, header};
use httparse::{Header, Status};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::mem::MaybeUninit;

/// A head with more fields is parsed again, with room on the heap.
const USUAL_FIELDS: usize = 32;
/// The most that `Uri` holds.
const LONGEST_TARGET: usize = u16::MAX as usize - 1;
const TOO_LARGE: StatusCode = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;

/// Parses one head after another.
pub(super) struct Parser {
    most_bytes: usize,
    /// How much of an incomplete head has been looked at, and how much of that was blank lines before it.
    seen: usize,
    blank: usize,
    /// The request's target and values are slices of this. Its room is used again once they have been dropped.
    copy: BytesMut,
}

pub(super) struct Parsed {
    /// The head's size.
    pub(super) length: usize,
    pub(super) body: Decoder,
}

impl Parser {
    pub(super) fn new(most_bytes: usize) -> Parser {
        Parser { most_bytes, seen: 0, blank: 0, copy: BytesMut::new() }
    }

    /// Fills in `request`, which has no headers, if `bytes` start with a whole head. If they do not yet, call again
    /// with the same bytes and more.
    #[inline(never)] // The room for fields would deepen the stack of every handler.
    pub(super) fn parse<B>(&mut self, bytes: &[u8], request: &mut Request<B>) -> Result<Option<Parsed>, Refusal> {
        let bytes = &bytes[..bytes.len().min(self.most_bytes)];
        while let [b'\n', ..] | [b'\r', b'\n', ..] = bytes[self.blank..] {
            self.blank += if bytes[self.blank] == b'\r' { 2 } else { 1 };
        }
        // Parsing again at each byte of a dripping head would take quadratic time.
        let news = &bytes[self.seen.saturating_sub(2).max(self.blank)..];
        let may_be_whole = || news.windows(2).any(|two| two == b"\n\n") || news.windows(3).any(|end| end == b"\n\r\n");
        let mut length = None;
        if self.seen <= self.blank || may_be_whole() {
            length =
                self.parse_with(&bytes[self.blank..], &mut [const { MaybeUninit::uninit() }; USUAL_FIELDS], request)?;
        }
        let Some(length) = length.map(|length| self.blank + length) else {
            self.seen = bytes.len();
            let too_large = Refusal(TOO_LARGE, "the request's head is larger than the server's limit");
            return if bytes.len() == self.most_bytes { Err(too_large) } else { Ok(None) };
        };
        (self.seen, self.blank) = (0, 0);
        check_host(request)?;
        Ok(Some(Parsed { length, body: Decoder::new(request.version(), request.headers())? }))
    }

    fn parse_with<'b, B>(
        &mut self,
        bytes: &'b [u8],
        fields: &mut [MaybeUninit<Header<'b>>],
        request: &mut Request<B>,
    ) -> Result<Option<usize>, Refusal> {
        let (mut head, room) = (httparse::Request::new(&mut []), fields.len());
        let length = match head.parse_with_uninit_headers(bytes, fields) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) if room < MOST_FIELDS => {
                return self.parse_with(bytes, &mut Box::new_uninit_slice(MOST_FIELDS), request);
            }
            Err(error) => return Err(refusal(error)),
        };
        self.copy.extend_from_slice(&bytes[..length]);
        let copy = self.copy.split().freeze();
        let copy_of = |part: &[u8]| match part {
            [] => Default::default(),
            _ => copy.slice_ref(&copy[part.as_ptr().addr() - bytes.as_ptr().addr()..][..part.len()]),
        };
        let (method, target) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
        if target.len() > LONGEST_TARGET {
            return Err(Refusal(StatusCode::URI_TOO_LONG, "the request's target is longer than 65,534 bytes"));
        }
        *request.method_mut() = Method::try_from(method).map_err(|_| refusal(httparse::Error::Token))?;
        *request.uri_mut() = Uri::from_maybe_shared(copy_of(target.as_bytes())).or_else(|_| escaped(target))?;
        *request.version_mut() = if head.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
        for field in head.headers {
            let name = HeaderName::try_from(field.name).map_err(|_| refusal(httparse::Error::HeaderName))?;
            let value = HeaderValue::from_maybe_shared(copy_of(field.value));
            request.headers_mut().append(name, value.map_err(|_| refusal(httparse::Error::HeaderValue))?);
        }
        Ok(Some(length))
    }
}

/// RFC 9112, section 3.2. Under HTTP/2 too, a router and a handler could each pick another of two.
pub(crate) fn check_host<B>(request: &Request<B>) -> Result<(), Refusal> {
    let is_in_host = |byte: &u8| byte.is_ascii_alphanumeric() || b".:-[]_~%!$&'()*+,;=".contains(byte);
    let mut hosts = request.headers().get_all(header::HOST).iter();
    match (hosts.next(), hosts.next()) {
        (None, _) if request.version() != Version::HTTP_11 || request.uri().authority().is_some() => Ok(()),
        (Some(host), None) if host.as_bytes().iter().all(is_in_host) => Ok(()),
        (Some(_), None) => Err(bad_request("the Host header has a byte that no host has")),
        _ => Err(bad_request("the request must have exactly one Host header")),
    }
}

/// For a target with bytes that should have been escaped, as `curl` sends them when it is given them.
#[cold]
fn escaped(target: &str) -> Result<Uri, Refusal> {
    const STRAY: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');
    utf8_percent_encode(target, STRAY).to_string().try_into().map_err(|_| refusal(httparse::Error::Token))
}

#[cold]
fn refusal(error: httparse::Error) -> Refusal {
    use httparse::Error::*;
    match error {
        TooManyHeaders => Refusal(TOO_LARGE, "the request has over 1,000 header fields"),
        HeaderName => bad_request("a header's name is malformed"),
        HeaderValue => bad_request("a header's value is malformed"),
        NewLine => bad_request("a line of the head is not ended properly"),
        Version => bad_request("the version is not HTTP/1.0 or HTTP/1.1"),
        Status | Token => bad_request("the method or the target is malformed"),
    }
}
