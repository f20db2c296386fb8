//! The system calls that std and `socket2` lack. Those that differ by system come from `os`.
//!
//! They read errno, so each is called from a closure given to `PollFd` or to `blocking`.
#![allow(unsafe_code)]

/// Its calls are on Linux too, so it is tested there.
#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code)]
mod bsd;
mod message;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
#[cfg_attr(target_os = "linux", path = "linux_udp.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd_udp.rs")]
mod udp;

pub(crate) use message::{receive_with_fds, send_with_fds};
pub(crate) use os::{abstract_addr, abstract_name, accept, in_own_family, is_receiver_full, socket};
pub(crate) use os::{peer_credentials, sendfile, set_passcred, splice_in, splice_out, splice_pipe};
pub(crate) use udp::{receive_datagrams, send_datagrams, set_recv_details};

use crate::UnixSocketAddr;
use gopark_runtime::fd::without_sigpipe;
use socket2::{SockAddr, SockRef};
use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind, IoSlice, IsTerminal};
use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

/// macOS refuses a longer read or write, where Linux cuts it short.
const LONGEST_TRANSFER: usize = i32::MAX as usize - 1;

#[inline]
pub(crate) fn send(socket: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    SockRef::from(socket).send_with_flags(buf, libc::MSG_NOSIGNAL)
}

pub(crate) fn send_vectored(socket: &impl AsFd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    // macOS refuses a message that has no parts.
    if bufs.is_empty() {
        return send(socket, &[]);
    }
    SockRef::from(socket).send_vectored_with_flags(bufs, libc::MSG_NOSIGNAL)
}

/// std's address in the form that `socket2` takes, where an abstract name starts with a NUL.
pub(crate) fn raw_unix_addr(addr: &UnixSocketAddr) -> io::Result<SockAddr> {
    match abstract_name(addr) {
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
    count(unsafe { libc::read(fd.as_raw_fd(), buf.as_mut_ptr().cast(), buf.len().min(LONGEST_TRANSFER)) })
}

pub(crate) fn write(fd: BorrowedFd<'_>, buf: &[u8]) -> io::Result<usize> {
    let len = buf.len().min(LONGEST_TRANSFER);
    // SAFETY: `buf` holds its length.
    without_sigpipe(fd, || count(unsafe { libc::write(fd.as_raw_fd(), buf.as_ptr().cast(), len) }))
}

/// Whether `splice` or `sendfile` failed only because it cannot be used here, so that `read` may work.
pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported || matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EPERM))
}

pub(crate) fn is_regular_file(fd: BorrowedFd<'_>) -> bool {
    status(fd.as_raw_fd()).is_some_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)
}

/// Whether `fd` is a terminal, or the same file as a standard descriptor. The master of a pseudo-terminal is neither.
pub(crate) fn is_shared_with_parent(fd: BorrowedFd<'_>) -> bool {
    let identity = |fd| status(fd).map(|status| (status.st_dev, status.st_ino));
    let is_standard =
        identity(fd.as_raw_fd()).is_some_and(|own| (0..3).any(|standard| identity(standard) == Some(own)));
    is_standard || fd.is_terminal() && !os::is_terminal_master(fd)
}

fn status(fd: RawFd) -> Option<libc::stat> {
    // SAFETY: zeroes are a valid `stat`, which outlives the call.
    unsafe {
        let mut status = mem::zeroed();
        (libc::fstat(fd, &mut status) == 0).then_some(status)
    }
}

fn count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// The soft limit on open files.
pub(crate) fn open_file_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur as _
}
