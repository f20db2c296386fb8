//! `Command`: std's settings, and those of Go's `exec.Cmd`.

use super::child::Owner;
use super::program::Program;
use super::running::Process;
use super::stdio::{Choice, Source};
use super::watch::{Manner, Watch};
use super::{Child, CommandArgs, CommandEnvs, ExitStatus, Output, Stdio};
use crate::signal::Signal;
use crate::sys::launch::{Failure, Launched, Launcher, Options, Plan};
use gopark_runtime::context::Context;
use gopark_runtime::{background, blocking};
use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

const STDIN: usize = 0;
const STDOUT: usize = 1;
const STDERR: usize = 2;

/// What the three standard descriptors are if nothing has been said.
type Defaults = [Source; 3];

const INHERITED: Defaults = [Source::Inherit, Source::Inherit, Source::Inherit];
const CAPTURED: Defaults = [Source::Null, Source::Piped, Source::Piped];

/// How to start a program, as [`std::process::Command`]. The methods of [`CommandExt`] are its own.
///
/// The child gets the limit on open files that this process had before a runtime raised it, unless the program has set
/// another since. A standard descriptor that this process has closed is `/dev/null` to a child that inherits it. On
/// Linux, starting a child copies none of this process's memory, unless a setting here says that it forks.
///
/// ```
/// use gopark::process::{Command, Stdio};
/// use std::io::Write;
///
/// let mut sort = Command::new("sort").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// sort.stdin.take().unwrap().write_all(b"pear\napple\n")?;
/// assert_eq!(sort.wait_with_output()?.stdout, b"apple\npear\n");
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "Cmd")]
pub struct Command {
    program: Program,
    stdio: [Option<Source>; 3],
    extra_files: Vec<Source>,
    options: Options,
    launcher: Launcher,
    context: Option<Context>,
    manner: Manner,
    pipe_timeout: Option<Duration>,
}

impl Command {
    /// A command with no arguments, and this process's environment and directory. A `program` with no
    /// slash in it is looked for in the child's `PATH`.
    pub fn new<S: AsRef<OsStr>>(program: S) -> Command {
        Command {
            program: Program::new(program.as_ref()),
            stdio: Default::default(),
            extra_files: Vec::new(),
            options: Options::default(),
            launcher: Launcher::new(),
            context: None,
            manner: Manner::default(),
            pipe_timeout: None,
        }
    }

    /// Adds an argument. No shell sees it.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Command {
        self.program.note(arg.as_ref());
        self.program.std.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Command {
        args.into_iter().fold(self, Command::arg)
    }

    /// Sets the name that the program sees as its own.
    pub fn arg0(&mut self, arg: impl AsRef<OsStr>) -> &mut Command {
        self.program.arg0 = Some(arg.as_ref().to_owned());
        self.program.std.arg0(arg);
        self
    }

    /// Sets an environment variable.
    pub fn env(&mut self, key: impl AsRef<OsStr>, val: impl AsRef<OsStr>) -> &mut Command {
        self.envs([(key, val)])
    }

    /// Sets environment variables.
    pub fn envs(&mut self, vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> &mut Command {
        self.program.std.envs(vars);
        self
    }

    /// Removes an environment variable.
    pub fn env_remove(&mut self, key: impl AsRef<OsStr>) -> &mut Command {
        self.program.std.env_remove(key);
        self
    }

    /// Removes every environment variable, those set so far included.
    pub fn env_clear(&mut self) -> &mut Command {
        self.program.clears_env = true;
        self.program.std.env_clear();
        self
    }

    /// Sets the working directory.
    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Command {
        self.program.note(dir.as_ref().as_os_str());
        self.program.std.current_dir(dir);
        self
    }

    /// Sets the user id. The child is then forked.
    pub fn uid(&mut self, id: u32) -> &mut Command {
        self.options.uid = Some(id);
        self
    }

    /// Sets the group id. The child is then forked.
    pub fn gid(&mut self, id: u32) -> &mut Command {
        self.options.gid = Some(id);
        self
    }

    /// Puts the child in a process group. With 0 it leads a new one, all of which its [context](Command::context) ends.
    /// Ctrl-C at a terminal does not reach that group.
    #[doc(alias = "Setpgid")]
    pub fn process_group(&mut self, pgroup: i32) -> &mut Command {
        self.options.group = Some(pgroup);
        self
    }

    /// Sets standard input.
    pub fn stdin<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(STDIN, cfg.into())
    }

