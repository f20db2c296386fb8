//! Middleware's place between a handler and its client.
//!
//! Wrapping a writer moves its outlet into a second writer, which the wrapper writes to. Handlers keep the first.

use super::{ResponseWriter, misuse};
use crate::patience::Patience;
use crate::server::outlet::{Outlet, Parcel, Step};
use crate::{HeaderMap, StatusCode, header};
use std::io::{self, Write};
use std::mem;

/// Sees a response as it streams, and may change it. [`ResponseWriter::wrap`] puts one in place.
///
/// Each method is given the writer that leads on to the client, and by default passes everything on.
///
/// ```
/// use gopark::http::{Handler, Request, ResponseWriter, Wrapper, handler_fn};
/// use std::io::{self, Write};
///
/// struct Shouting;
///
/// impl Wrapper for Shouting {
///     fn write(&mut self, out: &mut ResponseWriter, bytes: &[u8]) -> io::Result<()> {
///         out.write_all(&bytes.to_ascii_uppercase())
///     }
/// }
///
/// fn shout(next: impl Handler) -> impl Handler {
///     handler_fn(move |response, request| {
///         response.wrap(Shouting)?;
///         next.serve(response, request)
///     })
/// }
///
/// let hello = shout(handler_fn(|response, _| response.write_all(b"hello")));
/// assert_eq!(ResponseWriter::record(&hello, &mut Request::default())?.body(), b"HELLO");
/// # io::Result::Ok(())
/// ```
pub trait Wrapper: Send + Sync + 'static {
    /// The response begins, and `out` has its status and headers, which may still be changed.
    ///
    /// It has a `Content-Length` if the body's is known. Remove that if the length will change.
    fn begin(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        let _ = out;
        Ok(())
    }

    /// The next bytes of the body.
    fn write(&mut self, out: &mut ResponseWriter, bytes: &[u8]) -> io::Result<()> {
        out.write_all(bytes)
    }

    /// The handler has flushed, so hold nothing back.
    fn flush(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        out.flush()
    }

    /// The body is whole, and `out` has the trailers. It is not called for a response that is cut or hijacked.
    fn finish(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        let _ = out;
        Ok(())
    }
}

pub(in crate::server) struct Wrapped {
    wrapper: Box<dyn Wrapper>,
    pub(in crate::server) out: ResponseWriter,
}

impl Wrapped {
    pub(super) fn begin(&mut self, status: StatusCode, headers: &mut HeaderMap) -> io::Result<()> {
        (self.out.status, self.out.headers) = (status, mem::take(headers));
        self.wrapper.begin(&mut self.out)
    }

    /// Parks.
    pub(in crate::server) fn send(&mut self, parcel: Parcel<'_>, patience: Patience) -> io::Result<()> {
        let Parcel { head, chunk, trailers, step } = parcel;
        self.out.patience = patience;
        if let Some(head) = head {
            head.headers.extend(head.implied_length.map(|length| (header::CONTENT_LENGTH, length.into())));
            self.begin(head.status, head.headers)?;
        }
        let Wrapped { wrapper, out } = self;
        if !chunk.is_empty() {
            wrapper.write(out, chunk)?;
            chunk.clear();
        }
        match step {
            Step::Full => Ok(()),
            Step::Flush => wrapper.flush(out),
            Step::Last => {
                out.trailers.extend(trailers.drain());
                wrapper.finish(out)?;
                if matches!(out.outlet, Outlet::Recording) { Ok(()) } else { out.finish() }
            }
        }
    }
}

impl ResponseWriter {
    /// Passes the whole response through `wrapper`, also one that the server makes for a handler that fails.
    ///
    /// The last wrapper to be added is the first to see it. Interim responses go round them, and so does a hijacked
    /// connection, though they see a 101 begin. It gives `InvalidInput` if the response has begun.
    pub fn wrap(&mut self, wrapper: impl Wrapper) -> io::Result<()> {
        if self.has_begun() {
            return Err(misuse("cannot wrap a response once it has begun"));
        }
        let mut out = ResponseWriter::new(mem::replace(&mut self.outlet, Outlet::Recording));
        (out.is_for_head, out.patience) = (self.is_for_head, self.patience);
        self.outlet = Outlet::Wrapped(Box::new(Wrapped { wrapper: Box::new(wrapper), out }));
        Ok(())
    }

    /// Drops the nearest wrapper, if there is one, and becomes the writer that was behind it.
    pub(in crate::server) fn unwrap(&mut self) -> bool {
        let Some(wrapped) = self.outlet.take_wrapped() else { return false };
        let Wrapped { wrapper, mut out } = *wrapped;
        out.blame = mem::take(&mut self.blame);
        out.at_end.splice(..0, self.at_end.drain(..));
        *self = out;
        // Last, since it may panic.
        drop(wrapper);
        true
    }
}
