//! A running child: waiting for its end, and collecting its output.

use super::{ExitStatus, Output};
use crate::fs::File;
use crate::sys;
use gopark_runtime::fd::{Direction, PollFd};
use gopark_runtime::{blocking, go, goroutine_id};
use std::io::{self, ErrorKind, Read};
use std::{panic, process, thread};

/// Our end of the pipe to a child's standard input. Closing or dropping it gives the child an end of file.
pub type ChildStdin = File;
/// Our end of the pipe from a child's standard output.
pub type ChildStdout = File;
/// Our end of the pipe from a child's standard error.
pub type ChildStderr = File;

/// A child process, as [`std::process::Child`]. Dropping it neither kills the child nor waits for it.
#[derive(Debug)]
#[doc(alias = "Process")]
pub struct Child {
    /// The child's standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    std: process::Child,
}

impl Child {
    /// The two ends of a pipe have separate flags, so the child's stay blocking.
    pub(super) fn new(mut std: process::Child) -> io::Result<Child> {
        Ok(Child {
            stdin: std.stdin.take().map(File::own_pipe).transpose()?,
            stdout: std.stdout.take().map(File::own_pipe).transpose()?,
            stderr: std.stderr.take().map(File::own_pipe).transpose()?,
            std,
        })
    }

    /// The child's process id.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.std.id()
    }

    /// Sends the child `SIGKILL`, unless it has been waited for.
    #[inline(never)] // It reads errno.
    pub fn kill(&mut self) -> io::Result<()> {
        self.std.kill()
    }

    /// The child's status, if it has ended.
    #[inline(never)] // It reads errno.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.std.try_wait()
    }

    /// Drops `stdin`, and waits for the child to end. Parks.
    ///
    /// It holds no thread, unless the kernel is older than 5.3 or descriptors have run out.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        // After this the child is known not to be reaped, so its id is still its own.
        if let Some(status) = self.try_wait()? {
            return Ok(status);
        }
        let polled = sys::open_process(&self.std).and_then(|process| {
            PollFd::new(process).retry(Direction::Read, |_| self.try_wait()?.ok_or(ErrorKind::WouldBlock.into()))
        });
        polled.or_else(|_| blocking(|| self.std.wait()))
    }

    /// Drops `stdin`, reads `stdout` and `stderr` to their ends, and waits for the child. Parks.
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = match (self.stdout.take(), self.stderr.take()) {
            (stdout @ Some(_), stderr @ Some(_)) => read_both(stdout, stderr)?,
            (stdout, stderr) => (read_all(stdout), read_all(stderr)),
        };
        Ok(Output { status: self.wait()?, stdout: stdout?, stderr: stderr? })
    }
}

type Bytes = io::Result<Vec<u8>>;

fn read_all(pipe: Option<File>) -> Bytes {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Reads both at once, or a child that has filled the second would never close the first.
fn read_both(first: Option<File>, second: Option<File>) -> io::Result<(Bytes, Bytes)> {
    let read_second = || read_all(second);
    let (first, second) = if goroutine_id().is_some() {
        let reader = go(read_second);
        (read_all(first), reader.join())
    } else {
        let reader = thread::Builder::new().spawn(read_second)?;
        (read_all(first), reader.join())
    };
    Ok((first, second.unwrap_or_else(|payload| panic::resume_unwind(payload))))
}
