//! Child processes with no thread of the test harness in them, since that would hide a deadlock.

use super::{PROCS, build, process::command};
use gopark::Runtime;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus, Stdio};
use std::{env, panic, thread};

const MARKER: &str = "GOPARK_TEST_LONE_CHILD";
const WATCHDOG_SECONDS: u32 = 120;

/// What a shell shows for a process that `signal` has ended.
pub const fn killed_by(signal: i32) -> i32 {
    128 + signal
}

/// How a child ended, and what it wrote to standard error.
pub struct Ending {
    pub status: i32,
    pub text: String,
}

impl Ending {
    /// Checks the status, and that the text has `parts` in that order.
    #[track_caller]
    pub fn expect(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, status, "{}", self.text);
        let mut rest = &self.text[..];
        for part in parts {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{}", self.text)).1;
        }
    }
}

/// The runtime of a child, which takes its number of Ps from the environment.
pub fn runtime() -> Runtime {
    build(Runtime::builder())
}

#[inline(never)] // Printing uses thread-locals, and its callers park.
pub fn say(line: &str) {
    eprintln!("{line}");
}

/// Runs `body` on the only thread of a new process, for each number of Ps.
pub fn endings(variables: &[(&str, &str)], body: impl FnOnce()) -> [Ending; 3] {
    if env::var_os(MARKER).is_some() {
        process::exit(on_the_only_thread(body));
    }
    let start = |procs: usize| {
        let mut command = command(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--nocapture", "--test-threads=2"]);
        command.env(MARKER, "1").env("GOPARK_MAXPROCS", procs.to_string());
        command.envs(variables.iter().copied());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    PROCS.map(start).map(|child| {
        let output = child.wait_with_output().unwrap();
        Ending { status: as_in_a_shell(output.status), text: String::from_utf8_lossy(&output.stderr).into() }
    })
}

/// Checks that each of [`endings`] has `status` and `parts`.
#[track_caller]
pub fn ends_with(status: i32, parts: &[&str], body: impl FnOnce()) {
    for ending in endings(&[], body) {
        ending.expect(status, parts);
    }
}

/// A fork has only the thread that made it. An alarm stands in for the watchdog's.
/// Only Linux lets a fork go on to use threads. Elsewhere the harness's thread stays.
fn on_the_only_thread(body: impl FnOnce()) -> i32 {
    let mut status = 0;
    // SAFETY: the one other thread is the harness's, which has only to wait for this one, and takes no
    // lock for that but the allocator's, which `fork` looks after. The pointers are to live values.
    unsafe {
        let child = if cfg!(target_os = "linux") { libc::fork() } else { 0 };
        if child == 0 {
            libc::alarm(WATCHDOG_SECONDS);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::_exit(if panic::catch_unwind(panic::AssertUnwindSafe(body)).is_ok() { 0 } else { 101 });
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    as_in_a_shell(ExitStatus::from_raw(status))
}

fn as_in_a_shell(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(killed_by)).unwrap()
}
