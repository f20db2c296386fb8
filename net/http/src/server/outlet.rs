//! Where a `ResponseWriter` sends what it has gathered.

use super::{http1, http2};
use crate::patience::Patience;
use crate::{HeaderMap, StatusCode};
use std::io::{self, ErrorKind};

pub(super) enum Outlet {
    /// Nothing is sent.
    Recording,
    Http1(http1::Outlet),
    Http2(http2::Outlet),
}

/// What is sent in one step. The outlet leaves the headers and the chunk empty.
pub(super) struct Parcel<'a> {
    pub(super) head: Option<Head<'a>>,
    pub(super) chunk: &'a mut Vec<u8>,
    pub(super) is_last: bool,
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
        }
    }

    /// Whether nobody is left to answer.
    pub(super) fn is_abandoned(&self) -> bool {
        match self {
            Outlet::Recording => false,
            Outlet::Http1(outlet) => outlet.is_abandoned(),
            Outlet::Http2(outlet) => outlet.is_abandoned(),
        }
    }

    /// Ends a response that is not whole, in such a way that the client can tell. Parks.
    pub(super) fn cut(&mut self) {
        match self {
            Outlet::Recording => {}
            Outlet::Http1(outlet) => outlet.cut(),
            Outlet::Http2(outlet) => outlet.cut(),
        }
    }
}

pub(super) fn client_left() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the client has gone")
}

pub(super) fn too_slow() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the response was not sent in time")
}
