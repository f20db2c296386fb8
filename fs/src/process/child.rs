//! A running child: waiting for its end, and collecting its output.

use super::{ExitStatus, Output};
use crate::fs::File;
use crate::signal::Signal;
use crate::sys;
use gopark_runtime::context::Context;
use gopark_runtime::fd::{Direction, PollFd, may_block};
use gopark_runtime::{background, blocking, time};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{panic, process};

/// How often [`Child::wait_context`] looks at a child that cannot be polled.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// Our end of the pipe to a child's standard input. Closing or dropping it gives the child an end of file.
pub type ChildStdin = File;
/// Our end of the pipe from a child's standard output.
pub type ChildStdout = File;
/// Our end of the pipe from a child's standard error.
pub type ChildStderr = File;

/// A child process, as [`std::process::Child`]. Dropping it neither kills the child nor waits for it.
/// The child is then reaped when it ends.
#[derive(Debug)]
#[doc(alias = "Process")]
pub struct Child {
    /// The child's standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    process: Process,
}

/// Apart from [`Child`], whose pipes could not be moved out if it had a destructor.
#[derive(Debug)]
struct Process(Option<process::Child>);

impl Process {
    fn std(&mut self) -> &mut process::Child {
        self.0.as_mut().expect("only the drop takes it")
    }
}

impl Drop for Process {
    #[inline(never)] // It reads errno.
    fn drop(&mut self) {
        if let (Ok(None), Some(mut running)) = (self.std().try_wait(), self.0.take())
            && let Ok(runtime) = background::runtime()
        {
            runtime.go(move || wait(&mut running, &Context::background()));
        }
    }
}

impl Child {
    /// The two ends of a pipe have separate flags, so the child's stay blocking.
    pub(super) fn new(std: process::Child) -> io::Result<Child> {
        let mut process = Process(Some(std));
        Ok(Child {
            stdin: process.std().stdin.take().map(File::own_pipe).transpose()?,
            stdout: process.std().stdout.take().map(File::own_pipe).transpose()?,
            stderr: process.std().stderr.take().map(File::own_pipe).transpose()?,
            process,
        })
    }

    /// The child's process id.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.process.0.as_ref().expect("only the drop takes it").id()
    }

    /// Sends the child `SIGKILL`, unless it has been waited for.
    #[inline(never)] // It reads errno.
    pub fn kill(&mut self) -> io::Result<()> {
        self.process.std().kill()
    }

    /// Sends the child `signal`, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        // The id of a child that has been reaped may be another process's by now.
        if self.try_wait()?.is_some() { Ok(()) } else { sys::send_signal(self.process.std(), signal.number()) }
    }

    /// The child's status, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        try_wait(self.process.std())
    }

    /// Drops `stdin`, and waits for the child to end. Parks.
    ///
    /// It holds no thread, unless Linux is older than 5.3 or descriptors have run out.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        // After this the child is known not to be reaped, so its id is still its own.
        if let Some(status) = self.try_wait()? {
            return Ok(status);
        }
        let std = self.process.std();
        wait_on_poller(std, &Context::background()).or_else(|_| blocking(|| std.wait()))
    }

    /// Waits for the child to end, or gives the context's error if that ends first. The child then runs on, and
    /// can be written to, signalled and waited for again. Parks, and never holds a thread.
    ///
    /// Unlike [`Child::wait`], it leaves `stdin` open. Drop that first if the child reads it to its end.
    ///
    /// ```
    /// use gopark::{context::Context, process::Command, signal::Signal};
    /// use std::time::Duration;
    ///
    /// let mut child = Command::new("sleep").arg("60").spawn()?;
    /// let (patience, _cancel) = Context::background().with_timeout(Duration::from_millis(10));
    /// if child.wait_context(&patience).is_err() {
    ///     child.signal(Signal::Terminate)?;
    /// }
    /// assert!(!child.wait()?.success());
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias = "CommandContext")]
    pub fn wait_context(&mut self, context: &Context) -> io::Result<ExitStatus> {
        wait(self.process.std(), context)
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

#[inline(never)] // It reads errno.
fn try_wait(child: &mut process::Child) -> io::Result<Option<ExitStatus>> {
    child.try_wait()
}

/// Parks until `context` or the child ends, and never holds a thread.
fn wait(child: &mut process::Child, context: &Context) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = try_wait(child)? {
            return Ok(status);
        }
        context.check()?;
        match wait_on_poller(child, context) {
            Ok(status) => return Ok(status),
            // Either the context has ended, and this returns at once, or there is no descriptor to poll.
            Err(_) => _ = context.done().recv_timeout(LOOK_INTERVAL),
        }
    }
}

/// Parks until `context` or the child ends. The child must not have been reaped.
fn wait_on_poller(child: &mut process::Child, context: &Context) -> io::Result<ExitStatus> {
    let process = PollFd::new(sys::open_process(child)?);
    let interrupted = process.clone();
    let _interrupter = context.on_done(move || drop(interrupted.set_deadline(Direction::Read, Some(time::now()))));
    process.retry(Direction::Read, |process| match try_wait(child)? {
        Some(status) => Ok(status),
        None if sys::is_exiting(process.as_fd())? => may_block(|| child.wait()),
        None => Err(ErrorKind::WouldBlock.into()),
    })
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
    let second = background::beside_caller()?.go(|| read_all(second));
    Ok((read_all(first), second.join().unwrap_or_else(|payload| panic::resume_unwind(payload))))
}
