//! gzip for responses.

use crate::{Handler, HeaderMap, HeaderValue, Method, ResponseWriter, StatusCode, Wrapper, fields, handler_fn, header};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::io::{self, Write};

/// A body that is known to be shorter gains next to nothing.
const SHORTEST: u64 = 256;
/// How the names of types start that are compressed already, or that do their own.
const DENSE: [&str; 16] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "image/avif",
    "video/",
    "audio/",
    "font/woff",
    "application/grpc",
    "application/gzip",
    "application/x-gzip",
    "application/zip",
    "application/zstd",
    "application/x-xz",
    "application/x-7z",
    "application/x-rar",
];

/// Calls `next`, and compresses its response with gzip if the client accepts that. A flush still reaches the client.
///
/// It leaves alone a body that is known to have under 256 bytes, a range, a type that is compressed already, and a
/// response that has a `Content-Encoding` or says `Cache-Control: no-transform`. Set that header on a page that holds
/// both a secret and text from the request, since its compressed length would give the secret away. Compressing makes
/// an `ETag` weak.
///
/// ```no_run
/// use gopark::http::{Server, compress, file_server};
///
/// Server::new(compress(file_server("public"))).serve(gopark::net::TcpListener::bind("127.0.0.1:8080")?)
/// # ?; std::io::Result::Ok(())
/// ```
pub fn compress(next: impl Handler) -> impl Handler {
    handler_fn(move |response, request| {
        if !response.has_begun() {
            let is_for_head = request.method() == Method::HEAD;
            response.wrap(Gzip { is_accepted: accepts_gzip(request.headers()), is_for_head, mode: Mode::Passing })?;
        }
        next.serve(response, request)
    })
}

/// RFC 9110, section 12.5.3.
fn accepts_gzip(headers: &HeaderMap) -> bool {
    let weight_of = |wanted: &str| {
        fields::members(headers, header::ACCEPT_ENCODING).flat_map(str::from_utf8).find_map(|member| {
            let (coding, weight) = member.split_once(';').unwrap_or((member, "q=1"));
            let weight = weight.split_once('=').and_then(|(_, number)| number.trim().parse().ok());
            coding.trim().eq_ignore_ascii_case(wanted).then(|| weight.unwrap_or(0.0f32))
        })
    };
    ["gzip", "x-gzip", "*"].into_iter().find_map(weight_of).is_some_and(|weight| weight > 0.0)
}

struct Gzip {
    is_accepted: bool,
    is_for_head: bool,
    mode: Mode,
}

enum Mode {
    Passing,
    Compressing(Box<GzEncoder<Vec<u8>>>),
    /// The answer to a HEAD has the headers of a compressed body, whose length is not known.
    Discarding,
}

impl Gzip {
    /// Makes `step` with the encoder, if there is one, and passes on what comes out. Parks.
    fn encode(
        &mut self,
        out: &mut ResponseWriter,
        step: impl FnOnce(&mut GzEncoder<Vec<u8>>) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Mode::Compressing(encoder) = &mut self.mode {
            step(encoder)?;
            out.write_all(encoder.get_ref())?;
            encoder.get_mut().clear();
        }
        Ok(())
    }
}

impl Wrapper for Gzip {
    fn begin(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        let (status, headers) = (out.status(), out.headers_mut());
        if !fields::lists(headers, header::VARY, "accept-encoding") && !status.is_informational() {
            headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
        }
        let length = headers.get(header::CONTENT_LENGTH).and_then(crate::server::number);
        let media_type = fields::media_type(headers);
        if !self.is_accepted
            || status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED)
            || length.is_some_and(|length| length < SHORTEST)
            || headers.contains_key(header::CONTENT_ENCODING)
            || fields::lists(headers, header::CACHE_CONTROL, "no-transform")
            || DENSE.iter().any(|start| media_type.starts_with(start))
        {
            return Ok(());
        }
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        headers.remove(header::CONTENT_LENGTH);
        headers.remove(header::ACCEPT_RANGES);
        // A strong tag promises the same bytes.
        if let Some(tag) = headers.get_mut(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/")) {
            *tag = HeaderValue::try_from([b"W/", tag.as_bytes()].concat()).map_err(io::Error::other)?;
        }
        self.mode = match self.is_for_head {
            true => Mode::Discarding,
            false => Mode::Compressing(Box::new(GzEncoder::new(Vec::new(), Compression::default()))),
        };
        Ok(())
    }

    fn write(&mut self, out: &mut ResponseWriter, bytes: &[u8]) -> io::Result<()> {
        match self.mode {
            Mode::Passing => out.write_all(bytes),
            Mode::Compressing(_) => self.encode(out, |encoder| encoder.write_all(bytes)),
            // This is what tells a handler that writes for ever when its client has gone.
            Mode::Discarding => out.flush(),
        }
    }

    fn flush(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        self.encode(out, Write::flush).and_then(|()| out.flush())
    }

    fn finish(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        self.encode(out, GzEncoder::try_finish)
    }
}
