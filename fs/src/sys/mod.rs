//! The system calls that std lacks. Those that differ by system come from `os`.
#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
pub(crate) mod signal;

pub(crate) use os::{adapt_opened, is_exiting, is_pollable, is_pollable_fifo, open_process, read_with, write_with};

use gopark_runtime::fd::{Direction, RaisedLimit};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::process::{Resource, Rlimit};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use std::time::Duration;

/// Options for a single read or write. One that the kernel or the file lacks gives `Unsupported`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// Give `WouldBlock` even in blocking mode.
    pub(crate) no_wait: bool,
    /// Raise no `SIGPIPE`.
    pub(crate) no_signal: bool,
}

/// Closes `fd`, and reports what a drop would hide: some file systems write only now.
pub(crate) fn close(fd: OwnedFd) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    if unsafe { libc::close(fd.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Whether a read or a write would still have to wait, after blocking for up to `patience`.
pub(crate) fn would_block(fd: BorrowedFd<'_>, direction: Direction, patience: Duration) -> io::Result<bool> {
    let (event, wrong_end) = match direction {
        Direction::Read => (PollFlags::IN, OFlags::WRONLY),
        Direction::Write => (PollFlags::OUT, OFlags::RDONLY),
    };
    let patience = Timespec::try_from(patience).map_err(io::Error::other)?;
    let is_ready = rustix::event::poll(&mut [PollFd::new(&fd, event)], Some(&patience))? > 0;
    // The wrong end of a pipe is never ready, and yet the call fails at once.
    Ok(!is_ready && rustix::fs::fcntl_getfl(fd)? & OFlags::ACCMODE != wrong_end)
}

/// Whether a write to this socket may be split without changing what arrives.
pub(crate) fn is_stream_socket(socket: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(rustix::net::sockopt::socket_type(socket)? == rustix::net::SocketType::STREAM)
}

/// Sends `signal` to `child`, which has not been reaped.
#[inline(never)] // It reads errno.
pub(crate) fn send_signal(child: &std::process::Child, signal: i32) -> io::Result<()> {
    // SAFETY: no memory is named.
    if unsafe { libc::kill(child.id().cast_signed(), signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Undoes a runtime's raising of the limit on open files, unless the program has set another since.
/// It allocates nothing and takes no lock, so it may run between `fork` and `exec`.
pub(crate) fn restore_open_file_limit() -> io::Result<()> {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if let Some(raised) = RaisedLimit::get().filter(|raised| limit.current == Some(raised.to)) {
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised.from), ..limit })?;
    }
    Ok(())
}
