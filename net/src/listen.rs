//! `listen`, and the options of a socket that is about to be bound.

use crate::address::{self, Family, Network, invalid};
use crate::setup::Setup;
use crate::{Addr, AnyListener, Resolver, TcpListener, UdpSocket, UnixListener, UnixSocketAddr, sim, sys};
use gopark_runtime::context::Context;
use socket2::{Domain, Type};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

/// The kernel cuts this down to its own limit, `somaxconn`.
const LARGEST_BACKLOG: i32 = i32::MAX;

/// Listens on a `"tcp"`, `"tcp4"`, `"tcp6"` or `"unix"` address. Parks.
///
/// On `"tcp"`, no host, `0.0.0.0` or `[::]` is every address of both IP families. A name gives its first IPv4 address,
/// if it has one. The port may be a service that the system knows, such as `http`. Port 0, or none after the colon, is
/// any that is free.
///
/// A Unix address is a path, or on Linux `@name` for an abstract name. The socket's file is removed when the listener
/// is closed or dropped.
///
/// ```
/// let listener = gopark::net::listen("tcp", "localhost:0")?;
/// let conn = gopark::net::dial("tcp", &listener.local_addr()?.to_string())?;
/// assert_eq!(listener.accept()?.1, conn.local_addr()?);
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
/// Each names the address, and has the kind of its cause, which is its `source`. A malformed address is `InvalidInput`.
pub fn listen(network: &str, address: &str) -> io::Result<AnyListener> {
    ListenConfig::new().listen(network, address)
}

/// Binds a `"udp"`, `"udp4"` or `"udp6"` socket to an address of the form that [`listen`] takes. Parks.
///
/// As in Go, it may send to a broadcast address.
#[doc(alias("ListenPacket", "ListenUDP"))]
pub fn listen_udp(network: &str, address: &str) -> io::Result<UdpSocket> {
    ListenConfig::new().listen_udp(network, address)
}

/// Options for [`listen`] and [`listen_udp`].
///
/// ```
/// let shared = gopark::net::ListenConfig::new().reuse_port(true);
/// let first = shared.listen("tcp", "127.0.0.1:0")?;
/// let second = shared.listen("tcp", &first.local_addr()?.to_string())?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ListenConfig(Setup);

impl ListenConfig {
    /// No hook, and no sharing of the port.
    pub fn new() -> ListenConfig {
        ListenConfig::default()
    }

    /// Sets `SO_REUSEPORT`: TCP or UDP sockets that all have it share one port. Linux spreads its
    /// traffic among them.
    pub fn reuse_port(self, reuse_port: bool) -> Self {
        ListenConfig(Setup { reuse_port, ..self.0 })
    }

    /// Calls `hook`, as if in `blocking`, with each new socket and the address that it is about to be
    /// bound to. The defaults are set by then, so it can change them. Its error is the call's.
    ///
    /// Wrap the descriptor in `socket2::SockRef` to set any option.
    pub fn control(self, hook: impl Fn(BorrowedFd<'_>, &Addr) -> io::Result<()> + Send + Sync + 'static) -> Self {
        ListenConfig(Setup { hook: Some(Arc::new(hook)), ..self.0 })
    }

    /// [`listen`] with these options. Parks.
    pub fn listen(&self, network: &str, address: &str) -> io::Result<AnyListener> {
        on_network(network, address, |network| match network {
            Network::Tcp(family) => {
                bind_ip(Type::STREAM, family, address, |addr, only_v6| self.bind_tcp(addr, only_v6))
                    .map(AnyListener::new)
            }
            Network::Unix => {
                let addr = address::unix_addr(address.as_bytes())?;
                Ok(AnyListener::new(self.bind_unix(&addr)?).removing(addr.as_pathname()))
            }
            _ => Err(invalid("datagrams have no listener: use listen_udp or UnixDatagram::bind")),
        })
    }

    /// [`listen_udp`] with these options. Parks.
    pub fn listen_udp(&self, network: &str, address: &str) -> io::Result<UdpSocket> {
        let config = ListenConfig(Setup { broadcast: true, ..self.0.clone() });
        on_network(network, address, |network| match network {
            Network::Udp(family) => {
                bind_ip(Type::DGRAM, family, address, |addr, only_v6| config.bind_udp(addr, only_v6))
            }
            _ => Err(invalid("listen_udp takes udp, udp4 or udp6")),
        })
    }

    pub(crate) fn bind_tcp(&self, addr: SocketAddr, only_v6: Option<bool>) -> io::Result<TcpListener> {
        let setup = Setup { only_v6, reuse_address: true, ..self.0.clone() };
        if let Some(host) = sim::here() {
            return host.listen(&setup, addr).map(TcpListener);
        }
        let fd = setup.open(Domain::for_address(addr), Type::STREAM, addr.into(), |socket| {
            socket.bind(&addr.into()).and_then(|()| socket.listen(LARGEST_BACKLOG))
        });
        fd.map(TcpListener)
    }

    pub(crate) fn bind_udp(&self, addr: SocketAddr, only_v6: Option<bool>) -> io::Result<UdpSocket> {
        let setup = Setup { only_v6, ..self.0.clone() };
        if let Some(host) = sim::here() {
            return host.bind_udp(&setup, addr).map(UdpSocket);
        }
        setup
            .open(Domain::for_address(addr), Type::DGRAM, addr.into(), |socket| socket.bind(&addr.into()))
            .map(UdpSocket)
    }

    pub(crate) fn bind_unix(&self, addr: &UnixSocketAddr) -> io::Result<UnixListener> {
        let fd = self.0.open(Domain::UNIX, Type::STREAM, addr.clone().into(), |socket| {
            socket.bind(&sys::raw_unix_addr(addr)?).and_then(|()| socket.listen(LARGEST_BACKLOG))
        });
        fd.map(UnixListener)
    }
}

fn on_network<T>(network: &str, address: &str, bind: impl FnOnce(Network) -> io::Result<T>) -> io::Result<T> {
    let explain = |error| address::naming(format_args!("listen {network}"), address, error);
    Network::parse(network).and_then(bind).map_err(explain)
}

/// Chooses one address as Go does. `bind` is also told whether an IPv6 socket refuses IPv4.
fn bind_ip<T>(
    kind: Type,
    family: Family,
    address: &str,
    bind: impl Fn(SocketAddr, Option<bool>) -> io::Result<T>,
) -> io::Result<T> {
    let everywhere = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    let addrs = address::ip_addrs(&Context::background(), &Resolver::system(), (kind, family), address, everywhere)?;
    let addr = *addrs.iter().find(|addr| addr.is_ipv4()).unwrap_or(&addrs[0]);
    if family != Family::Any || !addr.ip().is_unspecified() {
        return bind(addr, Some(family == Family::V6));
    }
    match bind((Ipv6Addr::UNSPECIFIED, addr.port()).into(), Some(false)) {
        // This system has no IPv6.
        Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => bind(addr, None),
        result => result,
    }
}
