//! `UnixStream`.

use super::room::at_intervals;
use crate::setup::Setup;
use crate::{UnixSocketAddr, address, common, sys};
use gopark_runtime::context::Context;
use gopark_runtime::fd::{Direction, PollFd};
use socket2::{Domain, SockRef, Type};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::unix::net;
use std::path::Path;

/// A connection between Unix sockets. Reading and writing park, and take turns as on a
/// [`TcpStream`](crate::TcpStream).
///
/// ```
/// use std::io::{self, Write};
///
/// let (mut near, far) = gopark::net::UnixStream::pair()?;
/// near.write_all(b"ping")?;
/// near.close()?;
/// assert_eq!(io::read_to_string(far)?, "ping");
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
#[doc(alias = "UnixConn")]
pub struct UnixStream(pub(crate) PollFd<net::UnixStream>);

socket_basics!(UnixStream, net::UnixStream);
socket_deadlines!(UnixStream);
stream_by_value!(UnixStream);
stream_conn!(UnixStream);

impl UnixStream {
    /// Connects to the listener at `path`. Parks, on Linux also while its backlog is full.
    ///
    /// Linux reports no event for room in a backlog, so it tries again at intervals of up to 10 ms.
    pub fn connect(path: impl AsRef<Path>) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&address::of_path("dial unix", path.as_ref())?)
    }

    /// Connects to the listener at `addr`. Parks, on Linux also while its backlog is full.
    pub fn connect_addr(addr: &UnixSocketAddr) -> io::Result<UnixStream> {
        let connected = UnixStream::connect_with(&Context::background(), &Setup::default(), None, addr);
        address::at_unix_addr("dial unix", addr, connected)
    }

    pub(crate) fn connect_with(
        context: &Context,
        setup: &Setup,
        local: Option<&UnixSocketAddr>,
        peer: &UnixSocketAddr,
    ) -> io::Result<UnixStream> {
        let fd = setup.open(Domain::UNIX, Type::STREAM, peer.clone().into(), |socket| {
            local.map_or(Ok(()), |local| socket.bind(&sys::raw_unix_addr(local)?))
        })?;
        let peer = sys::raw_unix_addr(peer)?;
        at_intervals(context, || match fd.blocking(|stream| SockRef::from(stream).connect(&peer)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            result => result.map(Some),
        })?;
        Ok(UnixStream(fd))
    }

    /// Two unnamed sockets that are connected to each other.
    #[inline(never)] // It reads errno.
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (one, other) = net::UnixStream::pair()?;
        Ok((one.into(), other.into()))
    }

    delegate! {
        /// The address of the other end.
        fn peer_addr() -> UnixSocketAddr;
        /// The address of this end.
        fn local_addr() -> UnixSocketAddr;
        /// Ends reading, writing or both, and keeps the socket open.
        #[doc(alias("CloseRead", "CloseWrite"))]
        fn shutdown(how: Shutdown) -> ();
    }
}

impl Read for &UnixStream {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return self.0.control(|_| Ok(0));
        }
        self.0.retry(Direction::Read, |mut stream| stream.read(buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.0.retry(Direction::Read, |mut stream| stream.read_vectored(bufs))
    }
}

impl Write for &UnixStream {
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
