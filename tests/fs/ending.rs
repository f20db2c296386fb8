//! Ending a child: by its context, from another goroutine, and with its group. Giving up on its pipes.

use crate::fixtures::shell;
use crate::support::{on_all_procs, runtime, wait_until, watchdog};
use gopark::context::{Context, Error};
use gopark::fs::{self, File};
use gopark::go;
use gopark::process::{Child, Command, IncompleteOutput, Stdio};
use gopark::signal::{self, Signal};
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

const BRIEF: Duration = Duration::from_millis(1);

/// The test's ends of a script's descriptors 3 and 4.
struct Leash {
    /// `read x <&3` lasts until this is dropped, so a failed test leaves nothing running.
    _hold: File,
    /// It ends when the script and all that it started have.
    life: File,
}

/// Returns when the script has said `echo >&4`.
fn start(script: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> (Child, Leash) {
    let ((held, _hold), (mut life, alive)) = (fs::pipe().unwrap(), fs::pipe().unwrap());
    let child = configure(shell(script).extra_file(held).extra_file(alive).stdout(Stdio::piped())).spawn().unwrap();
    life.read_exact(&mut [0]).unwrap();
    (child, Leash { _hold, life })
}

impl Leash {
    fn wait_for_all(&self) {
        io::read_to_string(&self.life).unwrap();
    }
}

fn exists(id: u32) -> bool {
    // SAFETY: signal 0 only asks whether the process exists, as a zombie does.
    unsafe { libc::kill(id.cast_signed(), 0) == 0 }
}

/// It does not reap.
fn wait_for_exit(child: &Child) {
    // SAFETY: all zeros is a valid answer, which the call fills in.
    gopark::blocking(|| unsafe {
        libc::waitid(libc::P_PID, child.id(), &mut std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT)
    });
}

fn incomplete(result: io::Result<gopark::process::Output>) -> (ErrorKind, Vec<u8>) {
    let error = result.unwrap_err();
    (error.kind(), error.downcast::<IncompleteOutput>().unwrap().output.stdout)
}

#[test]
fn a_context_asks_first_and_then_kills() {
    on_all_procs(|| {
        for (trap, signal, grace, end) in [
            ("", None, Duration::MAX, libc::SIGTERM),
            ("", Some(Signal::User1), Duration::MAX, libc::SIGUSR1),
            ("trap '' TERM;", None, BRIEF, libc::SIGKILL),
        ] {
            let (context, cancel) = Context::background().with_cancel();
            let (mut child, leash) = start(&format!("{trap} echo >&4; read x <&3"), |command| {
                signal.map(|signal| command.cancel_signal(signal));
                command.context(&context).grace_period(grace)
            });
            cancel.cancel();
            // Nobody need be waiting for it.
            leash.wait_for_all();
            assert_eq!(child.wait().unwrap().signal(), Some(end));
        }
    });
}

#[test]
fn success_is_an_error_only_after_a_cancellation() {
    on_all_procs(|| {
        let (context, cancel) = Context::background().with_cancel();
        let polite = "trap 'echo bye; exit 0' TERM; cat <&3 >/dev/null & echo >&4; wait";
        let [(mut waited, _first), (read, _second), (mut early, third)] = [polite, polite, "echo >&4"]
            .map(|script| start(script, |it| it.context(&context).grace_period(Duration::MAX)));
        third.wait_for_all();
        wait_for_exit(&early);
        cancel.cancel();
        assert_eq!(waited.wait().unwrap_err().downcast::<Error>().unwrap(), Error::Canceled);
        assert_eq!(incomplete(read.wait_with_output()), (ErrorKind::Other, b"bye\n".to_vec()));
        assert!(early.wait().unwrap().success());
        assert_eq!(shell("").context(&context).spawn().unwrap_err().downcast::<Error>().unwrap(), Error::Canceled);
    });
}

#[test]
fn a_context_ends_a_group_that_outlives_its_leader() {
    on_all_procs(|| {
        let (context, cancel) = Context::background().with_cancel();
        let (mut child, leash) = start("(trap '' TERM; echo >&4; read x <&3) & wait", |command| {
            command.context(&context).process_group(0).grace_period(20 * BRIEF)
        });
        cancel.cancel();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        leash.wait_for_all();
        let id = child.id();
        drop(child);
        wait_until(|| !exists(id));
    });
}

#[test]
fn output_that_a_context_cut_short_before_the_reading_is_no_success() {
    on_all_procs(|| {
        let (context, cancel) = Context::background().with_cancel();
        let (child, leash) = start("(echo one; echo >&4; read x <&3; echo two) &", |command| {
            command.context(&context).process_group(0).grace_period(Duration::MAX)
        });
        wait_for_exit(&child);
        cancel.cancel();
        leash.wait_for_all();
        let id = child.id();
        assert_eq!(incomplete(child.wait_with_output()), (ErrorKind::Other, b"one\n".to_vec()));
        // A grace with no end keeps no zombie.
        wait_until(|| !exists(id));
    });
}

#[test]
fn a_group_whose_leader_other_code_has_reaped_is_not_signalled() {
    on_all_procs(|| {
        let (mut child, _leash) = start("echo >&4", |command| command.process_group(0));
        let signaller = child.signaller();
        child.wait().unwrap();
        // SAFETY: no status is asked for.
        assert!(unsafe { libc::waitpid(child.id().cast_signed(), std::ptr::null_mut(), 0) } > 0);
        assert_eq!(signaller.signal_group(Signal::Kill).unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn a_wait_calls_the_context_off() {
    on_all_procs(|| {
        let (context, cancel) = Context::background().with_cancel();
        let script = "(echo >&4; read x <&3; echo lived >&4) &";
        let (mut child, Leash { _hold, life }) = start(script, |command| command.context(&context).process_group(0));
        assert!(child.wait().unwrap().success() && !exists(child.id()));
        cancel.cancel();
        drop(_hold);
        assert_eq!(io::read_to_string(life).unwrap(), "lived\n");
    });
}

#[test]
fn a_context_ends_a_dropped_child_whose_runtime_has_gone() {
    watchdog(|| {
        let (context, cancel) = Context::background().with_cancel();
        let script = "trap '' TERM; echo >&4; read x <&3";
        let (child, leash) = runtime(1).run(|| start(script, |command| command.context(&context).grace_period(BRIEF)));
        let id = child.id();
        drop(child);
        cancel.cancel();
        leash.wait_for_all();
        wait_until(|| !exists(id));
    });
}

#[test]
fn a_context_ends_the_wait_for_a_grandchilds_pipe() {
    on_all_procs(|| {
        let (context, cancel) = Context::background().with_cancel();
        let script = "cat <&3 & echo so far; echo >&4; wait";
        let (child, _leash) = start(script, |command| command.context(&context).grace_period(BRIEF));
        let waiter = go(move || child.wait_with_output());
        cancel.cancel();
        let output = waiter.join().unwrap().unwrap();
        assert!(!output.status.success() && output.stdout == b"so far\n");
    });
}

#[test]
fn a_pipe_timeout_gives_up_on_a_grandchild_and_loses_nothing_of_the_childs() {
    let test = || {
        let run = |rest: &str| {
            let script = format!("echo >&4; head -c 200000 /dev/zero; {rest}");
            let (child, _leash) = start(&script, |it| it.stderr(Stdio::piped()).pipe_timeout(Duration::ZERO));
            child.wait_with_output()
        };
        assert_eq!(incomplete(run("cat <&3 &")), (ErrorKind::TimedOut, vec![0; 200_000]));
        assert_eq!(incomplete(run("yes >&2 &")), (ErrorKind::TimedOut, vec![0; 200_000]));
        let failed = run("cat <&3 & exit 3").unwrap();
        assert_eq!((failed.status.code(), failed.stdout.len()), (Some(3), 200_000));
        assert_eq!(shell("echo whole").pipe_timeout(Duration::MAX).output().unwrap().stdout, b"whole\n");
    };
    watchdog(test);
    on_all_procs(test);
}

#[test]
fn another_goroutine_can_kill_a_child_that_is_waited_for() {
    on_all_procs(|| {
        let (mut child, _leash) = start("echo >&4; read x <&3", |command| command);
        let (signaller, id) = (child.signaller(), child.id());
        let waiter = go(move || child.wait());
        assert_eq!(signaller.signal_group(Signal::Kill).unwrap_err().kind(), ErrorKind::InvalidInput);
        signaller.signal(Signal::Kill).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap().signal(), Some(libc::SIGKILL));
        assert!(!exists(id));
        signaller.signal(Signal::Kill).unwrap();
    });
}

#[test]
fn a_group_keeps_its_id_while_it_can_be_signalled() {
    on_all_procs(|| {
        let (mut child, leash) = start("cat <&3 & echo >&4; exit 5", |command| command.process_group(0));
        let signaller = child.signaller();
        assert_eq!(child.wait().unwrap().code(), Some(5));
        assert!(exists(child.id()));
        signaller.signal_group(Signal::Kill).unwrap();
        leash.wait_for_all();
        signaller.signal_group(Signal::Kill).unwrap();
        drop(signaller);
        assert!(child.wait().is_ok() && !exists(child.id()));
        assert_eq!(child.signaller().signal_group(Signal::Kill).unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn sigkill_cannot_be_subscribed_to() {
    assert_eq!(signal::notify(&[Signal::Hangup, Signal::Kill]).unwrap_err().kind(), ErrorKind::InvalidInput);
}
