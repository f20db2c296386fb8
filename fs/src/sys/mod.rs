//! The system calls that std lacks. Those that differ by system come from `os`.
#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
pub(crate) mod signal;

pub(crate) use os::{
    adapt_opened, is_exiting, is_pollable, is_pollable_fifo, open_location, open_process, read_with, write_with,
};

use gopark_runtime::fd::RaisedLimit;
use rustix::process::{Resource, Rlimit};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};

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
