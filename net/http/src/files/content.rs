//! Answering with content that can be read from any place: its type, and the ranges that are asked for.

use super::conditions;
use super::ranges::{self, Unsatisfiable};
use crate::sniff::SNIFF_SIZE;
use crate::{HeaderValue, Request, ResponseWriter, StatusCode, detect_content_type, header};
use gopark_runtime::blocking;
use gopark_runtime::{background, sim};
use std::fs::{File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

const READ_SIZE: u64 = 32 << 10;

/// Answers with `content`, heeding the request's ranges and conditions. Parks.
///
/// Unless the response has a `Content-Type`, it comes from the extension of `name`, or else from the first bytes.
/// Conditions are tested against `modified`, and against the response's `ETag` if it has one.
///
/// ```
/// use gopark::http::{Request, ResponseWriter, serve_content};
/// use std::io::{self, Cursor};
///
/// fn robots(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
///     serve_content(response, request, "robots.txt", None, Cursor::new("User-agent: *\n"))
/// }
/// ```
#[doc(alias = "ServeContent")]
pub fn serve_content(
    response: &mut ResponseWriter,
    request: &Request,
    name: impl AsRef<Path>,
    modified: Option<SystemTime>,
    mut content: impl Read + Seek,
) -> io::Result<()> {
    let size = content.seek(SeekFrom::End(0))?;
    serve(response, request, name.as_ref(), modified, Source { reader: &mut content, size, file: None })
}

/// Parks.
pub(super) fn serve_opened(
    response: &mut ResponseWriter,
    request: &Request,
    name: &Path,
    file: File,
    metadata: &Metadata,
) -> io::Result<()> {
    let source = Source { reader: &mut Blocking(&file), size: metadata.len(), file: Some(&file) };
    serve(response, request, name, metadata.modified().ok(), source)
}

trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

struct Source<'s> {
    reader: &'s mut dyn Seekable,
    size: u64,
    /// What the reader reads, if the kernel could send it.
    file: Option<&'s File>,
}

/// A file that tells the scheduler when it may wait for the disk.
struct Blocking<'f>(&'f File);

impl Read for Blocking<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        blocking(|| self.0.read(buffer))
    }
}

impl Seek for Blocking<'_> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        blocking(|| self.0.seek(place))
    }
}

impl Source<'_> {
    fn content_type(&mut self, name: &Path) -> io::Result<HeaderValue> {
        match mime_guess::from_path(name).first_raw() {
            Some(text) if text.starts_with("text/") => {
                format!("{text}; charset=utf-8").try_into().map_err(io::Error::other)
            }
            Some(other) => Ok(HeaderValue::from_static(other)),
            None => {
                let mut start = Vec::new();
                self.reader.rewind()?;
                self.reader.take(SNIFF_SIZE as u64).read_to_end(&mut start)?;
                Ok(HeaderValue::from_static(detect_content_type(&start)))
            }
        }
    }

    fn send(&mut self, range: &Range<u64>, response: &mut ResponseWriter) -> io::Result<()> {
        let count = range.end - range.start;
        self.reader.seek(SeekFrom::Start(range.start))?;
        let sent = match self.file.map(|file| response.send_file(file, count)).transpose()?.flatten() {
            Some(sent) => sent,
            None => io::copy(
                &mut BufReader::with_capacity(count.min(READ_SIZE) as usize, self.reader.take(count)),
                response,
            )?,
        };
        if sent == count {
            Ok(())
        } else {
            Err(io::Error::new(ErrorKind::UnexpectedEof, "the file shrank as it was sent"))
        }
    }
}

fn serve(
    response: &mut ResponseWriter,
    request: &Request,
    name: &Path,
    modified: Option<SystemTime>,
    mut source: Source<'_>,
) -> io::Result<()> {
    if conditions::answer(response, request, modified)? {
        return Ok(());
    }
    let size = source.size;
    let ranges = match conditions::range(request, response.headers()).map(|field| ranges::parse(field.as_bytes(), size))
    {
        Some(Err(why)) => return refuse(response, &why, size),
        Some(Ok(ranges)) => ranges,
        None => Vec::new(),
    };
    if !response.headers().contains_key(header::CONTENT_TYPE) {
        response.headers_mut().insert(header::CONTENT_TYPE, source.content_type(name)?);
    }
    if !ranges.is_empty() {
        response.set_status(StatusCode::PARTIAL_CONTENT);
    }
    let (headers, describe) =
        (response.headers_mut(), |range: &Range<u64>| format!("bytes {}-{}/{size}", range.start, range.end - 1));
    // Each range with the text before it, and then the text after them all.
    let (parts, end) = match &ranges[..] {
        [] => (vec![(String::new(), 0..size)], String::new()),
        [range] => {
            headers.insert(header::CONTENT_RANGE, describe(range).try_into().map_err(io::Error::other)?);
            (vec![(String::new(), range.clone())], String::new())
        }
        _ => {
            let boundary = format!("{:016x}{:016x}", unguessable(), unguessable());
            let outer = format!("multipart/byteranges; boundary={boundary}").try_into().map_err(io::Error::other)?;
            let inner = headers.insert(header::CONTENT_TYPE, outer);
            let inner = String::from_utf8_lossy(inner.as_ref().map_or(&[], HeaderValue::as_bytes));
            let part = |(index, range): (usize, &Range<u64>)| {
                let line_end = if index > 0 { "\r\n" } else { "" };
                let fields = format!("Content-Range: {}\r\nContent-Type: {inner}\r\n", describe(range));
                (format!("{line_end}--{boundary}\r\n{fields}\r\n"), range.clone())
            };
            (ranges.iter().enumerate().map(part).collect(), format!("\r\n--{boundary}--\r\n"))
        }
    };
    let length: u64 = parts.iter().map(|(text, range)| text.len() as u64 + range.end - range.start).sum();
    headers.insert(header::CONTENT_LENGTH, (length + end.len() as u64).into());
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    if request.method() == http::Method::HEAD {
        return Ok(());
    }
    for (text, range) in &parts {
        response.write_all(text.as_bytes())?;
        source.send(range, response)?;
    }
    response.write_all(end.as_bytes())
}

fn refuse(response: &mut ResponseWriter, why: &Unsatisfiable, size: u64) -> io::Result<()> {
    let headers = response.headers_mut();
    super::remove_caching(headers);
    let message = match why {
        Unsatisfiable::Malformed(message) => message,
        Unsatisfiable::PastTheEnd => {
            headers.insert(header::CONTENT_RANGE, format!("bytes */{size}").try_into().map_err(io::Error::other)?);
            "the Range lies past the end of the file"
        }
    };
    response.error(StatusCode::RANGE_NOT_SATISFIABLE, message)
}

/// In a simulation it follows the seed instead.
fn unguessable() -> u64 {
    if background::simulation().is_some() { sim::random(..) } else { RandomState::new().hash_one(0) }
}
