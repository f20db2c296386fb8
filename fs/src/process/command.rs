//! `Command`: std's, with the standard descriptors and the limit on open files seen to at each spawn.

use super::stdio::Source;
use super::{Child, CommandArgs, CommandEnvs, ExitStatus, Output, Stdio};
use crate::fs::File;
use crate::sys;
use gopark_runtime::blocking;
use gopark_runtime::fd::RaisedLimit;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{fmt, io, process};

const STDIN: usize = 0;
const STDOUT: usize = 1;
const STDERR: usize = 2;

/// What the three standard descriptors are if nothing has been said.
type Defaults = [fn() -> process::Stdio; 3];

const INHERITED: Defaults = [process::Stdio::inherit; 3];
const CAPTURED: Defaults = [process::Stdio::null, process::Stdio::piped, process::Stdio::piped];

/// How to start a program, as [`std::process::Command`]. The methods of [`CommandExt`] are its own.
///
/// The child gets the limit on open files that this process had before a runtime raised it.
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
    std: process::Command,
    stdio: [Setting; 3],
    restores_limit: bool,
}

enum Setting {
    Default,
    /// It is in `Command::std` already.
    Std,
    File(File),
}

macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $($argument: $type),*) -> &mut Command {
            self.std.$name($($argument),*);
            self
        }
    )*};
}

impl Command {
    /// A command with no arguments, and this process's environment and directory. A `program` with no
    /// slash in it is looked for in `PATH`.
    pub fn new<S: AsRef<OsStr>>(program: S) -> Command {
        Command { std: process::Command::new(program), stdio: [const { Setting::Default }; 3], restores_limit: false }
    }

    setters! {
        /// Adds an argument. No shell sees it.
        fn arg(arg: impl AsRef<OsStr>);
        /// Adds arguments.
        fn args(args: impl IntoIterator<Item = impl AsRef<OsStr>>);
        /// Sets the name that the program sees as its own.
        fn arg0(arg: impl AsRef<OsStr>);
        /// Sets an environment variable.
        fn env(key: impl AsRef<OsStr>, val: impl AsRef<OsStr>);
        /// Sets environment variables.
        fn envs(vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        /// Removes an environment variable.
        fn env_remove(key: impl AsRef<OsStr>);
        /// Removes every environment variable, those set so far included.
        fn env_clear();
        /// Sets the working directory.
        fn current_dir(dir: impl AsRef<Path>);
        /// Sets the user id.
        fn uid(id: u32);
        /// Sets the group id.
        fn gid(id: u32);
        /// Puts the child in a process group. With 0 it leads a new one.
        fn process_group(pgroup: i32);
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

    /// Runs `f` in the child, between `fork` and `exec`.
    ///
    /// # Safety
    /// As for [`CommandExt::pre_exec`]: `f` makes only async-signal-safe calls. None of gopark's is one.
    #[allow(unsafe_code)]
    pub unsafe fn pre_exec<F: FnMut() -> io::Result<()> + Send + Sync + 'static>(&mut self, f: F) -> &mut Command {
        // Ours goes first, so that a limit that `f` sets stands.
        self.restore_limit();
        // SAFETY: the caller's promise is the same.
        unsafe { self.std.pre_exec(f) };
        self
    }

    /// Starts the program. By default it inherits the standard descriptors. Parks.
    #[doc(alias = "Start")]
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.launch(INHERITED, |std| Child::new(std.spawn()?))
    }

    /// Runs the program to its end. By default it inherits the standard descriptors. Parks.
    #[doc(alias = "Run")]
    pub fn status(&mut self) -> io::Result<ExitStatus> {
        self.spawn()?.wait()
    }

    /// Runs the program to its end. By default its output and error are collected, and its input is
    /// empty. Parks.
    pub fn output(&mut self) -> io::Result<Output> {
        self.launch(CAPTURED, |std| Child::new(std.spawn()?))?.wait_with_output()
    }

    /// Replaces this process with the program, as [`CommandExt::exec`]. It returns only on failure, and
    /// may by then have changed the process, its limit on open files included. Parks.
    #[must_use]
    pub fn exec(&mut self) -> io::Error {
        let Err(error) = self.launch(INHERITED, |std| Err::<std::convert::Infallible, _>(std.exec()));
        error
    }

    /// The program given to [`Command::new`].
    #[must_use]
    pub fn get_program(&self) -> &OsStr {
        self.std.get_program()
    }

    /// The arguments, without the program.
    pub fn get_args(&self) -> CommandArgs<'_> {
        self.std.get_args()
    }

    /// The changes to the environment. A variable that is removed has `None`.
    pub fn get_envs(&self) -> CommandEnvs<'_> {
        self.std.get_envs()
    }

    /// The working directory, if one has been set.
    #[must_use]
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.std.get_current_dir()
    }

    fn set(&mut self, number: usize, stdio: Stdio) -> &mut Command {
        let (setting, for_std) = match stdio.0 {
            Source::Std(stdio) => (Setting::Std, stdio),
            Source::File(file) => (Setting::File(file), process::Stdio::inherit()),
        };
        self.stdio[number] = setting;
        self.set_std(number, for_std);
        self
    }

    fn set_std(&mut self, number: usize, stdio: process::Stdio) {
        match number {
            STDIN => self.std.stdin(stdio),
            STDOUT => self.std.stdout(stdio),
            _ => self.std.stderr(stdio),
        };
    }

    fn launch<T>(
        &mut self,
        defaults: Defaults,
        start: impl FnOnce(&mut process::Command) -> io::Result<T>,
    ) -> io::Result<T> {
        // Only when it must be, because a hook makes std use `fork` in place of the cheaper `posix_spawn`.
        if RaisedLimit::get().is_some() {
            self.restore_limit();
        }
        blocking(|| {
            let started = self.connect(defaults).and_then(|()| start(&mut self.std));
            self.drop_duplicates();
            started
        })
    }

    fn connect(&mut self, defaults: Defaults) -> io::Result<()> {
        for (number, default) in defaults.into_iter().enumerate() {
            match &self.stdio[number] {
                Setting::Default => self.set_std(number, default()),
                Setting::File(file) => self.set_std(number, file.duplicate_for_child()?.into()),
                Setting::Std => {}
            }
        }
        Ok(())
    }

    /// A duplicate that stayed would keep a pipe open after the user has closed it.
    fn drop_duplicates(&mut self) {
        for number in [STDIN, STDOUT, STDERR] {
            if let Setting::File(_) = self.stdio[number] {
                self.set_std(number, process::Stdio::inherit());
            }
        }
    }

    #[allow(unsafe_code)]
    fn restore_limit(&mut self) {
        if !std::mem::replace(&mut self.restores_limit, true) {
            // SAFETY: the hook makes two system calls, and neither allocates nor locks.
            unsafe { self.std.pre_exec(sys::restore_open_file_limit) };
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.std.fmt(f)
    }
}
