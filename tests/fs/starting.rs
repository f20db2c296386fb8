//! What starting a child costs, what the child is given, and what a failure says.

use crate::fixtures::{Scratch, printed_by, set_limit, shell};
use crate::support::{PROCS, alone, in_child, on_all_procs, runtime};
use gopark::fs::{self, Permissions};
use gopark::process::{Command, Stdio};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn write_program(path: &std::path::Path, text: &str) {
    // By a child, or another test's child could be holding it open for writing when it is run.
    assert!(shell("printf %s \"$1\" > \"$0\"").arg(path).arg(text).status().unwrap().success());
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux avoids the fork")]
fn a_child_gets_the_original_limit_without_a_fork() {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    alone(|| {
        set_limit(libc::RLIMIT_NOFILE as _, 200);
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::pthread_atfork(Some(count), None, None) };
        for procs in PROCS {
            runtime(procs).run(|| {
                assert_eq!(printed_by(&mut shell("ulimit -n")), "200");
                let mut command = Command::new("sh");
                command.args(["-c", "ulimit -n"]).env("PATH", "/nowhere:/bin").current_dir("/").process_group(0);
                assert_eq!(printed_by(command.stdin(fs::pipe().unwrap().0).stderr(std::io::stderr())), "200");
            });
        }
        assert_eq!(FORKS.load(Relaxed), 0);
    });
}

