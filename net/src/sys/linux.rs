//! What only Linux has.

use super::count;
use super::message::{Plain, decode, entries};
use crate::{UCred, UnixSocketAddr};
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

// SAFETY: it is three 32-bit integers.
unsafe impl Plain for libc::ucred {}

fn credentials(raw: libc::ucred) -> UCred {
    UCred { uid: raw.uid, gid: raw.gid, pid: u32::try_from(raw.pid).ok().filter(|&pid| pid != 0) }
}

pub(crate) fn peer_credentials(socket: BorrowedFd<'_>) -> io::Result<UCred> {
    let (mut raw, mut len) = (libc::ucred { pid: 0, uid: !0, gid: !0 }, size_of::<libc::ucred>() as libc::socklen_t);
    let (fd, place) = (socket.as_raw_fd(), (&raw mut raw).cast());
    // SAFETY: `raw` has that length, and both outlive the call.
    count(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len) } as _)?;
    // The call succeeds on a socket with no peer, and gives the one number that is nobody's.
    if raw.uid == !0 { Err(io::ErrorKind::NotConnected.into()) } else { Ok(credentials(raw)) }
}

pub(crate) fn set_passcred(socket: BorrowedFd<'_>, is_on: bool) -> io::Result<()> {
    SockRef::from(&socket).set_passcred(is_on)
}

pub(super) fn credentials_in(control: &[u8]) -> Option<UCred> {
    let found = entries(control).find(|&(level, kind, _)| (level, kind) == (libc::SOL_SOCKET, libc::SCM_CREDENTIALS));
    decode(found?.2).map(credentials)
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
