//! Reading and writing what can be polled. Each call gives `WouldBlock` where it would wait, and
//! `PollFd` parks, as for a socket.
//!
//! `O_NONBLOCK` belongs to the open file, and so to every process that has it. Set on an inherited
//! terminal or pipe, it would break the shell's reads and `println!`. So there are three ways not to wait:
//!
//! 1. `O_NONBLOCK`, on a file that we opened and have not passed on.
//! 2. A flag on the call itself, where the kernel has one for that kind of file.
//! 3. Asking `poll` first. The call can still block, if another process takes the data or the room, or
//!    if a terminal has less room than the write needs. So it is announced as one that may.

use super::descriptor::Descriptor;
use crate::sys::{self, Flags};
use gopark_runtime::fd::{Direction, PollFd, may_block, without_sigpipe, would_block};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

/// How long a write to stdout or stderr waits for room before it parks.
const LINGER: Duration = Duration::from_millis(50);
const NO_WAIT: Flags = Flags { no_wait: true, no_signal: false };

pub(super) fn read(fd: &PollFd<Descriptor>, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    fd.retry(Direction::Read, |open| open.try_read(bufs)).map_err(|error| fd.explain(error))
}

/// Writes all of `bufs` in one turn, unless an error or the deadline cuts it short.
pub(super) fn write(fd: &PollFd<Descriptor>, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    let result =
        fd.write_whole_vectored(bufs, |open, rest| if rest.is_empty() { Ok(0) } else { open.write_or_linger(rest) });
    result.map_err(|error| fd.explain(error))
}

impl Descriptor {
    fn try_read(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        if let Some(result) = self.while_nonblocking(|| sys::read_with(self.as_fd(), bufs, Flags::default())) {
            return result;
        }
        if bufs.iter().all(|buf| buf.is_empty()) {
            return sys::read_with(self.as_fd(), bufs, Flags::default());
        }
        self.no_wait.attempt(|| sys::read_with(self.as_fd(), bufs, NO_WAIT)).unwrap_or_else(|| {
            self.check_ready(Direction::Read)?;
            may_block(|| sys::read_with(self.as_fd(), bufs, Flags::default()))
        })
    }

    /// A logger writes to stdout or stderr under a std lock, which it should not hold through a run queue.
    /// So it waits on its thread for a reader that is only a little behind.
    fn write_or_linger(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let is_standard = matches!(self.file.as_raw_fd(), libc::STDOUT_FILENO | libc::STDERR_FILENO);
        match self.try_write(bufs) {
            Err(error) if error.kind() == ErrorKind::WouldBlock && is_standard => {
                may_block(|| would_block(self.as_fd(), Direction::Write, LINGER))?;
                self.try_write(bufs)
            }
            result => result,
        }
    }

    fn try_write(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        if let Some(result) = self.while_nonblocking(|| self.write_without_signal(bufs, Flags::default())) {
            return result;
        }
        self.no_wait.attempt(|| self.write_without_signal(bufs, NO_WAIT)).unwrap_or_else(|| {
            self.check_ready(Direction::Write)?;
            // A pipe or a socket that is ready has room for `PIPE_BUF` bytes, and perhaps no more.
            let is_long = bufs.iter().map(|buf| buf.len()).sum::<usize>() > libc::PIPE_BUF;
            let start = [IoSlice::new(&bufs[0][..bufs[0].len().min(libc::PIPE_BUF)])];
            let bufs = if is_long && self.is_pipe_or_stream_socket()? { &start } else { bufs };
            may_block(|| self.write_without_signal(bufs, Flags::default()))
        })
    }

    fn is_pipe_or_stream_socket(&self) -> io::Result<bool> {
        let kind = self.file.metadata()?.file_type();
        Ok(kind.is_fifo() || kind.is_socket() && sys::is_stream_socket(self.as_fd())?)
    }

    fn write_without_signal(&self, bufs: &[IoSlice<'_>], flags: Flags) -> io::Result<usize> {
        self.no_signal
            .attempt(|| sys::write_with(self.as_fd(), bufs, Flags { no_signal: true, ..flags }))
            .unwrap_or_else(|| without_sigpipe(self.as_fd(), || sys::write_with(self.as_fd(), bufs, flags)))
    }

    fn check_ready(&self, direction: Direction) -> io::Result<()> {
        if would_block(self.as_fd(), direction, Duration::ZERO)? { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
    }
}
