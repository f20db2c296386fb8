//! `Child`: a running program, its pipes, and what becomes of both when it is waited for or dropped.

use super::output::{self, IncompleteOutput};
use super::running::{Process, Signaller};
use super::watch::Watch;
use super::{ExitStatus, Output};
use crate::fs::File;
use crate::signal::Signal;
use gopark_runtime::background;
use gopark_runtime::context::{self, Context};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// Our end of the pipe to a child's standard input. Closing or dropping it gives the child an end of file.
pub type ChildStdin = File;
/// Our end of the pipe from a child's standard output.
pub type ChildStdout = File;
/// Our end of the pipe from a child's standard error.
pub type ChildStderr = File;

/// A child process, as [`std::process::Child`]. Dropping it neither kills the child nor waits for it.
/// The child is then reaped when it ends, and its [context](super::Command::context) can still end it.
#[derive(Debug)]
pub struct Child {
    /// The child's standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    owner: Owner,
}

/// Apart from [`Child`], whose pipes could not be moved out if it had a destructor.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) process: Arc<Process>,
    pub(super) context: Context,
    /// It goes when the child has been waited for.
    pub(super) watch: Option<Watch>,
    pub(super) pipe_timeout: Option<Duration>,
}

impl Owner {
    /// Calls the context off, now that the child has ended. Gives its error if it had ended the child.
    fn finish(&mut self) -> Option<context::Error> {
        self.watch = None;
        // The watch may have been keeping it unreaped.
        let _ = self.process.try_wait();
        self.context.err().filter(|_| self.process.was_cancelled())
    }

    /// A child that was asked to stop may report success with its work undone.
    fn judge(&mut self, status: ExitStatus) -> io::Result<ExitStatus> {
        self.finish().filter(|_| status.success()).map_or(Ok(status), |error| Err(error.into()))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait()
            && let Ok(runtime) = background::runtime()
        {
            let (process, watch) = (self.process.clone(), self.watch.take());
            runtime.go(move || drop((process.wait_context(&Context::background()), watch)));
        }
    }
}

impl Child {
    /// The two ends of a pipe have separate flags, so the child's stay blocking.
    pub(super) fn new(owner: Owner, pipes: [Option<OwnedFd>; 3]) -> io::Result<Child> {
        let [stdin, stdout, stderr] = pipes.map(|pipe| pipe.map(File::own_pipe).transpose());
        Ok(Child { stdin: stdin?, stdout: stdout?, stderr: stderr?, owner })
    }

    /// The child's process id.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.owner.process.id.as_raw_nonzero().get().cast_unsigned()
    }

    /// Sends the child `SIGKILL`, unless it has ended.
    pub fn kill(&mut self) -> io::Result<()> {
        self.signal(Signal::Kill)
    }

    /// Sends the child `signal`, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        self.owner.process.signal(signal)
    }

    /// A handle with which any goroutine can signal the child, or its process group.
    #[must_use]
    pub fn signaller(&self) -> Signaller {
        Signaller(self.owner.process.clone())
    }

    /// The child's status, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.owner.process.try_wait()?.map(|status| self.owner.judge(status)).transpose()
    }

    /// Drops `stdin`, and waits for the child to end. Parks.
    ///
    /// It holds no thread, unless Linux is older than 5.3 or descriptors have run out.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        let status = self.owner.process.wait()?;
        self.owner.judge(status)
    }

    /// Waits for the child to end, or gives the context's error if that ends first. The child then runs on, and
    /// can be written to, signalled and waited for again. Parks, and never holds a thread.
    ///
    /// Where there is no descriptor to poll, as before Linux 5.3, it looks at the child every 10 ms.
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
    pub fn wait_context(&mut self, context: &Context) -> io::Result<ExitStatus> {
        let status = self.owner.process.wait_context(context)?;
        self.owner.judge(status)
    }

    /// Drops `stdin`, reads `stdout` and `stderr` to their ends, and waits for the child. Parks.
    ///
    /// The command's [context](super::Command::context) and [`pipe_timeout`](super::Command::pipe_timeout) can cut the
    /// reading short. A child that failed then gives what it wrote, and one that succeeded an [`IncompleteOutput`].
    /// They do not touch a pipe that you have taken out of the `Child`: set a deadline on that.
    pub fn wait_with_output(self) -> io::Result<Output> {
        let Child { stdin, stdout, stderr, mut owner } = self;
        drop(stdin);
        let limit = owner.watch.as_ref().map_or_else(Context::background, |watch| watch.killed.clone());
        let [stdout, stderr] = output::collect([stdout, stderr], &owner.process, &limit, owner.pipe_timeout)?;
        // The pipes may have ended only because the context ended their last writers.
        let lost_writers = owner.process.was_group_cancelled();
        let status = owner.process.wait()?;
        let (was_cancelled, stdout, stderr) = (owner.finish().is_some(), stdout?, stderr?);
        let is_incomplete = was_cancelled || lost_writers || stdout.is_cut || stderr.is_cut;
        let output = Output { status, stdout: stdout.bytes, stderr: stderr.bytes };
        if !(is_incomplete && status.success()) {
            return Ok(output);
        }
        let held = || io::Error::new(ErrorKind::TimedOut, "another process still holds its pipe");
        Err(IncompleteOutput::error(output, owner.context.err().map_or_else(held, Into::into)))
    }
}
