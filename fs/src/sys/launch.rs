//! Making a process, and turning it into a program.
//!
//! `posix_spawn` cannot give a child its own limit on open files, and `fork` copies the page tables of every stack
//! while all threads wait. So where the system allows, the child borrows this process's memory until its `exec`.
//! Otherwise std forks it. Either way it takes the steps in [`Plan::follow`], which neither allocate nor lock, and
//! writes to a pipe if one fails. Shared memory would not do for that, since emulators make a `fork` of the borrowing.

use super::os;
use gopark_runtime::fd::RaisedLimit;
use libc::c_char;
use rustix::process::{Pid, Resource, Rlimit};
use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{process, ptr};

/// All that a child needs, made beforehand.
pub(crate) struct Plan {
    /// Where the program may be, in the order to try.
    pub(crate) paths: Vec<CString>,
    pub(crate) args: Strings,
    pub(crate) env: Strings,
    /// Whether `env` is just a copy of this process's.
    pub(crate) inherits_env: bool,
    pub(crate) dir: Option<CString>,
    /// What the child has at each number. With `None` it keeps what is there.
    pub(crate) descriptors: Vec<Option<OwnedFd>>,
    pub(crate) options: Options,
}

/// The part of a [`Plan`] that is the same at each start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub(crate) stderr_to_stdout: bool,
    pub(crate) uid: Option<u32>,
    pub(crate) gid: Option<u32>,
    pub(crate) group: Option<i32>,
}

/// A list as `execve` takes it.
pub(crate) struct Strings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl FromIterator<CString> for Strings {
    fn from_iter<I: IntoIterator<Item = CString>>(strings: I) -> Strings {
        let strings = Vec::from_iter(strings);
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Strings { pointers, _strings: strings }
    }
}

/// What was being done when a start failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Create,
    Descriptors,
    Gid,
    Uid,
    Dir,
    Group,
    Hook,
    Exec,
}

const STEPS: [Step; 8] =
    [Step::Create, Step::Descriptors, Step::Gid, Step::Uid, Step::Dir, Step::Group, Step::Hook, Step::Exec];

pub(crate) struct Failure(pub(crate) Step, pub(crate) io::Error);

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure(Step::Create, error)
    }
}

/// A child that is running its program.
pub(crate) struct Launched {
    pub(crate) id: Pid,
    pub(crate) leads_group: bool,
    /// Our ends of the pipes that std made, for [`Launcher::set_std`].
    pub(crate) pipes: [Option<OwnedFd>; 3],
}

/// The user's code for between `fork` and `exec`.
pub(crate) type Hook = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

type Task<'a> = &'a mut dyn FnMut() -> io::Error;

/// Starts children, and holds what only a forked one can use.
pub(crate) struct Launcher {
    pub(crate) hooks: Vec<Hook>,
    /// It forks, connects what [`Launcher::set_std`] was given, and then calls `task`. It never runs a program.
    std: process::Command,
    task: Arc<AtomicPtr<()>>,
    is_std: [bool; 3],
}

