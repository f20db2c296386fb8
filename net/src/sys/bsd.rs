//! macOS and FreeBSD: the plain calls that stand in for Linux's own.

use crate::{UCred, UnixSocketAddr};
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

/// A socket in non-blocking mode, closed on exec.
pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(domain, kind, None)?;
    socket.set_nonblocking(true).map(|()| socket)
}

/// Accepts a socket in non-blocking mode, closed on exec. It has the listener's TCP options.
pub(crate) fn accept(listener: &impl AsFd) -> io::Result<(Socket, SockAddr)> {
    let listener = SockRef::from(listener);
    // On macOS, `accept` would go on to set an option, which fails if the peer has already reset the connection.
    let (socket, peer) = if cfg!(target_os = "freebsd") { listener.accept() } else { listener.accept_raw() }?;
    // macOS may hand over a connection that died in the backlog, with no address.
    if peer.len() == 0 {
        return Err(io::Error::from_raw_os_error(libc::ECONNABORTED));
    }
    socket.set_cloexec(true)?;
    socket.set_nonblocking(true)?;
    // The idle time is the one option that macOS does not pass on. A dead connection refuses it, and needs none.
    if let (Ok(true), Ok(idle)) = (listener.keepalive(), listener.tcp_keepalive_time()) {
        let _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle));
    }
    Ok((socket, peer))
}

/// Whether `error` is this system's own word for a Unix datagram socket with no room. No edge follows it.
pub(crate) fn is_receiver_full(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOBUFS)
}

/// Makes `call`, which sends to or connects to `addr`. An IPv6 socket takes an IPv4 address only in its mapped form.
/// Its family is asked only after a refusal, so that an IPv4 socket pays nothing.
pub(crate) fn in_own_family<T>(
    socket: &impl AsFd,
    addr: SocketAddr,
    mut call: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    match (call(addr), addr) {
        (Err(error), SocketAddr::V4(addr))
            if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EAFNOSUPPORT))
                && SockRef::from(socket).local_addr().is_ok_and(|own| own.is_ipv6()) =>
        {
            call((addr.ip().to_ipv6_mapped(), addr.port()).into())
        }
        (result, _) => result,
    }
}

pub(crate) fn abstract_name(_addr: &UnixSocketAddr) -> Option<&[u8]> {
    None
}

pub(crate) fn abstract_addr(_name: &[u8]) -> io::Result<UnixSocketAddr> {
    Err(io::Error::new(ErrorKind::Unsupported, "only Linux has abstract names: write ./@name for a file"))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn peer_credentials(socket: BorrowedFd<'_>) -> io::Result<UCred> {
    let (fd, mut uid, mut gid) = (std::os::fd::AsRawFd::as_raw_fd(&socket), 0, 0);
    // SAFETY: both numbers outlive the call.
    super::count(unsafe { libc::getpeereid(fd, &mut uid, &mut gid) } as _)?;
    Ok(UCred { uid, gid, pid: None })
}

pub(crate) fn set_passcred(_socket: BorrowedFd<'_>, is_on: bool) -> io::Result<()> {
    let why = "only on Linux do datagrams have credentials";
    if is_on { Err(io::Error::new(ErrorKind::Unsupported, why)) } else { Ok(()) }
}

pub(super) fn credentials_in(_control: &[u8]) -> Option<UCred> {
    None
}

// There is no `splice`, and `sendfile` does not follow a file's position. Refused, `copy` uses its buffer.

pub(crate) fn splice_pipe(_capacity: usize) -> io::Result<(PipeReader, PipeWriter)> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn splice_in(_socket: BorrowedFd<'_>, _pipe: &PipeWriter, _len: usize) -> io::Result<usize> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn splice_out(_pipe: &PipeReader, _socket: BorrowedFd<'_>, _len: usize) -> io::Result<usize> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn sendfile(_file: BorrowedFd<'_>, _socket: BorrowedFd<'_>, _len: usize) -> io::Result<usize> {
    Err(ErrorKind::Unsupported.into())
}

/// These systems have no call that says so and changes nothing.
pub(crate) fn is_terminal_master(_fd: BorrowedFd<'_>) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    fn is_nonblocking_and_closed_on_exec(socket: &Socket) -> bool {
        // SAFETY: this command takes nothing.
        socket.nonblocking().unwrap() && unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_GETFD) } == libc::FD_CLOEXEC
    }

    /// Linux's TCP refuses an IPv4 address on an IPv6 socket as these systems' UDP does.
    #[test]
    fn an_ipv6_socket_reaches_an_ipv4_address() {
        let Ok(socket) = Socket::new(Domain::IPV6, Type::STREAM, None) else { return };
        socket.set_only_v6(false).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        in_own_family(&socket, listener.local_addr().unwrap(), |addr| socket.connect(&addr.into())).unwrap();
    }

    #[test]
    fn new_and_accepted_sockets_have_their_flags_and_options() {
        assert!(is_nonblocking_and_closed_on_exec(&socket(Domain::IPV4, Type::STREAM).unwrap()));

        let (listener, idle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Duration::from_secs(21));
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        // Set after the handshake, so that the kernel cannot have passed it on.
        SockRef::from(&listener).set_tcp_keepalive(&TcpKeepalive::new().with_time(idle)).unwrap();
        let (accepted, peer) = accept(&listener).unwrap();
        assert!(is_nonblocking_and_closed_on_exec(&accepted));
        assert_eq!(peer.as_socket(), client.local_addr().ok());
        assert_eq!(accepted.tcp_keepalive_time().unwrap(), idle);
    }
}
