//! What only Linux has.

use super::count;
use crate::UnixSocketAddr;
use gopark_runtime::fd::without_sigpipe;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use std::io::{self, PipeReader, PipeWriter};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::ptr;

/// A socket in non-blocking mode, closed on exec.
pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    Socket::new(domain, kind.nonblocking(), None)
}

/// Accepts a socket in non-blocking mode, closed on exec. It has the listener's TCP options.
pub(crate) fn accept(listener: &impl AsFd) -> io::Result<(Socket, SockAddr)> {
    SockRef::from(listener).accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

/// Whether `error` is this system's own word for a Unix datagram socket with no room. Linux says `WouldBlock`.
pub(crate) fn is_receiver_full(_error: &io::Error) -> bool {
    false
}

/// Makes `call`, which sends to or connects to `addr`. Linux lets an IPv6 UDP socket name an IPv4 address as it is.
#[inline]
pub(crate) fn in_own_family<T>(
    _socket: &impl AsFd,
    addr: SocketAddr,
    mut call: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    call(addr)
}

pub(crate) fn abstract_name(addr: &UnixSocketAddr) -> Option<&[u8]> {
    addr.as_abstract_name()
}

pub(crate) fn abstract_addr(name: &[u8]) -> io::Result<UnixSocketAddr> {
    UnixSocketAddr::from_abstract_name(name)
}

/// A pipe for `splice`. It has room for `capacity` bytes, or the default if the user's quota is spent.
pub(crate) fn splice_pipe(capacity: usize) -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // SAFETY: the descriptor is open, and this command takes an integer.
    unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, capacity as libc::c_int) };
    Ok((reader, writer))
}

/// Moves up to `len` bytes from a socket into a pipe.
pub(crate) fn splice_in(socket: BorrowedFd<'_>, pipe: &PipeWriter, len: usize) -> io::Result<usize> {
    splice(socket, pipe.as_fd(), len)
}

/// Moves up to `len` bytes from a pipe into a socket.
pub(crate) fn splice_out(pipe: &PipeReader, socket: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    without_sigpipe(socket, || splice(pipe.as_fd(), socket, len))
}

fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    let (from, to, no_offset) = (from.as_raw_fd(), to.as_raw_fd(), ptr::null_mut());
    // SAFETY: both descriptors are open, and no memory is named.
    count(unsafe { libc::splice(from, no_offset, to, no_offset, len, libc::SPLICE_F_NONBLOCK) })
}

/// Sends up to `len` bytes from the file's position, and advances it.
pub(crate) fn sendfile(file: BorrowedFd<'_>, socket: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    let (from, to) = (file.as_raw_fd(), socket.as_raw_fd());
    // SAFETY: both descriptors are open, and no memory is named.
    without_sigpipe(socket, || count(unsafe { libc::sendfile(to, from, ptr::null_mut(), len) }))
}

pub(crate) fn is_terminal_master(fd: BorrowedFd<'_>) -> bool {
    // SAFETY: the call writes one number, and only a master has it.
    unsafe { libc::ioctl(fd.as_raw_fd(), libc::TIOCGPTN, &mut 0u32) == 0 }
}
