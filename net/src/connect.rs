//! Making a TCP socket with Go's defaults, and connecting it without blocking.

use gopark_runtime::fd::{Direction, PollFd};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind};
use std::net::{self, SocketAddr};
use std::time::{Duration, Instant};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How many times to try, when the kernel's choice of a local port was the trouble.
const ATTEMPTS: usize = 3;

/// A non-blocking socket with no delay and with keep-alive. One that a listener accepts inherits both.
#[inline(never)] // It reads errno, and its callers park.
pub(crate) fn tcp_socket(addr: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(addr), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(KEEP_ALIVE))?;
    Ok(socket)
}

pub(crate) fn connect(addr: SocketAddr, deadline: Option<Instant>) -> io::Result<PollFd<net::TcpStream>> {
    let is_unlucky = |result: &io::Result<_>| result.as_ref().is_err_and(|e| e.kind() == ErrorKind::AddrNotAvailable);
    for _ in 1..ATTEMPTS {
        let result = connect_once(addr, deadline);
        if !is_unlucky(&result) {
            return result;
        }
    }
    connect_once(addr, deadline)
}

fn connect_once(addr: SocketAddr, deadline: Option<Instant>) -> io::Result<PollFd<net::TcpStream>> {
    let fd = PollFd::new(net::TcpStream::from(tcp_socket(addr)?));
    fd.control(|stream| match socket2::SockRef::from(stream).connect(&addr.into()) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR)) => Ok(()),
        result => result,
    })?;
    fd.set_deadline(Direction::Write, deadline)?;
    // Readiness can be false, so only having a peer proves the connection.
    let peer = fd.retry(Direction::Write, |stream| {
        stream.peer_addr().or_else(|_| Err(stream.take_error()?.unwrap_or_else(|| ErrorKind::WouldBlock.into())))
    })?;
    fd.set_deadline(Direction::Write, None)?;
    // With nothing listening, the kernel may pick the very port that is being dialled.
    if fd.control(net::TcpStream::local_addr)? == peer {
        return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED));
    }
    Ok(fd)
}
