//! The system calls that std lacks. Those that differ by system come from `os`.
#![allow(unsafe_code)]

pub(crate) mod launch;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
pub(crate) mod signal;

pub(crate) use os::{
    adapt_opened, is_exiting, is_pollable, is_pollable_fifo, open_location, open_process, read_with, write_with,
};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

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

/// Sends `signal` to a process, or with a negative id to a group.
#[inline(never)] // It reads errno.
pub(crate) fn send_signal(id: i32, signal: i32) -> io::Result<()> {
    // SAFETY: no memory is named.
    if unsafe { libc::kill(id, signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Sends `signal` to the group of `leader`, which has not been reaped. A group with nobody left is no error.
pub(crate) fn signal_group(leader: Pid, signal: i32, has_ended: bool) -> io::Result<()> {
    send_signal(-leader.as_raw_nonzero().get(), signal).or_else(|error| match error.raw_os_error() {
        Some(libc::ESRCH) => Ok(()),
        // What macOS says of a group that has only zombies.
        Some(libc::EPERM) if has_ended && cfg!(target_os = "macos") => Ok(()),
        _ => Err(error),
    })
}

/// How `child` ended, if it has, without reaping it. With `block` it waits, but on macOS a stop ends that wait too.
#[inline(never)] // It may read errno.
pub(crate) fn peek_status(child: Pid, block: bool) -> io::Result<Option<ExitStatus>> {
    const DUMPED_CORE: i32 = 0x80;
    let mut options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    options.set(WaitIdOptions::NOHANG, !block);
    let Some(found) = retry_on_intr(|| waitid(WaitId::Pid(child), options))? else { return Ok(None) };
    let exited = found.exit_status().map(|code| (code & 0xff) << 8);
    let killed = found.terminating_signal().map(|signal| if found.dumped() { signal | DUMPED_CORE } else { signal });
    Ok(exited.or(killed).map(ExitStatus::from_raw))
}

/// Frees the id of `child`, which has ended or is about to.
#[inline(never)] // It may read errno.
pub(crate) fn reap(child: Pid) {
    // It fails only if other code has done it.
    let _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
}
