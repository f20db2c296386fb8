//! A program that can get no further says why, even where no deadlock can be proved.

use crate::support::build;
use crate::support::child::{ends_with, runtime, say};
use gopark::sync::WaitGroup;
use gopark::{Chan, Runtime, debug, fs, go, scope, time};
use std::io::Write;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

fn panic_in_a_scope_whose_child_waits_for_it() {
    let jobs = Chan::<()>::new(0);
    scope(|s| {
        s.go(|| jobs.recv());
        panic!("no jobs today");
    })
}

#[test]
fn a_panic_that_a_scope_holds_up_ends_the_process_if_panics_do() {
    ends_with(2, &["panicked: no jobs today, and waits for"], || {
        build(Runtime::builder().exit_on_panic(true).detect_deadlock(false)).run(|| {
            go(panic_in_a_scope_whose_child_waits_for_it).join().unwrap();
        })
    });
}

#[test]
fn a_panic_that_a_scope_holds_up_shows_in_a_dump() {
    ends_with(0, &[], || {
        runtime().run(|| {
            go(panic_in_a_scope_whose_child_waits_for_it);
            while !debug::dump().contains("  panicked: no jobs today") {
                time::sleep(Duration::from_millis(100));
            }
        })
    });
}

#[test]
fn a_runtime_that_is_stuck_at_the_thread_cap_says_so_with_a_dump() {
    let output = crate::support::in_child(
        |command| command,
        || {
            // The report comes on standard error, so that is where this waits for it.
            let (reader, writer) = std::io::pipe().unwrap();
            nix::unistd::dup2_stderr(&writer).unwrap();
            let (runtime, (_release, released)) = (build(Runtime::builder().max_threads(1)), mpsc::channel::<()>());
            runtime.go(move || (go(|| say("never")), released.recv()));
            let lines = std::io::BufRead::lines(std::io::BufReader::new(reader)).map(Result::unwrap);
            lines.take_while(|line| !line.contains("not started")).for_each(|line| println!("{line}"));
        },
    );
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("every thread is held up, and max_threads is 1") && text.contains("[running]"), "{text}");
}

/// `env_logger` and `tracing`'s writers hold a std lock while they write. With one thread, a goroutine that
/// parked there would leave the next to block that thread for ever.
#[test]
fn logging_under_a_std_lock_needs_no_second_thread() {
    static LOG: Mutex<()> = Mutex::new(());
    ends_with(0, &[], || {
        build(Runtime::builder().procs(1).max_threads(1)).run(|| {
            let group = WaitGroup::new();
            for _ in 0..10 {
                group.go(|| {
                    // Long enough to be asked to yield.
                    let start = time::now();
                    while time::since(start) < Duration::from_millis(20) {
                        let _log = LOG.lock().unwrap();
                        fs::stdout().write_all(b"a line\n").unwrap();
                    }
                });
            }
            group.wait();
        })
    });
}
