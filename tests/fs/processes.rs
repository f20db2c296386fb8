//! Child processes.

use crate::fixtures::{Scratch, is_nonblocking, pattern, printed_by, set_limit, shell};
use crate::support::{alone, build, in_child, on_all_procs, process, runtime, settle, watchdog};
use gopark::context::{Context, Error};
use gopark::fs::{self, File, is_closed};
use gopark::process::{Command, Stdio};
use gopark::signal::Signal;
use gopark::{Handle, Runtime, go, yield_now};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

/// With one thread, a wait that held it would hang the test.
#[test]
fn waiting_holds_no_thread() {
    watchdog(|| {
        build(Runtime::builder().procs(1).max_threads(1)).run(|| {
            let start = |code| {
                let mut child = shell(&format!("read line; exit {code}")).stdin(Stdio::piped()).spawn().unwrap();
                (code, child.stdin.take(), go(move || child.wait()))
            };
            let children: Vec<_> = (0..10).map(start).collect();
            yield_now();
            for (code, stdin, waiter) in children.into_iter().rev() {
                assert!(!waiter.is_finished());
                drop(stdin);
                assert_eq!(waiter.join().unwrap().unwrap().code(), Some(code));
            }
        })
    });
}

#[test]
fn waiting_works_with_no_descriptor_to_spare() {
    alone(|| {
        let runtime = runtime(1);
        runtime.run(|| {
            let mut child = shell("read line; exit 7").stdin(Stdio::piped()).spawn().unwrap();
            let stdin = child.stdin.take();
            set_limit(libc::RLIMIT_NOFILE as _, 0);
            // The only P gets here when the wait has lost it.
            go(move || drop(stdin));
            assert_eq!(child.wait().unwrap().code(), Some(7));
        });
        assert!(runtime.stats().retakes > 0);
    });
}

#[test]
fn a_context_ends_a_wait_and_a_signal_ends_the_child() {
    on_all_procs(|| {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let _keeps_it_running = child.stdin.take();
        let (context, cancel) = Context::background().with_cancel();
        let waiter = go(move || (child.wait_context(&context).unwrap_err(), child, context));
        settle(&Handle::current().unwrap());
        cancel.cancel();
        let (error, mut child, ended) = waiter.join().unwrap();
        assert_eq!(error.downcast::<Error>().unwrap(), Error::Canceled);
        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(2));
        assert_eq!(child.wait_context(&brief).unwrap_err().kind(), ErrorKind::TimedOut);

        child.signal(Signal::Terminate).unwrap();
        assert_eq!(child.wait_context(&Context::background()).unwrap().signal(), Some(libc::SIGTERM));
        // Its id is free now, so sending to it would fail.
        child.signal(Signal::Continue).unwrap();
        assert_eq!(child.wait_context(&ended).unwrap().signal(), Some(libc::SIGTERM));
    });
}

#[test]
fn a_wait_with_a_context_needs_neither_a_descriptor_nor_a_thread() {
    alone(|| {
        build(Runtime::builder().procs(1).max_threads(1)).run(|| {
            let mut child = shell("read line; exit 7").stdin(Stdio::piped()).spawn().unwrap();
            let stdin = child.stdin.take();
            set_limit(libc::RLIMIT_NOFILE as _, 0);
            let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(2));
            assert_eq!(child.wait_context(&brief).unwrap_err().kind(), ErrorKind::TimedOut);
            go(move || drop(stdin));
            assert_eq!(child.wait_context(&Context::background()).unwrap().code(), Some(7));
        });
    });
}

#[test]
fn output_drains_both_pipes_at_once() {
    let test = || {
        let output = shell("head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero").output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len(), output.stderr.len()), (Some(0), 200_000, 300_000));
    };
    watchdog(test);
    on_all_procs(test);
    on_all_procs(|| gopark::blocking(test));
}

