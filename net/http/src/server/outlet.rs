//! Where a `ResponseWriter` sends what it has gathered.

use super::response::Wrapped;
use super::{http1, http2};
use crate::patience::Patience;
use crate::{HeaderMap, StatusCode};
use std::io::{self, ErrorKind};
use std::mem;

pub(super) enum Outlet {
    /// Nothing is sent.
    Recording,
    Http1(http1::Outlet),
    Http2(http2::Outlet),
    Wrapped(Box<Wrapped>),
}

/// What is sent in one step. The outlet leaves empty what it has sent.
pub(super) struct Parcel<'a> {
    pub(super) head: Option<Head<'a>>,
    pub(super) chunk: &'a mut Vec<u8>,
    pub(super) trailers: &'a mut HeaderMap,
    pub(super) step: Step,
}

/// Why a parcel is sent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    /// The buffer is full.
    Full,
    Flush,
    Last,
}

pub(super) struct Head<'a> {
    pub(super) status: StatusCode,
    pub(super) headers: &'a mut HeaderMap,
    pub(super) has_body: bool,
    /// The body's length, if that is known and the handler did not give it.
    pub(super) implied_length: Option<u64>,
}

impl Outlet {
    /// Parks while the client is behind.
    pub(super) fn send(&mut self, parcel: Parcel<'_>, patience: Patience) -> io::Result<()> {
        match self {
            Outlet::Recording => Ok(()),
            Outlet::Http1(outlet) => outlet.send(parcel, patience),
            Outlet::Http2(outlet) => outlet.send(parcel, patience),
            Outlet::Wrapped(wrapped) => wrapped.send(parcel, patience),
        }
    }

    /// Sends a 1xx. Parks.
    pub(super) fn send_interim(
        &mut self,
        status: StatusCode,
        headers: HeaderMap,
        patience: Patience,
    ) -> io::Result<()> {
        match self {
            Outlet::Recording => Ok(()),
            Outlet::Http1(outlet) => outlet.send_interim(status, &headers, patience),
            Outlet::Http2(outlet) => outlet.send_interim(status, headers),
            Outlet::Wrapped(wrapped) => wrapped.out.outlet.send_interim(status, headers, patience),
        }
    }

    /// The one that is behind all wrappers.
    pub(super) fn last(&self) -> &Outlet {
        if let Outlet::Wrapped(wrapped) = self { wrapped.out.outlet.last() } else { self }
    }

    pub(super) fn is_wrapped(&self) -> bool {
        matches!(self, Outlet::Wrapped(_))
    }

    pub(super) fn take_wrapped(&mut self) -> Option<Box<Wrapped>> {
        match self.is_wrapped().then(|| mem::replace(self, Outlet::Recording))? {
            Outlet::Wrapped(wrapped) => Some(wrapped),
            _ => None,
        }
    }

    pub(super) fn takes_trailers(&self) -> bool {
        !matches!(self.last(), Outlet::Http1(outlet) if outlet.is_for_http10())
    }

    /// Whether nobody is left to answer.
    pub(super) fn is_abandoned(&self) -> bool {
        match self {
            Outlet::Recording => false,
            Outlet::Http1(outlet) => outlet.is_abandoned(),
            Outlet::Http2(outlet) => outlet.is_abandoned(),
            Outlet::Wrapped(wrapped) => wrapped.out.outlet.is_abandoned(),
        }
    }

    /// Ends a response that is not whole, in such a way that the client can tell. Parks.
    pub(super) fn cut(&mut self) {
        match self {
            Outlet::Recording => {}
            Outlet::Http1(outlet) => outlet.cut(),
            Outlet::Http2(outlet) => outlet.cut(),
            Outlet::Wrapped(wrapped) => wrapped.out.outlet.cut(),
        }
    }
}

pub(super) fn client_left() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the client has gone")
}

pub(super) fn too_slow() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the response was not sent in time")
}
