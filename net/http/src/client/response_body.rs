//! `ResponseBody`.

use super::download::Download;
use super::gunzip::Gunzip;
use super::{Response, invalid};
use crate::fields;
use gopark_net::AnyConn;
use gopark_runtime::context::Cancel;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use std::fmt;
use std::io::{self, BufRead, Read};

/// The content of a response. Reading it parks until more has arrived, and fails when the request's
/// context or a time-out ends. A body that was cut short gives an error, never an early end.
///
/// Read it to its end, and the connection serves another request. Drop it while more is to come, and an HTTP/1
/// connection is closed, or an HTTP/2 stream is reset. That also cuts the upload, and frees its body. A read of the
/// upload's reader that is parked stays so until it returns, and an HTTP/2 stream whose upload is waiting for the
/// server to read is reset only when the server does.
///
/// A body has no limit of size, so use `take`. It fails after 1 MiB of framing with no content, or under HTTP/2 after
/// 16 MiB and 2 MiB for each open stream.
///
/// Under HTTP/2 it is received up to 1 MiB ahead of its reader, or 2 MiB while requests wait for streams, and up to
/// 256 MiB for the whole connection. For gRPC those are 64 KiB and 1 GiB. A connection ends if it holds about half a
/// million unread frames of under 256 bytes, or for gRPC two million.
pub struct ResponseBody {
    pub(super) download: Download,
    gunzip: Option<Box<Gunzip>>,
    /// The connection, if the response has ended HTTP on it.
    pub(super) upgraded: Option<AnyConn>,
    /// The client's time-out, which lasts as long as the body.
    pub(super) timeout: Option<Cancel>,
}

impl ResponseBody {
    pub(super) fn new(download: Download) -> ResponseBody {
        ResponseBody { download, gunzip: None, upgraded: None, timeout: None }
    }

    /// Makes a response that is in gzip look as if it had not been.
    pub(super) fn undo_gzip(response: &mut Response, limit: u64) {
        let codings = Vec::from_iter(fields::members(response.headers(), CONTENT_ENCODING));
        if matches!(codings[..], [only] if only.eq_ignore_ascii_case(b"gzip"))
            && response.body().content_length() != Some(0)
        {
            response.headers_mut().remove(CONTENT_ENCODING);
            response.headers_mut().remove(CONTENT_LENGTH);
            response.body_mut().gunzip = Some(Gunzip::new(limit));
        }
    }

    /// The length of the whole body, if the server declared it and no gzip is being undone. The answer to a HEAD has no body.
    pub fn content_length(&self) -> Option<u64> {
        self.download.length.filter(|_| self.gunzip.is_none())
    }

    /// The header fields that followed the body, once it has been read to its end.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.download.trailers.as_deref()
    }

    /// The connection, after a 101 to a request with `Connection: upgrade`, or a success of a CONNECT.
    /// A CONNECT's target is its `Host` header.
    ///
    /// The client's time-outs and the request's context no longer apply to it. Any other response gives `InvalidInput`.
    ///
    /// ```no_run
    /// use gopark::http::{Client, HeaderValue, Method};
    ///
    /// let mut request = Client::request(Method::GET, "http://localhost:8080/echo", ())?;
    /// request.headers_mut().insert("connection", HeaderValue::from_static("upgrade"));
    /// request.headers_mut().insert("upgrade", HeaderValue::from_static("echo"));
    /// let conn = Client::new().send(request)?.into_body().into_conn()?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn into_conn(self) -> io::Result<AnyConn> {
        self.upgraded.ok_or_else(|| invalid("the server has not switched protocols, or the request did not ask it to"))
    }

    /// How much is left to read, if that is known.
    pub(crate) fn unread_length(&self) -> Option<u64> {
        self.download.unread_length().filter(|_| self.gunzip.is_none())
    }
}

impl BufRead for ResponseBody {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match &mut self.gunzip {
            Some(gunzip) => gunzip.fill_buf(&mut self.download),
            None => self.download.fill_buf(),
        }
    }

    fn consume(&mut self, count: usize) {
        match &mut self.gunzip {
            Some(gunzip) => gunzip.consume(count),
            None => self.download.consume(count),
        }
    }
}

impl Read for ResponseBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        crate::body::read_buffered(self, buffer)
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").field("content_length", &self.content_length()).finish_non_exhaustive()
    }
}