    /// Sets standard output.
    pub fn stdout<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(STDOUT, cfg.into())
    }

    /// Sets standard error.
    pub fn stderr<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(STDERR, cfg.into())
    }

    /// Sends standard error wherever standard output goes, as `2>&1` does, so that the two stay in order.
    /// A later [`Command::stderr`] undoes it.
    ///
    /// ```
    /// let mut command = gopark::process::Command::new("sh");
    /// let output = command.args(["-c", "echo 1; echo 2 >&2; echo 3"]).stderr_to_stdout().output()?;
    /// assert_eq!(output.stdout, b"1\n2\n3\n");
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias = "CombinedOutput", alias = "combined_output")]
    pub fn stderr_to_stdout(&mut self) -> &mut Command {
        self.stderr(Stdio::inherit()).options.stderr_to_stdout = true;
        self
    }

    /// Gives the child a further descriptor: the first is its number 3, the next 4, and so on. The command holds `file`
    /// until it is dropped.
    ///
    /// A [`File`](crate::fs::File) goes in blocking mode, as for [`Stdio`]. Anything else keeps its flags, so one of
    /// gopark's sockets arrives non-blocking, and so does a duplicate that you make of gopark's pipe through `as_fd`.
    ///
    /// ```
    /// let (reader, writer) = gopark::fs::pipe()?;
    /// gopark::process::Command::new("sh").args(["-c", "echo aside >&3"]).extra_file(writer).status()?;
    /// assert_eq!(std::io::read_to_string(reader)?, "aside\n");
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias = "ExtraFiles")]
    pub fn extra_file(&mut self, file: impl AsFd + Send + Sync + 'static) -> &mut Command {
        self.extra_files.push(Source::Open(Box::new(file)));
        self
    }

    /// Ends the child when `context` ends, unless it has been waited for. It is sent `SIGTERM`, and 5 s later `SIGKILL`,
    /// after which `output` waits no longer for its pipes. If it leads a process group, the whole group is sent both.
    ///
    /// A wait gives the child's status as usual. If that is success although the child was signalled, it gives the
    /// context's error. So does starting a child after the context has ended.
    ///
    /// ```
    /// use gopark::{context::Context, process::Command};
    /// use std::time::Duration;
    ///
    /// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(10));
    /// let status = Command::new("sleep").arg("60").context(&context).status();
    /// assert!(!status.is_ok_and(|status| status.success()));
    /// ```
    #[doc(alias = "CommandContext")]
    pub fn context(&mut self, context: &Context) -> &mut Command {
        self.context = Some(context.clone());
        self
    }

    /// Sets the signal with which the [context](Command::context) asks the child to end: [`Signal::Terminate`] by
    /// default. With [`Signal::Kill`], as in Go, there is no grace period.
    #[doc(alias = "Cancel")]
    pub fn cancel_signal(&mut self, signal: Signal) -> &mut Command {
        self.manner.signal = signal;
        self
    }

    /// Sets how long after the end of its [context](Command::context) the child is killed: 5 s by default. The kill
    /// comes from this process, so it does not come if this process has exited by then.
    #[doc(alias = "WaitDelay")]
    pub fn grace_period(&mut self, grace: Duration) -> &mut Command {
        self.manner.grace = grace;
        self
    }

    /// Limits how long [`Command::output`] and [`Child::wait_with_output`] wait, once the child has ended, for pipes
    /// that another process still holds. All that the child itself wrote is read. By default there is no limit.
    /// Allow 100 ms at least, since any other child that is being started holds the pipes until its `exec`.
    ///
    /// If the limit passes and the child succeeded, the error is `TimedOut`, and holds an
    /// [`IncompleteOutput`](super::IncompleteOutput).
    #[doc(alias = "WaitDelay")]
    pub fn pipe_timeout(&mut self, timeout: Duration) -> &mut Command {
        self.pipe_timeout = Some(timeout);
        self
    }

    /// Runs `f` in the child, between `fork` and `exec`. A fork is slow among many goroutines.
    ///
    /// # Safety
    /// As for [`CommandExt::pre_exec`]: `f` makes only async-signal-safe calls. None of gopark's is one.
    #[allow(unsafe_code)]
    pub unsafe fn pre_exec<F: FnMut() -> io::Result<()> + Send + Sync + 'static>(&mut self, f: F) -> &mut Command {
        self.launcher.hooks.push(Box::new(f));
        self
    }

    /// Starts the program. By default it inherits the standard descriptors. Parks.
    ///
    /// A script with no `#!` line gives `ENOEXEC`, as in Go. An error names the program, and the step that failed:
    ///
    /// | What is missing | The error starts |
    /// |---|---|
    /// | The program | `start "/opt/tool": No such file` |
    /// | The program, in every folder of the child's `PATH` | `start "tool": search PATH: No such file` |
    /// | The working directory | `start "tool": chdir "/srv/job": No such file` |
    /// | A script's interpreter, or a binary's loader | `start "./job.sh": load its interpreter: No such file` |
    #[doc(alias = "Start")]
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.start(&INHERITED)
    }

    /// Runs the program to its end. By default it inherits the standard descriptors. Parks.
    #[doc(alias = "Run")]
    pub fn status(&mut self) -> io::Result<ExitStatus> {
        self.spawn()?.wait()
    }

    /// Runs the program to its end. By default its output and error are collected, and its input is
    /// empty. Parks.
    pub fn output(&mut self) -> io::Result<Output> {
        self.start(&CAPTURED)?.wait_with_output()
    }

    /// Replaces this process with the program, as [`CommandExt::exec`]. It returns only on failure, and
    /// may by then have changed the process, its limit on open files included. Parks.
    ///
    /// It refuses [extra files](Command::extra_file), whose numbers other threads may be using.
    #[must_use]
    pub fn exec(&mut self) -> io::Error {
        blocking(|| {
            let Err(failure) = self.replace_process();
            self.program.explain(failure)
        })
    }

    /// The program given to [`Command::new`].
    #[must_use]
    pub fn get_program(&self) -> &OsStr {
        self.program.std.get_program()
    }

    /// The arguments, without the program.
    pub fn get_args(&self) -> CommandArgs<'_> {
        self.program.std.get_args()
    }

    /// The changes to the environment. A variable that is removed has `None`.
    pub fn get_envs(&self) -> CommandEnvs<'_> {
        self.program.std.get_envs()
    }

    /// The working directory, if one has been set.
    #[must_use]
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.program.std.get_current_dir()
    }

    fn set(&mut self, number: usize, stdio: Stdio) -> &mut Command {
        let (source, for_std) = match stdio.0 {
            Choice::Ours(source) => (source, None),
            Choice::Std(stdio) => (Source::Inherit, Some(stdio)),
        };
        self.stdio[number] = Some(source);
        self.launcher.set_std(number, for_std);
        self.options.stderr_to_stdout &= number != STDERR;
        self
    }

    fn start(&mut self, defaults: &Defaults) -> io::Result<Child> {
        let context = self.context.clone().unwrap_or_else(Context::background);
        context.check()?;
        // First, so that no child runs which its context could not end.
        let watcher = self.context.as_ref().map(|_| background::runtime()).transpose()?;
        let Launched { id, leads_group, pipes } =
            blocking(|| self.launch(defaults).map_err(|failure| self.program.explain(failure)))?;
        let process = Process::new(id, leads_group);
        let watch = watcher.map(|runtime| Watch::new(process.clone(), &context, self.manner, runtime));
        Child::new(Owner { process, context, watch, pipe_timeout: self.pipe_timeout }, pipes)
    }

    fn launch(&mut self, defaults: &Defaults) -> Result<Launched, Failure> {
        let (mut plan, our_ends) = self.plan(defaults)?;
        let mut launched = self.launcher.spawn(&mut plan)?;
        for (pipe, ours) in launched.pipes.iter_mut().zip(our_ends) {
            *pipe = pipe.take().or(ours);
        }
        Ok(launched)
    }

    fn replace_process(&mut self) -> Result<Infallible, Failure> {
        if !self.extra_files.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "`exec` takes no extra files").into());
        }
        let (mut plan, _our_ends) = self.plan(&INHERITED)?;
        self.launcher.exec(&mut plan)
    }

    /// Also gives our end of each descriptor that is a new pipe.
    fn plan(&self, defaults: &Defaults) -> io::Result<(Plan, Vec<Option<OwnedFd>>)> {
        let standard = self.stdio.iter().zip(defaults).map(|(chosen, default)| chosen.as_ref().unwrap_or(default));
        let ends =
            standard.chain(&self.extra_files).enumerate().map(|(number, source)| source.connect(number == STDIN));
        let (theirs, ours) = ends.collect::<io::Result<_>>()?;
        Ok((self.program.plan(theirs, self.options)?, ours))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.std.fmt(f)
    }
}
