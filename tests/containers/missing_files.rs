//! No `/proc`, `/sys` or `/dev`.

use crate::confine::{hide, use_one_processor};
use crate::support::child::{ends_with, runtime};
use crate::support::{build, wait_until};
use crate::trace::Trace;
use crate::work::{self, is_silent};
use gopark::Runtime;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{hint, thread};

#[test]
fn all_works_without_proc_and_sys() {
    is_silent(|| {
        hide("/proc");
        hide("/sys");
        work::everything();
    });
}

#[test]
fn all_works_without_dev() {
    is_silent(|| {
        hide("/dev");
        work::everything();
    });
}

#[test]
fn without_proc_a_goroutine_that_waits_for_a_thread_is_no_deadlock() {
    is_silent(|| {
        hide("/proc");
        let chan = gopark::Chan::new(0);
        let sender = chan.sender();
        // Long enough for the search to come by twice.
        thread::spawn(move || (thread::sleep(Duration::from_millis(400)), sender.send(())));
        runtime().run(|| chan.recv());
    });
}

/// Runs goroutines that often wait for their one processor, since a plain thread wants it too.
fn crowded(builder: gopark::Builder) {
    hide("/proc");
    use_one_processor();
    let (runtime, is_over, mut rounds) = (build(builder.procs(1)), AtomicBool::new(false), 0..15);
    thread::scope(|s| {
        s.spawn(|| {
            while !is_over.load(Relaxed) {
                hint::spin_loop();
            }
        });
        gopark::defer!(is_over.store(true, Relaxed));
        runtime.run(|| work::take_turns(|| rounds.next().is_none()));
    });
}

#[test]
fn without_proc_a_thread_that_waits_for_a_processor_is_not_taken_to_sleep() {
    ends_with(0, &[], || {
        let mut starts = HashMap::new();
        for event in Trace::written_by(|path| crowded(Runtime::builder().trace(path))).events {
            let (p, nanos) = (event["p"].as_u64(), event["t"].as_u64().unwrap());
            if event["kind"] == "run" {
                starts.insert(p, nanos);
            } else if event["kind"] == "retake" && event["why"] == "asleep" {
                // After that long it loses its P with /proc too.
                let held = Duration::from_nanos(nanos - starts[&p]);
                assert!(held >= Duration::from_millis(20), "retaken after {held:?}");
            }
        }
        assert!(!starts.is_empty());
    });
}

#[test]
fn without_proc_a_thread_that_waits_for_a_processor_is_not_reported() {
    is_silent(|| crowded(Runtime::builder().report_retakes(true)));
}

#[test]
fn without_proc_a_goroutine_that_stays_blocked_is_reported() {
    ends_with(0, &["spawned at tests/containers/missing_files.rs", "lost its P"], || {
        hide("/proc");
        let runtime = build(Runtime::builder().procs(1).report_retakes(true));
        let (handle, (report, has_begun)) = (runtime.handle(), mpsc::channel());
        runtime.go(move || {
            // On a loaded machine it may lose a P before it has begun, and that is nobody's fault.
            while handle.stats().threads_without_proc > 0 {
                gopark::yield_now();
            }
            report.send(()).unwrap();
            thread::sleep(Duration::MAX);
        });
        has_begun.recv().unwrap();
        wait_until(|| runtime.stats().threads_without_proc > 0);
    });
}
