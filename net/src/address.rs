//! Go's networks and addresses: `"tcp"` and `":8080"`.

use crate::{Addr, Resolver, UnixSocketAddr, sys};
use dns_lookup::AddrInfoHints;
use gopark_runtime::context::Context;
use gopark_runtime::{blocking, fd};
use socket2::Type;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Network {
    Tcp(Family),
    Udp(Family),
    Unix,
    Unixgram,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Any,
    V4,
    V6,
}

impl Network {
    pub(crate) fn parse(name: &str) -> io::Result<Network> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "tcp" => Network::Tcp(Family::Any),
            "tcp4" => Network::Tcp(Family::V4),
            "tcp6" => Network::Tcp(Family::V6),
            "udp" => Network::Udp(Family::Any),
            "udp4" => Network::Udp(Family::V4),
            "udp6" => Network::Udp(Family::V6),
            "unix" => Network::Unix,
            "unixgram" => Network::Unixgram,
            _ => return Err(invalid("unknown network: use tcp, tcp4, tcp6, udp, udp4, udp6, unix or unixgram")),
        })
    }
}

impl Family {
    fn includes(self, addr: &SocketAddr) -> bool {
        self == Family::Any || (self == Family::V4) == addr.is_ipv4()
    }
}

/// What `host:port` stands for: one address at least, all in `family`. An empty host stands for `no_host`.
pub(crate) fn ip_addrs(
    context: &Context,
    resolver: &Resolver,
    (kind, family): (Type, Family),
    address: &str,
    no_host: [IpAddr; 2],
) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = split(address.trim())?;
    let port = parse_port(port, kind)?;
    let mut addrs = match host {
        "" => no_host.map(|ip| SocketAddr::new(ip, 0)).into(),
        _ => resolver.resolve(context, host)?,
    };
    addrs.retain(|addr| family.includes(addr));
    addrs.iter_mut().for_each(|addr| addr.set_port(port));
    if addrs.is_empty() { Err(invalid("the host has no address in this network's family")) } else { Ok(addrs) }
}

fn split(address: &str) -> io::Result<(&str, &str)> {
    let no_port = || invalid("missing port: write host:port or :port");
    if let Some(rest) = address.strip_prefix('[') {
        let (host, rest) = rest.split_once(']').ok_or_else(|| invalid("missing ']'"))?;
        return Ok((host, rest.strip_prefix(':').ok_or_else(no_port)?));
    }
    match address.rsplit_once(':').ok_or_else(no_port)? {
        _ if address.contains("://") => Err(invalid("this is a URL: write host:port")),
        (host, _) if host.contains(':') => Err(invalid("too many colons: write an IPv6 address as [::1]:80")),
        parts => Ok(parts),
    }
}

/// A number, a service such as `http`, or nothing for 0.
fn parse_port(port: &str, kind: Type) -> io::Result<u16> {
    if port.is_empty() {
        return Ok(0);
    }
    if !port.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return port.parse().map_err(|_| invalid("the port is not a number from 0 to 65535"));
    }
    let hints = AddrInfoHints { socktype: kind.into(), ..AddrInfoHints::default() };
    let service = port.to_ascii_lowercase();
    let found = blocking(|| dns_lookup::getaddrinfo(None, Some(&service), Some(hints)).ok()?.next()?.ok());
    found.map(|info| info.sockaddr.port()).ok_or_else(|| invalid("the port is not a number or a known service"))
}

/// A path, or `@name` for an abstract name.
pub(crate) fn unix_addr(address: &[u8]) -> io::Result<UnixSocketAddr> {
    use std::os::unix::ffi::OsStrExt;
    match address {
        [] => Err(invalid("missing path")),
        [b'@', name @ ..] => sys::abstract_addr(name),
        path => UnixSocketAddr::from_pathname(std::ffi::OsStr::from_bytes(path)),
    }
}

/// Puts what was being done, such as `dial tcp`, and the address before `error`, whose kind stays.
pub(crate) fn naming(doing: impl Display, address: impl Display, error: io::Error) -> io::Error {
    if fd::is_closed(&error) { error } else { fd::explain(format!("{doing} {:?}", address.to_string()), error) }
}

/// The address of `path`, or an error that names it.
pub(crate) fn of_path(doing: &str, path: &Path) -> io::Result<UnixSocketAddr> {
    UnixSocketAddr::from_pathname(path).map_err(|error| naming(doing, path.display(), error))
}

/// Names `addr` in the error of `result`.
pub(crate) fn at_unix_addr<T>(doing: &str, addr: &UnixSocketAddr, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| naming(doing, Addr::from(addr.clone()), error))
}

pub(crate) fn invalid(what: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, what)
}
