//! The system calls that are Linux's own, or that std and `socket2` lack. A port replaces this file.
//!
//! They read errno, so each is called from a closure given to `PollFd` or to `blocking`.
#![allow(unsafe_code)]

use crate::UnixSocketAddr;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind, IoSlice, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::{mem, ptr};

/// A socket in non-blocking mode, closed on exec.
pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    Socket::new(domain, kind.nonblocking(), None)
}

/// Accepts a socket in non-blocking mode, closed on exec. It has the listener's TCP options.
pub(crate) fn accept(listener: &impl AsFd) -> io::Result<(Socket, SockAddr)> {
    SockRef::from(listener).accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

#[inline]
pub(crate) fn send(socket: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    SockRef::from(socket).send_with_flags(buf, libc::MSG_NOSIGNAL)
}

pub(crate) fn send_vectored(socket: &impl AsFd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    SockRef::from(socket).send_vectored_with_flags(bufs, libc::MSG_NOSIGNAL)
}

pub(crate) fn abstract_name(addr: &UnixSocketAddr) -> Option<&[u8]> {
    addr.as_abstract_name()
}

pub(crate) fn abstract_addr(name: &[u8]) -> io::Result<UnixSocketAddr> {
    UnixSocketAddr::from_abstract_name(name)
}

/// std's address in the form that `socket2` takes, where an abstract name starts with a NUL.
pub(crate) fn raw_unix_addr(addr: &UnixSocketAddr) -> io::Result<SockAddr> {
    match addr.as_abstract_name() {
        Some(name) => SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat())),
        None => SockAddr::unix(addr.as_pathname().unwrap_or("".as_ref())),
    }
}

/// The number of the network interface that is called `name`.
pub(crate) fn interface_index(name: &str) -> Option<u32> {
    let name = CString::new(name).ok()?;
    // SAFETY: `name` ends in a NUL, and outlives the call.
    Some(unsafe { libc::if_nametoindex(name.as_ptr()) }).filter(|&index| index != 0)
}

pub(crate) fn read(fd: BorrowedFd<'_>, buf: &mut [u8]) -> io::Result<usize> {
    // SAFETY: `buf` has room for its length.
    count(unsafe { libc::read(fd.as_raw_fd(), buf.as_mut_ptr().cast(), buf.len()) })
}

pub(crate) fn write(fd: BorrowedFd<'_>, buf: &[u8]) -> io::Result<usize> {
    // SAFETY: `buf` holds its length.
    without_sigpipe(|| count(unsafe { libc::write(fd.as_raw_fd(), buf.as_ptr().cast(), buf.len()) }))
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
    without_sigpipe(|| splice(pipe.as_fd(), socket, len))
}

fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    let (from, to, no_offset) = (from.as_raw_fd(), to.as_raw_fd(), ptr::null_mut());
    // SAFETY: both descriptors are open, and no memory is named.
    count(unsafe { libc::splice(from, no_offset, to, no_offset, len, libc::SPLICE_F_NONBLOCK) })
}

/// Sends up to `len` bytes from the file's position, and advances it.
pub(crate) fn sendfile(file: BorrowedFd<'_>, socket: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    // SAFETY: both descriptors are open, and no memory is named.
    without_sigpipe(|| count(unsafe { libc::sendfile(socket.as_raw_fd(), file.as_raw_fd(), ptr::null_mut(), len) }))
}

/// Whether `splice` or `sendfile` failed only because it cannot be used here, so that `read` may work.
pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported || matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EPERM))
}

pub(crate) fn is_regular_file(fd: BorrowedFd<'_>) -> bool {
    // SAFETY: zeroes are a valid `stat`, which outlives the call.
    unsafe {
        let mut status: libc::stat = mem::zeroed();
        libc::fstat(fd.as_raw_fd(), &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG
    }
}

/// For a call that has no `MSG_NOSIGNAL`. A Rust program ignores SIGPIPE unless it has chosen not to.
/// If it has, the signal is blocked on this thread for the call, and discarded afterwards.
fn without_sigpipe<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are valid for each structure, and each outlives the calls that name it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_IGN {
            return call();
        }
        let (mut sigpipe, mut before, no_wait) = mem::zeroed();
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        let result = call();
        // Whatever the result: a call that moved some bytes first returns their count, and still signals.
        libc::sigtimedwait(&sigpipe, ptr::null_mut(), &no_wait);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

fn count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
