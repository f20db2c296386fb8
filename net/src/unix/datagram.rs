//! `UnixDatagram`.

use crate::{UnixSocketAddr, address, sys};
use gopark_runtime::blocking;
use gopark_runtime::fd::{Direction, PollFd};
use std::io;
use std::net::Shutdown;
use std::os::unix::net;
use std::path::Path;

/// A Unix datagram socket. Sending and receiving park. A datagram that is longer than the buffer is cut short.
///
/// ```
/// let (near, far) = gopark::net::UnixDatagram::pair()?;
/// near.send(b"ping")?;
/// assert_eq!(far.recv(&mut [0; 16])?, 4);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct UnixDatagram(pub(crate) PollFd<net::UnixDatagram>);

socket_basics!(UnixDatagram, net::UnixDatagram);
socket_deadlines!(UnixDatagram);
datagram_conn!(UnixDatagram {
    fn write_vectored(&self, bufs: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.send_when_there_is_room(None, |socket| sys::send_vectored(socket, bufs))
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        UnixDatagram::shutdown(self, how)
    }
});

impl UnixDatagram {
    /// A socket that is bound to `path`, which must not exist. Parks.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<UnixDatagram> {
        UnixDatagram::bind_addr(&address::of_path("listen unixgram", path.as_ref())?)
    }

    /// A socket that is bound to `addr`. Parks.
    pub fn bind_addr(addr: &UnixSocketAddr) -> io::Result<UnixDatagram> {
        address::at_unix_addr("listen unixgram", addr, blocking(|| net::UnixDatagram::bind_addr(addr)))
            .map(UnixDatagram::from)
    }

    /// A socket that has no address.
    #[inline(never)] // It reads errno.
    pub fn unbound() -> io::Result<UnixDatagram> {
        net::UnixDatagram::unbound().map(UnixDatagram::from)
    }

    /// Two unnamed sockets that are connected to each other.
    #[inline(never)] // It reads errno.
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        let (one, other) = net::UnixDatagram::pair()?;
        Ok((one.into(), other.into()))
    }

    /// Sets the only path that it sends to and receives from. Parks.
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.connect_addr(&address::of_path("dial unixgram", path.as_ref())?)
    }

    /// Sets the only address that it sends to and receives from. Parks.
    pub fn connect_addr(&self, addr: &UnixSocketAddr) -> io::Result<()> {
        address::at_unix_addr("dial unixgram", addr, self.0.blocking(|socket| socket.connect_addr(addr)))
    }

    /// Sends one datagram to `path`. Parks while the receiver is full, and holds a second descriptor meanwhile.
    pub fn send_to(&self, buf: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.send_to_addr(buf, &UnixSocketAddr::from_pathname(path)?)
    }

    /// Sends one datagram to `addr`. Parks while the receiver is full.
    pub fn send_to_addr(&self, buf: &[u8], addr: &UnixSocketAddr) -> io::Result<usize> {
        self.send_when_there_is_room(Some(addr), |socket| socket.send_to_addr(buf, addr))
    }

    /// Sends one datagram to the connected address. Parks.
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        self.send_when_there_is_room(None, |socket| sys::send(socket, buf))
    }

    /// Parks until there is a datagram, and returns its length and its sender.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, UnixSocketAddr)> {
        self.0.retry(Direction::Read, |socket| socket.recv_from(buf))
    }

    /// Parks until there is a datagram, and returns its length.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |socket| socket.recv(buf))
    }

    delegate! {
        /// The address that it is connected to.
        fn peer_addr() -> UnixSocketAddr;
        /// The address that it is bound to.
        fn local_addr() -> UnixSocketAddr;
        /// Ends receiving, sending or both. Unlike `close`, it does not end a parked `recv`.
        fn shutdown(how: Shutdown) -> ();
    }
}
