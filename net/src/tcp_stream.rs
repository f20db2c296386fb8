//! `TcpStream`.

use crate::backend::Backend;
use crate::connect::Connect;
use crate::{address, common, resolve};
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{self, Shutdown, SocketAddr, ToSocketAddrs};
use std::time::Duration;

/// A TCP connection. Reading and writing park.
///
/// One goroutine may read while another writes. More readers, or more writers, take turns. A write
/// sends its whole buffer in one turn, and is short only if an error or a time-out ends it.
///
/// New connections have Go's defaults: no delay, and keep-alive probes after 15 idle seconds.
///
/// ```
/// use gopark::net::{TcpListener, TcpStream};
/// use std::io::{Read, Write};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let mut client = TcpStream::connect(listener.local_addr()?)?;
/// client.write_all(b"ping")?;
/// client.close()?;
///
/// let mut received = String::new();
/// listener.accept()?.0.read_to_string(&mut received)?;
/// assert_eq!(received, "ping");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[doc(alias = "TCPConn")]
pub struct TcpStream(pub(crate) PollFd<Backend<net::TcpStream>>);

socket_basics!(TcpStream, net::TcpStream);
socket_deadlines!(TcpStream);
stream_by_value!(TcpStream);
stream_conn!(TcpStream);

impl TcpStream {
    /// Connects to the first of the addresses that accepts. Parks.
    pub fn connect(addr: impl ToSocketAddrs) -> io::Result<TcpStream> {
        resolve::each_addr(addr, resolve::DIAL, |addr| Connect::default().to(addr)).map(TcpStream)
    }

    /// Connects, or gives `TimedOut` after `timeout`, which must not be zero. Parks.
    pub fn connect_timeout(addr: &SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        if timeout.is_zero() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "cannot set a 0 duration timeout"));
        }
        let deadline = gopark_runtime::time::now().checked_add(timeout);
        let connected = Connect { deadline, ..Connect::default() }.to(*addr);
        connected.map(TcpStream).map_err(|error| address::naming(resolve::DIAL.doing, addr, error))
    }

    /// Like `read`, but leaves the data to be read again. Parks.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |stream| stream.peek(buf))
    }

    /// Makes closing send a reset, so that the peer gets an error and not an end.
    #[doc(hidden)]
    pub fn reset_on_close(&self) -> io::Result<()> {
        self.0.control(|stream| stream.reset_on_close())
    }

    ip_addresses! {
        /// The address of the other end.
        fn peer_addr();
        /// The address of this end.
        fn local_addr();
    }

    delegate! {
        /// Ends reading, writing or both, and keeps the socket open.
        #[doc(alias("CloseRead", "CloseWrite"))]
        fn shutdown(how: Shutdown) -> ();
        /// Sets `TCP_NODELAY`, which is on by default.
        fn set_nodelay(nodelay: bool) -> ();
        /// Whether `TCP_NODELAY` is on.
        fn nodelay() -> bool;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
    }
}

impl Read for &TcpStream {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return self.0.control(|_| Ok(0));
        }
        self.0.read_tcp(buf.len(), |mut stream| stream.read(buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |mut stream| stream.read_vectored(bufs))
    }
}

impl Write for &TcpStream {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        common::send(&self.0, buf)
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        common::send_vectored(&self.0, bufs)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.control(|_| Ok(()))
    }

    fn write_fmt(&mut self, arguments: std::fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}
