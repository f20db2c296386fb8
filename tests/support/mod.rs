//! What the integration tests share: runtimes of each size, a watchdog, and child processes.
#![allow(dead_code, reason = "each test program uses a part of this")]

pub mod child;
pub mod ports;
pub mod process;
pub mod scratch;

use gopark::{Builder, Handle, Runtime};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

/// Far longer than any test takes on a loaded machine. It is there to turn a hang into a failure.
const WATCHDOG: Duration = Duration::from_secs(120);
const CHILD_MARKER: &str = "GOPARK_TEST_CHILD";

pub const PROCS: [usize; 3] = [1, 2, 8];

/// Whether the suites run in the lean mode. They must on macOS, since most expect M:N scheduling.
pub fn is_lean() -> bool {
    env::var_os("GOPARK_TEST_LEAN").is_some() || !cfg!(all(target_os = "linux", target_env = "gnu"))
}

pub fn lean(builder: Builder) -> Builder {
    // SAFETY: no test that runs this way uses a thread-local on both sides of a park, unless that is its subject.
    unsafe { builder.share_thread_locals() }
}

pub fn in_mode(builder: Builder) -> Builder {
    if is_lean() { lean(builder) } else { builder }
}

pub fn build(builder: Builder) -> Runtime {
    in_mode(builder).build().unwrap()
}

pub fn runtime(procs: usize) -> Runtime {
    build(Runtime::builder().procs(procs))
}

/// Runs `test` on this thread, and ends the process if it hangs.
pub fn watchdog<T>(test: impl FnOnce() -> T) -> T {
    let name = test_name();
    let (_running, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(WATCHDOG) == Err(RecvTimeoutError::Timeout) {
            // Not `eprintln!`, which the test harness would capture and lose.
            let _ = std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("\n{name} hangs\n{}", process::whereabouts()).as_bytes(),
            );
            std::process::abort();
        }
    });
    test()
}

/// Runs `test` as [`gopark::test`] does, on `procs` Ps.
pub fn on_procs<T: Send>(procs: usize, test: impl FnOnce() -> T + Send) -> T {
    in_mode(Runtime::builder()).procs(procs).test_timeout(WATCHDOG).test(test).unwrap()
}

/// Runs `test` as a main goroutine on 1, 2 and 8 Ps.
pub fn on_all_procs(test: impl Fn() + Sync) {
    PROCS.into_iter().for_each(|procs| on_procs(procs, &test));
}

/// Like [`on_all_procs`], for a test that leaves goroutines or unjoined panics behind on purpose.
pub fn untidy(test: impl Fn() + Sync) {
    with_each_runtime(|runtime| runtime.run(&test));
}

/// Gives `test` a runtime with 1, 2 and 8 Ps in turn, on this thread.
pub fn with_each_runtime(test: impl Fn(Runtime)) {
    watchdog(|| PROCS.into_iter().map(runtime).for_each(test));
}

/// Parks until `condition` holds, for a state that has no event to wait on.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        gopark::time::sleep(Duration::from_micros(200));
    }
}

/// Parks until nothing but the caller is runnable in `runtime`, so that what it has started is parked.
pub fn settle(runtime: &Handle) {
    let callers = usize::from(gopark::goroutine_id().is_some());
    wait_until(|| {
        let stats = runtime.stats();
        stats.global_queue + stats.local_queues + stats.threads_without_proc == 0
            && stats.idle_procs + callers >= stats.procs
    });
}

fn test_name() -> String {
    thread::current().name().expect("called from a test's own thread").to_owned()
}

/// Runs the calling test again, alone in a new process that `configure` may change, where this calls
/// `body` and exits. Here it returns what that process did.
pub fn in_child(configure: impl FnOnce(&mut Command) -> &mut Command, body: impl FnOnce()) -> Output {
    if env::var_os(CHILD_MARKER).is_some() {
        watchdog(body);
        std::process::exit(0);
    }
    let mut command = process::command(env::current_exe().unwrap());
    command.args([&test_name(), "--exact", "--nocapture", "--test-threads=2"]).env(CHILD_MARKER, "1");
    configure(command.stdin(Stdio::null())).output().unwrap()
}

/// Runs `body` alone in a new process, for a test that measures or changes the whole process.
pub fn alone(body: impl FnOnce()) {
    let output = in_child(|command| command, body);
    assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}
