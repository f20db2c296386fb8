//! `Addr`: the address of any kind of connection.

use crate::{UnixSocketAddr, sys};
use std::ffi::OsStr;
use std::fmt;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The address of one end of a [`Conn`](crate::Conn), or of a [`Listener`](crate::Listener).
///
/// That of a socket prints in the form that `dial` takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addr {
    /// Of a TCP or UDP socket.
    Ip(SocketAddr),
    /// Of a Unix socket: a path, `@name` for an abstract name, or empty if it is unnamed.
    Unix(PathBuf),
    /// Of anything else, such as an in-memory pipe.
    Other(String),
}

impl Addr {
    /// The IP address and port, if it has them.
    pub fn as_socket(&self) -> Option<SocketAddr> {
        match self {
            Addr::Ip(addr) => Some(*addr),
            _ => None,
        }
    }
}

impl From<SocketAddr> for Addr {
    fn from(addr: SocketAddr) -> Addr {
        Addr::Ip(addr)
    }
}

impl From<UnixSocketAddr> for Addr {
    fn from(addr: UnixSocketAddr) -> Addr {
        Addr::Unix(match (addr.as_pathname(), sys::abstract_name(&addr)) {
            (Some(path), _) => path.into(),
            (None, Some(name)) => OsStr::from_bytes(&[b"@", name].concat()).into(),
            (None, None) => PathBuf::new(),
        })
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Addr::Ip(addr) => addr.fmt(f),
            Addr::Unix(path) => path.display().fmt(f),
            Addr::Other(name) => name.fmt(f),
        }
    }
}

/// An IPv6 socket that takes both families knows IPv4 addresses as `::ffff:a.b.c.d`. Users get `a.b.c.d`, as in Go.
#[inline]
pub(crate) fn unmapped(addr: SocketAddr) -> SocketAddr {
    match addr.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, addr.port()),
        _ => addr,
    }
}
