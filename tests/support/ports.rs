//! Loopback ports that refuse connections, or do not answer.

use socket2::{Domain, Socket, Type};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};

/// Keeps a port as it is.
pub struct Kept(Socket, Option<OwnedFd>);

fn bound(addr: &str) -> (Socket, SocketAddr) {
    let addr: SocketAddr = addr.parse().unwrap();
    let socket = Socket::new(Domain::for_address(addr), Type::STREAM, None).unwrap();
    socket.bind(&addr.into()).unwrap();
    let addr = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, addr)
}

/// The port of a connected socket. One that is only bound would not do: see [`silent`].
pub fn refusing(addr: &str) -> (Kept, SocketAddr) {
    let (socket, addr) = bound(addr);
    let peer = TcpListener::bind((addr.ip(), 0)).unwrap();
    socket.connect(&peer.local_addr().unwrap().into()).unwrap();
    (Kept(socket, Some(peer.into())), addr)
}

/// A port at which a connect gets no answer: on macOS one that is only bound, and elsewhere one with a full backlog.
pub fn silent(addr: &str) -> (Kept, SocketAddr) {
    let (socket, addr) = bound(addr);
    if cfg!(target_os = "macos") {
        return (Kept(socket, None), addr);
    }
    socket.listen(0).unwrap();
    let filler = TcpStream::connect(addr).unwrap();
    let mut queued = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one `pollfd`, which outlives the call.
    assert_eq!(unsafe { libc::poll(&mut queued, 1, -1) }, 1);
    (Kept(socket, Some(filler.into())), addr)
}