#[test]
fn a_failure_to_start_names_what_was_missing() {
    let dir = Scratch::new();
    write_program(&dir.join("script"), "#!/no/such/interpreter\n");
    on_all_procs(|| {
        let check = |command: &mut Command, start: &str| {
            let error = command.spawn().unwrap_err();
            assert!(error.to_string().starts_with(&format!("{start}: No such file")), "{error}");
            assert_eq!(error.kind(), ErrorKind::NotFound);
        };
        check(&mut Command::new("/no/such/program"), r#"start "/no/such/program""#);
        check(&mut Command::new("no-such-program"), r#"start "no-such-program": search PATH"#);
        check(shell("").current_dir("/no/such/folder"), r#"start "/bin/sh": chdir "/no/such/folder""#);
        check(Command::new("./script").current_dir(dir.join("")), r#"start "./script": load its interpreter"#);
    });
}

const STDIN_IS_NULL: &str = "test -c /dev/fd/0 && cat; echo $?";

#[test]
fn a_stdin_that_was_closed_at_the_start_is_null_to_children() {
    let close_stdin = || {
        // SAFETY: nothing in the forked child uses it.
        unsafe { libc::close(0) };
        Ok(())
    };
    let output = in_child(
        // SAFETY: the hook makes one system call.
        |command| unsafe { command.pre_exec(close_stdin) },
        || runtime(1).run(|| assert_eq!(printed_by(shell(STDIN_IS_NULL).stdin(Stdio::inherit())), "0")),
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// So it is in a program whose `main` is not Rust's. A descriptor of the runtime's then takes the number.
#[test]
fn a_stdin_that_std_has_not_reopened_is_null_to_children() {
    alone(|| {
        // SAFETY: nothing in this process uses it.
        unsafe { libc::close(0) };
        on_all_procs(|| assert_eq!(printed_by(shell(STDIN_IS_NULL).stdin(Stdio::inherit())), "0"));
    });
}

#[test]
fn a_stdin_that_the_program_has_closed_is_null_to_children() {
    alone(|| {
        fs::stdin().close().unwrap();
        on_all_procs(|| assert_eq!(printed_by(shell(STDIN_IS_NULL).stdin(Stdio::inherit())), "0"));
    });
}

/// One command for each way of making the process.
fn each_way(script: &str) -> [Command; 2] {
    let mut forked = shell(script);
    // SAFETY: the hook does nothing.
    unsafe { forked.pre_exec(|| Ok(())) };
    [shell(script), forked]
}

#[test]
fn a_child_sees_what_a_hook_puts_in_its_environment() {
    let mut command = shell("echo $FROM_HOOK");
    // SAFETY: the forked child has one thread, and the string lasts.
    unsafe {
        command.pre_exec(|| {
            libc::putenv(c"FROM_HOOK=yes".as_ptr().cast_mut());
            Ok(())
        })
    };
    alone(|| assert_eq!(command.output().unwrap().stdout, b"yes\n"));
}

#[test]
fn the_search_passes_over_what_cannot_be_run() {
    let dir = Scratch::new();
    ["denied", "good"].into_iter().for_each(|name| fs::create_dir(dir.join(name)).unwrap());
    fs::write(dir.join("denied/tool"), "").unwrap();
    write_program(&dir.join("good/tool"), "#!/bin/sh\necho found");
    write_program(&dir.join("good/text"), "echo found");
    on_all_procs(|| {
        let run = |name, path| Command::new(name).env("PATH", path).current_dir(dir.join("")).output();
        assert_eq!(run("tool", "missing:denied/tool:denied:good").unwrap().stdout, b"found\n");
        assert_eq!(run("tool", "denied:missing").unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(run("", "good").unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(gopark::os_error(&run("text", "good").unwrap_err()), Some(libc::ENOEXEC));
        assert_eq!(printed_by(Command::new("env").env_clear().env("A", "=")), "A==");
        for command in
            [shell("").arg("\0"), shell("").arg0("\0"), shell("").env("A", "\0"), shell("").current_dir("\0")]
        {
            assert_eq!(command.spawn().unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    });
}

/// Alone, so that the descriptors lie on the very numbers that they are to fill.
#[test]
fn extra_files_arrive_in_order_and_hide_no_failure() {
    alone(|| {
        for mut command in each_way("for n in 3 4 5 6 7 8 9; do echo $n >&$n; done") {
            let (readers, writers): (Vec<_>, Vec<_>) = (0..40).map(|_| std::io::pipe().unwrap()).unzip();
            writers.into_iter().rev().for_each(|writer| _ = command.extra_file(writer));
            assert!(command.status().unwrap().success());
            assert_eq!(command.current_dir("/no/such/folder").spawn().unwrap_err().kind(), ErrorKind::NotFound);
            assert_eq!(command.exec().kind(), ErrorKind::InvalidInput);
            drop(command);
            let written = readers.into_iter().rev().map(|reader| std::io::read_to_string(reader).unwrap());
            assert_eq!(written.take(8).collect::<Vec<_>>(), ["3\n", "4\n", "5\n", "6\n", "7\n", "8\n", "9\n", ""]);
        }
    });
}

#[test]
fn a_listener_can_be_an_extra_file() {
    on_all_procs(|| {
        let listener = gopark::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(shell("test -S /dev/fd/3").extra_file(listener.clone()).status().unwrap().success());
        assert!(crate::fixtures::is_nonblocking(&listener));
    });
}

#[test]
fn stderr_can_join_stdout_in_order() {
    on_all_procs(|| {
        for mut command in each_way("echo 1; echo 2 >&2; echo 3") {
            assert_eq!(printed_by(command.stderr_to_stdout()), "1\n2\n3");
            assert_eq!(printed_by(command.stdout(std::process::Stdio::piped())), "1\n2\n3");
            assert_eq!(command.stderr(Stdio::piped()).output().unwrap().stderr, b"2\n");
        }
    });
}

#[test]
fn a_child_ignores_what_we_do_but_for_sigpipe() {
    alone(|| {
        // SAFETY: no handler is named.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        let _handled = gopark::signal::notify(&[gopark::signal::Signal::Terminate]).unwrap();
        on_all_procs(|| {
            for (name, end) in [("HUP", None), ("PIPE", Some(libc::SIGPIPE)), ("TERM", Some(libc::SIGTERM))] {
                for mut command in each_way(&format!("kill -{name} $$")) {
                    assert_eq!(command.status().unwrap().signal(), end);
                }
            }
        });
    });
}

#[test]
fn ids_are_set_or_their_refusal_is_named() {
    on_all_procs(|| match shell("echo $(id -u) $(id -G)").current_dir("/").uid(4321).gid(1234).output() {
        Ok(output) => assert_eq!(output.stdout, b"4321 1234\n"),
        Err(error) => assert!(error.to_string().starts_with(r#"start "/bin/sh": setgid: "#), "{error}"),
    });
}

#[test]
fn failed_starts_leave_no_zombie_and_no_descriptor() {
    alone(|| {
        let before = crate::support::process::descriptors();
        // SAFETY: the hook makes no call.
        let error = unsafe { shell("").pre_exec(|| Err(std::io::Error::from_raw_os_error(libc::EDOM))).output() };
        assert_eq!(gopark::os_error(&error.unwrap_err()), Some(libc::EDOM));
        Command::new("no-such-program").output().unwrap_err();
        assert_eq!(crate::support::process::descriptors(), before);
        // SAFETY: no status is asked for.
        assert_eq!(unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) }, -1);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn output_needs_no_dev_null() {
    alone(|| {
        let mount = |path: &std::ffi::CStr, flags| {
            // SAFETY: each string ends in a NUL.
            unsafe { libc::mount(c"none".as_ptr(), path.as_ptr(), c"tmpfs".as_ptr(), flags, std::ptr::null()) == 0 }
        };
        // SAFETY: it changes only what this thread, and those that it starts, can see.
        let is_apart = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0 && mount(c"/", libc::MS_REC | libc::MS_PRIVATE);
        if !(is_apart && mount(c"/dev", 0)) {
            return eprintln!("skipped: this process may not hide /dev");
        }
        on_all_procs(|| {
            assert_eq!(printed_by(&mut shell("cat; test -e /dev/null; echo $?")), "1");
            let error = shell("").stdout(Stdio::null()).spawn().unwrap_err();
            assert!(error.to_string().starts_with(r#"start "/bin/sh": open "/dev/null": "#), "{error}");
        });
    });
}
