//! `multipart/form-data`, as it arrives. `multer` parses it, and is fed a piece whenever it can get no further.

use super::{Streamed, check_unencoded, unsupported};
use crate::failure::Failure;
use crate::{Body, HeaderMap, Request, fields, header};
use bytes::{Buf, Bytes};
use futures_channel::mpsc::{self, UnboundedSender};
use percent_encoding::percent_decode_str;
use std::convert::Infallible;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// The most that may come between the contents of two parts, or before the first.
const LARGEST_HEAD: usize = 32 << 10;
/// RFC 2046, section 5.1.1, allows 70 bytes. Some clients use more.
const LONGEST_BOUNDARY: usize = 256;
const PIECE_SIZE: usize = 16 << 10;

/// The parts of an upload, one after another, in little memory. See [`RequestExt::multipart`](crate::RequestExt::multipart).
///
/// ```
/// use gopark::http::{Request, RequestExt, ResponseWriter};
/// use std::io::{self, Write};
///
/// fn measure(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
///     request.body_mut().set_limit(1 << 30);
///     let mut parts = request.multipart()?;
///     while let Some(mut part) = parts.next_part()? {
///         let size = io::copy(&mut part, &mut io::sink())?;
///         writeln!(response, "{}: {size} bytes", part.name())?;
///     }
///     Ok(())
/// }
/// ```
pub struct Multipart<'r> {
    body: &'r mut Body,
    parser: multer::Multipart<'static>,
    feed: Feed,
    field: Option<multer::Field<'static>>,
}

struct Feed(UnboundedSender<Result<Bytes, Infallible>>);

/// One field or file of a [`Multipart`]. Reading it parks until more has arrived.
pub struct Part<'m> {
    body: &'m mut Body,
    feed: &'m Feed,
    field: &'m mut multer::Field<'static>,
    name: String,
    file_name: Option<String>,
    chunk: Bytes,
}

impl Feed {
    /// Reads from `body` until `step` has a result, and no more than `most`. Parks.
    fn drive<T>(
        &self,
        body: &mut Body,
        most: usize,
        mut step: impl FnMut(&mut Context<'_>) -> Poll<multer::Result<T>>,
    ) -> io::Result<T> {
        let mut fed = 0;
        loop {
            if let Poll::Ready(outcome) = step(&mut Context::from_waker(Waker::noop())) {
                return outcome.map_err(|error| malformed(&error).into());
            }
            if fed > most {
                let why =
                    "the upload has over 32 KiB of headers or preamble, or its boundary is not the one that it names";
                return Err(Failure::bad_request(why).into());
            }
            let available = body.fill_buf()?;
            let piece = Bytes::copy_from_slice(&available[..available.len().min(PIECE_SIZE)]);
            body.consume(piece.len());
            fed += piece.len();
            if self.0.is_closed() {
                return Err(malformed(&multer::Error::IncompleteStream).into());
            } else if piece.is_empty() {
                self.0.close_channel();
            } else {
                self.0.unbounded_send(Ok(piece)).map_err(io::Error::other)?;
            }
        }
    }
}

fn malformed(error: &multer::Error) -> Failure {
    Failure::bad_request(match error {
        multer::Error::IncompleteStream | multer::Error::IncompleteFieldData { .. } => {
            "the upload ends before its last boundary, or its lines do not end with CRLF".into()
        }
        _ => format!("the upload is malformed: {error}"),
    })
}

impl<'r> Multipart<'r> {
    pub(crate) fn of(request: &'r mut Request) -> io::Result<Multipart<'r>> {
        if fields::media_type(request.headers()) != "multipart/form-data" {
            return Err(unsupported("the Content-Type is not multipart/form-data").into());
        }
        check_unencoded(request)?;
        let content_type = String::from_utf8_lossy(request.headers()[header::CONTENT_TYPE].as_bytes());
        // The parser takes no spaces around a `;`, and nothing empty after one.
        let tidy = Vec::from_iter(content_type.split(';').map(str::trim).filter(|piece| !piece.is_empty())).join(";");
        let boundary = multer::parse_boundary(tidy).ok().filter(|it| (1..=LONGEST_BOUNDARY).contains(&it.len()));
        let boundary =
            boundary.ok_or_else(|| Failure::bad_request("the Content-Type names no boundary of 1 to 256 bytes"))?;
        if request.extensions_mut().insert(Streamed).is_some() {
            return Err(io::Error::other("the upload has been read already, by `form` or `multipart`"));
        }
        let (sender, pieces) = mpsc::unbounded();
        let parser = multer::Multipart::new(pieces, boundary);
        Ok(Multipart { body: request.body_mut(), parser, feed: Feed(sender), field: None })
    }

    /// Skips what is left of the last part, and gives the next. Parks.
    #[doc(alias = "NextPart")]
    pub fn next_part(&mut self) -> io::Result<Option<Part<'_>>> {
        let Multipart { body, parser, feed, field } = self;
        if let Some(mut last) = field.take() {
            while feed.drive(body, usize::MAX, |context| pin!(last.chunk()).poll(context))?.is_some() {}
        }
        *field = feed.drive(body, LARGEST_HEAD, |context| parser.poll_next_field(context))?;
        let Some(field) = field else { return Ok(None) };
        let disposition = field.headers().get(header::CONTENT_DISPOSITION).map(|it| str::from_utf8(it.as_bytes()));
        let parameter = |name| parameter(disposition?.ok()?, name);
        let no_name = || Failure::bad_request("a part of the upload has no `name` in a Content-Disposition in UTF-8");
        // RFC 8187: a character set, a language and the escaped text.
        let extended = parameter("filename*")
            .and_then(|it| Some(percent_decode_str(it.rsplit('\'').next()?).decode_utf8().ok()?.into()));
        let (name, file_name) = (parameter("name").ok_or_else(no_name)?, extended.or(parameter("filename")));
        Ok(Some(Part { body, feed, field, name, file_name, chunk: Bytes::new() }))
    }
}

/// The value of `wanted` in a field such as `form-data; name="a"`. `multer` would also find one inside another's quotes.
fn parameter(field: &str, wanted: &str) -> Option<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let pairs = field.split(|letter| {
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        letter == ';' && !is_quoted
    });
    let value = pairs
        .flat_map(|pair| pair.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?
        .1
        .trim();
    let quoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    // Any other backslash is one of a Windows path.
    Some(quoted.map_or(value.into(), |text| text.replace("\\\"", "\"").replace("\\\\", "\\")))
}

impl Part<'_> {
    /// The name of its field.
    #[doc(alias = "FormName")]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of the client's file, if it is one, without any folders. It is never empty, `.` or `..`.
    pub fn file_name(&self) -> Option<&str> {
        let given = self.file_name.as_deref().filter(|name| !name.is_empty())?;
        given.rsplit(['/', '\\']).next().filter(|name| !matches!(*name, "" | "." | "..")).or(Some("_"))
    }

    /// What the client says that it is.
    pub fn content_type(&self) -> Option<&str> {
        self.headers().get(header::CONTENT_TYPE)?.to_str().ok()
    }

    /// Its header fields.
    pub fn headers(&self) -> &HeaderMap {
        self.field.headers()
    }
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !buffer.is_empty() {
            match self.feed.drive(self.body, usize::MAX, |context| pin!(self.field.chunk()).poll(context))? {
                Some(chunk) => self.chunk = chunk,
                None => break,
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

impl fmt::Debug for Multipart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multipart").finish_non_exhaustive()
    }
}

impl fmt::Debug for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").field("name", &self.name()).field("file_name", &self.file_name()).finish_non_exhaustive()
    }
}