impl Launcher {
    pub(crate) fn new() -> Launcher {
        let (mut std, task) = (process::Command::new(""), Arc::new(AtomicPtr::<()>::default()));
        let lent = task.clone();
        // SAFETY: std runs this only inside `through_std`, which has lent it a task that is fit for a forked child.
        unsafe { std.pre_exec(move || Err((*lent.load(Relaxed).cast::<Task<'_>>())())) };
        Launcher { hooks: Vec::new(), std, task, is_std: [false; 3] }
    }

    /// Leaves a standard descriptor to std, which alone can see what one of its `Stdio`s is. `None` takes it back.
    pub(crate) fn set_std(&mut self, number: usize, stdio: Option<process::Stdio>) {
        self.is_std[number] = stdio.is_some();
        let set = [process::Command::stdin, process::Command::stdout, process::Command::stderr][number];
        set(&mut self.std, stdio.unwrap_or_else(process::Stdio::inherit));
    }

    /// Blocks until a child runs the program, or has failed to and been reaped.
    pub(crate) fn spawn(&mut self, plan: &mut Plan) -> Result<Launched, Failure> {
        plan.clear_numbers()?;
        let (mut reports, reporter) = io::pipe()?;
        let reporter = plan.out_of_the_way(reporter.into())?;
        let in_child = |hooks: &mut [Hook]| -> ! {
            fill_standard_gaps();
            let Err(Failure(step, error)) = plan.follow(hooks);
            let report = [step as i32, error.raw_os_error().unwrap_or(libc::EINVAL)].map(i32::to_ne_bytes);
            let _ = rustix::io::write(&reporter, report.as_flattened());
            // SAFETY: it runs none of the parent's exit handlers.
            unsafe { libc::_exit(127) }
        };
        // A hook may write to any memory, and another user's process must not be lent ours.
        let Options { uid, gid, group, .. } = plan.options;
        let may_borrow = self.hooks.is_empty() && uid.or(gid).is_none() && self.is_std == [false; 3];
        // SAFETY: with no hooks and no ids to set, the child only makes system calls, and ends in `exec` or `_exit`.
        let (id, pipes) = match may_borrow.then(|| unsafe { os::vfork(&|| in_child(&mut [])) }).flatten() {
            Some(id) => (id?, Default::default()),
            None => {
                let child = self.through_std(|hooks| in_child(hooks), process::Command::spawn)?;
                let id = Pid::from_child(&child);
                (id, [child.stdin.map(Into::into), child.stdout.map(Into::into), child.stderr.map(Into::into)])
            }
        };
        drop(reporter);
        let mut report = [[0; 4]; 2];
        if reports.read_exact(report.as_flattened_mut()).is_ok() {
            super::reap(id);
            let [step, number] = report.map(i32::from_ne_bytes);
            return Err(Failure(STEPS[step as usize], io::Error::from_raw_os_error(number)));
        }
        let leads_group = group == Some(0) || !self.hooks.is_empty() && rustix::process::getpgid(Some(id)) == Ok(id);
        Ok(Launched { id, leads_group, pipes })
    }

    /// Makes this process run the program.
    pub(crate) fn exec(&mut self, plan: &mut Plan) -> Result<Infallible, Failure> {
        plan.clear_numbers()?;
        let mut failed_at = Step::Descriptors;
        let task = |hooks: &mut [Hook]| {
            let Err(Failure(step, error)) = plan.follow(hooks);
            failed_at = step;
            error
        };
        let error = self.through_std(task, process::Command::exec);
        Err(Failure(failed_at, error))
    }

    fn through_std<T>(
        &mut self,
        mut task: impl FnMut(&mut [Hook]) -> io::Error,
        start: fn(&mut process::Command) -> T,
    ) -> T {
        let mut task: Task<'_> = &mut || task(&mut self.hooks);
        self.task.store((&raw mut task).cast(), Relaxed);
        start(&mut self.std)
    }
}

impl Plan {
    /// Moves each descriptor off the numbers that the child will fill, so that filling one loses no other.
    fn clear_numbers(&mut self) -> io::Result<()> {
        for number in 0..self.descriptors.len() {
            self.descriptors[number] = self.descriptors[number].take().map(|fd| self.out_of_the_way(fd)).transpose()?;
        }
        Ok(())
    }

    fn out_of_the_way(&self, fd: OwnedFd) -> io::Result<OwnedFd> {
        let lowest = self.descriptors.len() as RawFd;
        if fd.as_raw_fd() >= lowest { Ok(fd) } else { Ok(rustix::io::fcntl_dupfd_cloexec(fd, lowest)?) }
    }

    /// The steps, in std's order.
    fn follow(&self, hooks: &mut [Hook]) -> Result<Infallible, Failure> {
        let Options { stderr_to_stdout, uid, gid, group } = self.options;
        let sources = (0..).zip(&self.descriptors).filter_map(|(to, fd)| Some((fd.as_ref()?.as_raw_fd(), to)));
        for (from, to) in sources.chain(stderr_to_stdout.then_some((libc::STDOUT_FILENO, libc::STDERR_FILENO))) {
            // SAFETY: the caller has given up what was at that number.
            attempt(Step::Descriptors, || unsafe { libc::dup2(from, to) })?;
        }
        if let Some(gid) = gid {
            // SAFETY: no memory is named.
            attempt(Step::Gid, || unsafe { libc::setgid(gid) })?;
        }
        if let Some(uid) = uid {
            // Root's further groups must not go to the new user. Whoever may not drop them is not root.
            // SAFETY: the list is empty.
            match attempt(Step::Uid, || unsafe { libc::setgroups(0, ptr::null()) }) {
                Err(Failure(_, error)) if error.raw_os_error() == Some(libc::EPERM) => {}
                result => result?,
            }
            // SAFETY: no memory is named.
            attempt(Step::Uid, || unsafe { libc::setuid(uid) })?;
        }
        if let Some(dir) = &self.dir {
            // SAFETY: the path ends in a NUL.
            attempt(Step::Dir, || unsafe { libc::chdir(dir.as_ptr()) })?;
        }
        if let Some(group) = group {
            // SAFETY: no memory is named.
            attempt(Step::Group, || unsafe { libc::setpgid(0, group) })?;
        }
        // Before the hooks, so that a limit that one of them sets stands.
        restore_open_file_limit()?;
        hooks.iter_mut().try_for_each(|hook| hook()).map_err(|error| Failure(Step::Hook, error))?;
        Err(Failure(Step::Exec, self.exec_first(self.inherits_env && !hooks.is_empty())))
    }

    /// Passes over the places where there is no program. If none runs, one that was denied is the one to report.
    /// With `takes_live_env` the program sees what a hook has set, as it would with std.
    fn exec_first(&self, takes_live_env: bool) -> io::Error {
        let mut number = libc::ENOENT;
        for path in &self.paths {
            // SAFETY: each string ends in a NUL, and each list in a null.
            unsafe {
                if takes_live_env {
                    libc::execv(path.as_ptr(), self.args.pointers.as_ptr())
                } else {
                    libc::execve(path.as_ptr(), self.args.pointers.as_ptr(), self.env.pointers.as_ptr())
                }
            };
            match errno::errno().0 {
                libc::EACCES => number = libc::EACCES,
                libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT
                    if self.paths.len() > 1 => {}
                other => return io::Error::from_raw_os_error(other),
            }
        }
        io::Error::from_raw_os_error(number)
    }
}

fn attempt(step: Step, call: impl Fn() -> i32) -> Result<(), Failure> {
    while call() == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(Failure(step, error));
        }
    }
    Ok(())
}

/// Puts `/dev/null`, if there is one, on each standard descriptor that the program would find closed. It would
/// otherwise take the first file that it opens for its input or output.
fn fill_standard_gaps() {
    for number in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: this is a child, which has descriptors of its own and no further use for these.
        unsafe {
            // -1, for one that is closed already, has every bit. The lowest free number is then this one.
            if libc::fcntl(number, libc::F_GETFD) & libc::FD_CLOEXEC != 0 {
                libc::close(number);
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
    }
}

/// Undoes a runtime's raising of the limit on open files, unless the program has set another since.
fn restore_open_file_limit() -> io::Result<()> {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if let Some(raised) = RaisedLimit::get().filter(|raised| limit.current == Some(raised.to)) {
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised.from), ..limit })?;
    }
    Ok(())
}
