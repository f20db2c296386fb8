//! The standard descriptors, each in a child process that inherits it.

use crate::fixtures::{Scratch, is_full, is_nonblocking, pattern, set_nonblocking, terminal};
use crate::support::{alone, in_child, runtime, wait_until, watchdog};
use gopark::fs::{self, is_closed};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::process::Output;
use std::thread;
use std::time::{Duration, Instant};

const TEN_MB: usize = 10_000_000;

fn assert_success(output: &Output) {
    assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}

/// The pipe starts as `before`. Once the child has filled it, the parent makes it `after`, and reads.
fn ten_megabytes_to_a_slow_pipe(before: bool, after: bool) {
    let mut parent = None;
    let output = in_child(
        |command| {
            let (mut reader, writer) = io::pipe().unwrap();
            set_nonblocking(&writer, before);
            let kept = writer.try_clone().unwrap();
            parent = Some(thread::spawn(move || {
                wait_until(|| is_full(&kept));
                assert_eq!(is_nonblocking(&kept), before);
                set_nonblocking(&kept, after);
                // The test harness prints a heading first, in which there is no zero.
                let mut received = vec![1; TEN_MB];
                while received[0] != 0 {
                    reader.read_exact(&mut received[..1]).unwrap();
                }
                received[1..].chunks_mut(3000).for_each(|chunk| reader.read_exact(chunk).unwrap());
                assert!(received == pattern(TEN_MB));
                kept
            }));
            command.stdout(writer)
        },
        || runtime(1).run(|| fs::stdout().write_all(&pattern(TEN_MB)).unwrap()),
    );
    assert_success(&output);
    assert_eq!(is_nonblocking(&watchdog(|| parent.unwrap().join().unwrap())), after);
}

#[test]
fn a_slow_blocking_stdout_gets_every_byte_and_keeps_its_flags() {
    ten_megabytes_to_a_slow_pipe(false, false);
}

#[test]
fn a_slow_nonblocking_stdout_gets_every_byte_and_keeps_its_flags() {
    ten_megabytes_to_a_slow_pipe(true, true);
}

#[test]
fn a_stdout_whose_flags_another_process_changes_gets_every_byte() {
    ten_megabytes_to_a_slow_pipe(false, true);
}

#[test]
fn stdin_on_a_terminal_takes_a_deadline_and_a_close() {
    let (_keyboard, inner) = terminal();
    let output = in_child(
        |command| command.stdin(inner.try_clone().unwrap()),
        || {
            runtime(1).run(|| {
                assert!(fs::stdin().is_terminal());
                fs::stdin().set_deadline(Some(Instant::now() + Duration::from_millis(2))).unwrap();
                assert_eq!(fs::stdin().read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
                fs::stdin().set_deadline(None).unwrap();
                let parked = gopark::go(|| fs::stdin().read(&mut [0]));
                gopark::yield_now();
                fs::stdin().close().unwrap();
                assert!(is_closed(&parked.join().unwrap().unwrap_err()));
            })
        },
    );
    assert_success(&output);
    assert!(!is_nonblocking(&inner));
}

#[test]
fn stdin_from_a_file_can_be_copied_to_stderr() {
    let mut dir = None;
    let output = in_child(
        |command| {
            let path = dir.insert(Scratch::new()).join("input");
            fs::write(&path, "from a file").unwrap();
            command.stdin(std::fs::File::open(path).unwrap())
        },
        || drop(io::copy(&mut fs::stdin(), &mut fs::stderr())),
    );
    assert_success(&output);
    assert_eq!(output.stderr, b"from a file");
}

#[test]
fn closing_stdin_never_frees_its_number() {
    alone(|| {
        fs::stdin().close().unwrap();
        assert_ne!(std::fs::File::open("/dev/null").unwrap().as_raw_fd(), 0);
        assert_eq!(fs::stdin().as_fd().as_raw_fd(), 0);
    });
}

#[test]
fn a_terminal_that_has_been_read_keeps_its_flags() {
    let (keyboard, inner) = terminal();
    let mut keyboard = std::fs::File::from(keyboard);
    let output = in_child(
        |command| {
            keyboard.write_all(b"a\nb\nc\nd\n").unwrap();
            command.stdin(inner.try_clone().unwrap())
        },
        || {
            let duplicate = fs::File::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
            for mut terminal in [fs::stdin(), duplicate, fs::File::open("/dev/stdin").unwrap()] {
                assert_eq!(terminal.read(&mut [0; 8]).unwrap(), 2);
                assert!(!is_nonblocking(&0));
            }
            let mut polled = gopark::net::Polled::new(io::stdin()).unwrap();
            assert_eq!(polled.read(&mut [0; 8]).unwrap(), 2);
            polled.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
            assert_eq!(polled.read(&mut [0; 8]).unwrap_err().kind(), ErrorKind::TimedOut);
        },
    );
    assert_success(&output);
    assert!(!is_nonblocking(&inner));
}
