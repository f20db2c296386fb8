//! Reading a child's output to its end, or until a limit on waiting for that.
//!
//! A pipe ends when all its writers have closed it, and a child may leave behind a process that never does.

use super::Output;
use super::running::Process;
use crate::fs::File;
use gopark_runtime::context::Context;
use gopark_runtime::fd::{Direction, would_block};
use gopark_runtime::{JoinHandle, background, time};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{error, fmt, panic};

/// What is inside the error of a child that reported success, but whose output may be cut short: its context ended it,
/// or its pipes were given up on.
///
/// ```
/// use gopark::process::{Command, IncompleteOutput};
/// use std::time::Duration;
///
/// let mut command = Command::new("sh");
/// command.args(["-c", "sleep 30 & echo started"]).pipe_timeout(Duration::from_millis(100));
/// let incomplete = command.output().unwrap_err().downcast::<IncompleteOutput>()?;
/// assert_eq!(incomplete.output.stdout, b"started\n");
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
#[doc(alias = "ErrWaitDelay")]
pub struct IncompleteOutput {
    /// The child's status, and all that had been written.
    pub output: Output,
    cause: io::Error,
}

impl IncompleteOutput {
    pub(super) fn error(output: Output, cause: io::Error) -> io::Error {
        io::Error::new(cause.kind(), IncompleteOutput { output, cause })
    }
}

impl fmt::Display for IncompleteOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a child's output is incomplete: {}", self.cause)
    }
}

impl error::Error for IncompleteOutput {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}

/// What came from one pipe.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) bytes: Vec<u8>,
    /// It still had a writer when it was given up on.
    pub(super) is_cut: bool,
}

type Both = [io::Result<Collected>; 2];

/// Reads `pipes` until they end, `limit` ends, or the child has been gone for `timeout`. Parks.
pub(super) fn collect(
    pipes: [Option<File>; 2],
    process: &Arc<Process>,
    limit: &Context,
    timeout: Option<Duration>,
) -> io::Result<Both> {
    let Some(timeout) = timeout else { return read_both(pipes, limit) };
    let ((limit, give_up), (reading, done)) = (limit.with_cancel(), Context::background().with_cancel());
    let process = process.clone();
    let timer = background::beside_caller()?.go(move || {
        let _ = process.wait_context(&reading);
        let _ = reading.sleep(timeout);
        give_up.cancel();
    });
    let both = read_both(pipes, &limit);
    done.cancel();
    // The caller is the child's next waiter.
    join(timer);
    both
}

/// Reads both at once, or a child that has filled the second would never close the first.
fn read_both(pipes: [Option<File>; 2], limit: &Context) -> io::Result<Both> {
    match pipes {
        [first @ Some(_), second @ Some(_)] => {
            let same_limit = limit.clone();
            let second = background::beside_caller()?.go(move || read_all(second, &same_limit));
            Ok([read_all(first, limit), join(second)])
        }
        pipes => Ok(pipes.map(|pipe| read_all(pipe, limit))),
    }
}

fn read_all(pipe: Option<File>, limit: &Context) -> io::Result<Collected> {
    let Some(mut pipe) = pipe else { return Ok(Collected::default()) };
    let (mut bytes, interrupted) = (Vec::new(), pipe.clone());
    let _interrupter = limit.on_done(move || drop(interrupted.set_read_deadline(Some(time::now()))));
    let is_cut = match pipe.read_to_end(&mut bytes) {
        Err(error) if error.kind() == ErrorKind::TimedOut && limit.err().is_some() => !drain(&pipe, &mut bytes)?,
        result => result.map(|_| false)?,
    };
    Ok(Collected { bytes, is_cut })
}

/// Takes what is in the pipe now, so that a slow reader loses nothing of the child's. Returns whether that was all.
fn drain(mut pipe: &File, bytes: &mut Vec<u8>) -> io::Result<bool> {
    pipe.set_read_deadline(None)?;
    pipe.take(pipe.unread()?).read_to_end(bytes)?;
    Ok(!would_block(pipe.as_fd(), Direction::Read, Duration::ZERO)? && pipe.read(&mut [0])? == 0)
}

fn join<T>(goroutine: JoinHandle<T>) -> T {
    goroutine.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}
