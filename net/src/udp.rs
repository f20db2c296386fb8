//! `UdpSocket`.

use crate::backend::{Backend, Transfer};
use crate::{ListenConfig, addr, resolve};
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, ErrorKind};
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

/// A UDP socket. Sending and receiving park. A datagram that is longer than the buffer is cut short.
///
/// ```
/// use gopark::net::UdpSocket;
///
/// let socket = UdpSocket::bind("127.0.0.1:0")?;
/// socket.send_to(b"ping", socket.local_addr()?)?;
/// assert_eq!(socket.recv_from(&mut [0; 16])?, (4, socket.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[doc(alias("UDPConn", "PacketConn"))]
pub struct UdpSocket(pub(crate) PollFd<Backend<net::UdpSocket>>);

socket_basics!(UdpSocket, net::UdpSocket);
socket_deadlines!(UdpSocket);
datagram_conn!(UdpSocket {
    fn write_vectored(&self, bufs: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.0.retry(Direction::Write, |socket| socket.send_vectored(bufs))
    }
});

impl UdpSocket {
    /// Binds to the first of the addresses that can be bound. Parks.
    pub fn bind(addr: impl ToSocketAddrs) -> io::Result<UdpSocket> {
        resolve::each_addr(addr, resolve::LISTEN_UDP, |addr| ListenConfig::new().bind_udp(addr, None))
    }

    /// Sets the only address that it sends to and receives from. Parks, to look up a name.
    pub fn connect(&self, addr: impl ToSocketAddrs) -> io::Result<()> {
        let connect = |addr| self.0.control(|socket| socket.connect(addr));
        resolve::each_addr(addr, resolve::DIAL_UDP, connect)
    }

    /// Sends one datagram to the first of the addresses. Parks.
    pub fn send_to(&self, buf: &[u8], addr: impl ToSocketAddrs) -> io::Result<usize> {
        let nowhere = || io::Error::new(ErrorKind::InvalidInput, "no addresses to send data to");
        let addr = resolve::socket_addrs(&addr, resolve::DIAL_UDP)?.into_iter().next().ok_or_else(nowhere)?;
        self.0.retry(Direction::Write, |socket| socket.send_to(buf, addr))
    }

    /// Sends one datagram to the connected address. Parks.
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        self.0.retry(Direction::Write, |socket| socket.send(buf))
    }

    /// Parks until there is a datagram, and returns its length and its sender.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.retry(Direction::Read, |socket| socket.recv_from(buf)).map(with_unmapped_sender)
    }

    /// Parks until there is a datagram, and returns its length.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |socket| socket.recv(buf))
    }

    /// Like [`UdpSocket::recv_from`], but leaves the datagram to be received again. Parks.
    pub fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.retry(Direction::Read, |socket| socket.peek_from(buf)).map(with_unmapped_sender)
    }

    /// Like [`UdpSocket::recv`], but leaves the datagram to be received again. Parks.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |socket| socket.peek(buf))
    }

    ip_addresses! {
        /// The address that it is connected to.
        fn peer_addr();
        /// The address that it is bound to.
        fn local_addr();
    }

    delegate! {
        /// Allows sending to a broadcast address.
        fn set_broadcast(broadcast: bool) -> ();
        /// Whether it may send to a broadcast address.
        fn broadcast() -> bool;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
        /// Sets whether its IPv4 multicasts come back to this host.
        fn set_multicast_loop_v4(multicast_loop: bool) -> ();
        /// Whether its IPv4 multicasts come back to this host.
        fn multicast_loop_v4() -> bool;
        /// Sets whether its IPv6 multicasts come back to this host.
        fn set_multicast_loop_v6(multicast_loop: bool) -> ();
        /// Whether its IPv6 multicasts come back to this host.
        fn multicast_loop_v6() -> bool;
        /// Sets the time to live of its IPv4 multicasts.
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        /// The time to live of its IPv4 multicasts.
        fn multicast_ttl_v4() -> u32;
        /// Joins an IPv4 group on the interface that has this address, or on any if it is unspecified.
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Joins an IPv6 group on the interface that has this number, or on any if it is 0.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Leaves an IPv4 group.
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Leaves an IPv6 group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }
}

#[inline]
pub(crate) fn with_unmapped_sender((len, sender): (usize, SocketAddr)) -> (usize, SocketAddr) {
    (len, addr::unmapped(sender))
}
