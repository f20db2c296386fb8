//! What is behind a TCP or UDP socket: the kernel's, or one of a virtual network.
//!
//! Both have the calls of a std socket in non-blocking mode, so the `PollFd` above them waits, times out and closes in
//! one way.

use crate::{Outgoing, Received, sim, sys};
use socket2::SockRef;
use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;

pub(crate) enum Backend<S> {
    Real(S),
    Virtual(Box<sim::Socket>),
}

const _: () = assert!(size_of::<Option<Backend<TcpStream>>>() <= 2 * size_of::<usize>());

/// Methods of `Backend<$std>`. A real socket has std's, unless the call is given. So has a virtual one.
macro_rules! dispatch {
    ($std:ty { $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(= $real:expr)?;)* }) => {
        impl Backend<$std> {$(
            #[inline]
            pub(crate) fn $name(&self, $($argument: $type),*) -> io::Result<$result> {
                match self {
                    Backend::Real(socket) => dispatch!(@real $($real,)? <$std>::$name)(socket, $($argument),*),
                    Backend::Virtual(socket) => socket.$name($($argument),*),
                }
            }
        )*}
    };
    (@real $call:expr $(, $_default:expr)?) => { $call };
}

dispatch!(TcpListener {
    fn local_addr() -> SocketAddr;
    fn take_error() -> Option<io::Error>;
    fn set_ttl(ttl: u32) -> ();
    fn ttl() -> u32;
});

dispatch!(TcpStream {
    fn local_addr() -> SocketAddr;
    fn peer_addr() -> SocketAddr;
    fn take_error() -> Option<io::Error>;
    fn set_ttl(ttl: u32) -> ();
    fn ttl() -> u32;
    fn set_nodelay(nodelay: bool) -> ();
    fn nodelay() -> bool;
    fn peek(buf: &mut [u8]) -> usize;
    fn shutdown(how: Shutdown) -> ();
    fn reset_on_close() -> () = |socket| SockRef::from(socket).set_linger(Some(Duration::ZERO));
});

dispatch!(UdpSocket {
    fn local_addr() -> SocketAddr;
    fn peer_addr() -> SocketAddr;
    fn take_error() -> Option<io::Error>;
    fn set_ttl(ttl: u32) -> ();
    fn ttl() -> u32;
    fn connect(addr: SocketAddr) -> () = connect_in_own_family;
    fn send_to(buf: &[u8], addr: SocketAddr) -> usize = send_in_own_family;
    fn recv(buf: &mut [u8]) -> usize;
    fn recv_from(buf: &mut [u8]) -> (usize, SocketAddr);
    fn peek(buf: &mut [u8]) -> usize;
    fn peek_from(buf: &mut [u8]) -> (usize, SocketAddr);
    fn send_datagrams(datagrams: &[Outgoing<'_>]) -> usize = sys::send_datagrams;
    fn receive_datagrams(bufs: &mut [IoSliceMut<'_>]) -> Vec<Received> = sys::receive_datagrams;
    fn set_recv_details(is_on: bool) -> () = sys::set_recv_details;
    fn set_broadcast(broadcast: bool) -> ();
    fn broadcast() -> bool;
    fn set_multicast_loop_v4(multicast_loop: bool) -> ();
    fn multicast_loop_v4() -> bool;
    fn set_multicast_loop_v6(multicast_loop: bool) -> ();
    fn multicast_loop_v6() -> bool;
    fn set_multicast_ttl_v4(ttl: u32) -> ();
    fn multicast_ttl_v4() -> u32;
    fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
    fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
    fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
});

fn connect_in_own_family(socket: &UdpSocket, addr: SocketAddr) -> io::Result<()> {
    sys::in_own_family(socket, addr, |addr| socket.connect(addr))
}

#[inline]
fn send_in_own_family(socket: &UdpSocket, buf: &[u8], addr: SocketAddr) -> io::Result<usize> {
    sys::in_own_family(socket, addr, |addr| socket.send_to(buf, addr))
}

impl Read for &Backend<TcpStream> {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        match self {
            Backend::Real(stream) => (&mut &*stream).read(buf),
            Backend::Virtual(socket) => socket.recv(buf),
        }
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.recv_vectored(bufs)
    }
}

/// The calls that IP and Unix sockets make in the same code.
pub(crate) trait Transfer: AsFd + Sized {
    fn as_virtual(&self) -> Option<&sim::Socket> {
        None
    }

    #[inline]
    fn send(&self, buf: &[u8]) -> io::Result<usize> {
        self.as_virtual().map_or_else(|| sys::send(self, buf), |socket| socket.send(&[IoSlice::new(buf)]))
    }

    fn send_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.as_virtual().map_or_else(|| sys::send_vectored(self, bufs), |socket| socket.send(bufs))
    }

    fn recv_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        match self.as_virtual() {
            None => (&*SockRef::from(self)).read_vectored(bufs),
            Some(socket) => socket.recv_vectored(bufs),
        }
    }
}

impl Transfer for UnixStream {}

impl Transfer for UnixDatagram {}

impl<S: AsFd> Transfer for Backend<S> {
    #[inline]
    fn as_virtual(&self) -> Option<&sim::Socket> {
        match self {
            Backend::Real(_) => None,
            Backend::Virtual(socket) => Some(socket),
        }
    }
}

const NO_DESCRIPTOR: &str = "callers ask `PollFd::has_descriptor` first";

impl<S: AsFd> AsFd for Backend<S> {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        let Backend::Real(socket) = self else { unreachable!("{NO_DESCRIPTOR}") };
        socket.as_fd()
    }
}

impl<S: Into<OwnedFd>> From<Backend<S>> for OwnedFd {
    fn from(backend: Backend<S>) -> OwnedFd {
        let Backend::Real(socket) = backend else { unreachable!("{NO_DESCRIPTOR}") };
        socket.into()
    }
}

impl<S: From<OwnedFd>> From<OwnedFd> for Backend<S> {
    fn from(fd: OwnedFd) -> Self {
        Backend::Real(fd.into())
    }
}

impl<S: fmt::Debug> fmt::Debug for Backend<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Backend::Real(socket) => socket.fmt(f),
            Backend::Virtual(socket) => socket.fmt(f),
        }
    }
}