#[test]
fn a_pipeline_carries_every_byte() {
    on_all_procs(|| {
        let mut first = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let second = Command::new("cat").stdin(first.stdout.take().unwrap()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = first.stdin.take().unwrap();
        go(move || input.write_all(&pattern(1 << 20)));
        let output = second.wait_with_output().unwrap();
        assert!(first.wait().unwrap().success() && output.status.success());
        assert!(output.stdout == pattern(1 << 20));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_childs_end_of_a_pipe_is_blocking() {
    let is_blocking = |stdin: Stdio| {
        let line = printed_by(shell("grep flags: /proc/self/fdinfo/0").stdin(stdin));
        i32::from_str_radix(line.strip_prefix("flags:").unwrap().trim(), 8).unwrap() & libc::O_NONBLOCK == 0
    };
    on_all_procs(|| {
        let (mut reader, _writer) = fs::pipe().unwrap();
        // A bare duplicate is not seen to, which shows that the check can fail.
        assert!(!is_blocking(reader.as_fd().try_clone_to_owned().unwrap().into()));
        assert!(is_blocking(Stdio::piped()) && is_blocking(reader.clone().into()));
        assert!(!is_nonblocking(&reader));
        reader.set_deadline(Some(Instant::now() + Duration::from_millis(2))).unwrap();
        assert_eq!(reader.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_command_does_not_keep_a_closed_pipe_open() {
    on_all_procs(|| {
        let (reader, writer) = fs::pipe().unwrap();
        let mut command = shell("echo out; echo err >&2");
        command.stdout(writer.clone()).stderr(writer.clone());
        assert!(command.status().unwrap().success() && command.status().unwrap().success());
        writer.close().unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "out\nerr\nout\nerr\n");
        assert!(is_closed(&command.spawn().unwrap_err()));
    });
}

#[test]
fn a_child_can_write_to_a_regular_file() {
    let dir = Scratch::new();
    let file = File::create(dir.join("log")).unwrap();
    shell("echo ours").stdout(file.clone()).status().unwrap();
    let number = file.as_fd().try_clone_to_owned().unwrap().into_raw_fd();
    // SAFETY: nothing else owns the duplicate.
    shell("echo raw").stdout(unsafe { Stdio::from_raw_fd(number) }).status().unwrap();
    shell("echo owned").stdout(OwnedFd::try_from(file).unwrap()).status().unwrap();
    assert_eq!(fs::read_to_string(dir.join("log")).unwrap(), "ours\nraw\nowned\n");
}

#[test]
fn children_get_the_original_limit_on_open_files() {
    alone(|| {
        let most = process::most_open_files();
        set_limit(libc::RLIMIT_NOFILE as _, 200);
        let mut made_earlier = shell("ulimit -n");
        runtime(1).run(|| {
            let ours = std::process::Command::new("/bin/sh").args(["-c", "ulimit -n"]).output().unwrap();
            assert_eq!(ours.stdout, format!("{most}\n").as_bytes());
            assert_eq!(printed_by(&mut made_earlier), "200");

            let mut hooked = shell("ulimit -n");
            let hook = move || {
                set_limit(libc::RLIMIT_NOFILE as _, most);
                Ok(())
            };
            // SAFETY: the hook makes two system calls.
            assert_eq!(printed_by(unsafe { hooked.pre_exec(hook) }), most.to_string());

            // A limit that the program has chosen is passed on.
            set_limit(libc::RLIMIT_NOFILE as _, 300);
            assert_eq!(printed_by(&mut shell("ulimit -n")), "300");
        });
    });
}

#[test]
fn exec_replaces_the_process() {
    let output = in_child(|command| command, || panic!("{}", runtime(1).run(|| shell("exit 9").exec())));
    assert_eq!(output.status.code(), Some(9));
}

#[test]
fn a_dropped_child_is_reaped_although_its_runtime_has_gone() {
    watchdog(|| {
        let (stdin, id) = crate::support::runtime(1).run(|| {
            let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            (child.stdin.take(), child.id())
        });
        // SAFETY: signal 0 only asks whether the process exists, as a zombie does.
        let exists = || unsafe { libc::kill(id.cast_signed(), 0) } == 0;
        assert!(exists());
        drop(stdin);
        crate::support::wait_until(|| !exists());
    });
}

#[test]
fn a_wait_that_times_out_leaves_stdin_open() {
    on_all_procs(|| {
        let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(20));
        assert_eq!(child.wait_context(&brief).unwrap_err().kind(), ErrorKind::TimedOut);
        child.stdin.as_ref().unwrap().write_all(b"still here").unwrap();
        assert_eq!(child.wait_with_output().unwrap().stdout, b"still here");
    });
}

static_assertions::assert_impl_all!(Command: Send, Sync);
static_assertions::assert_impl_all!(Stdio: Send, Sync);
static_assertions::assert_impl_all!(gopark::process::Child: Send, Sync);
