//! Turning tracing on, getting the file, and `schedtrace`.

use crate::support::{build, in_child, runtime, wait_until};
use crate::trace::{Scratch, Trace};
use gopark::{Chan, Runtime, go, time};
use serde_json::json;
use std::io::ErrorKind;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{env, fs};

#[test]
fn a_bad_file_or_size_fails_at_the_start_with_the_reason() {
    let scratch = Scratch::new();
    let refusal = |name: &str| Runtime::builder().trace(scratch.0.join(name)).build_thread_per_goroutine().unwrap_err();
    for name in ["trace.txt", "trace", "trace.json.gz"] {
        let error = refusal(name);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(name) && error.to_string().contains(".json or .html"), "{error}");
    }
    assert_eq!(fs::read_dir(&scratch.0).unwrap().count(), 0);
    let error = refusal("missing/trace.json");
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains("missing/trace.json"), "{error}");
    fs::create_dir(scratch.0.join("folder.html")).unwrap();
    assert_eq!(refusal("folder.html").kind(), ErrorKind::IsADirectory);
    for events in [0, usize::MAX] {
        let error = Runtime::builder().trace_events(events).build_thread_per_goroutine().unwrap_err();
        assert!(error.to_string().contains("trace_events"), "{error}");
    }
}

#[test]
fn the_variable_turns_it_on_as_people_type_it() {
    let output = |scratch: &Scratch| scratch.0.join("Out.JSON");
    let mut scratch = None;
    let ended = in_child(
        |child| {
            let path = output(scratch.insert(Scratch::new()));
            child.env("GOPARK_TRACE", format!(" {} ", path.display())).env("GOPARK_DEBUG", "TraceEvents = 5")
        },
        || runtime(2).run(|| go(|| ()).join().unwrap()),
    );
    assert!(ended.status.success(), "{ended:?}");
    assert_eq!(Trace::read(&output(&scratch.unwrap())).events.len(), 5);
}

#[test]
fn an_old_trace_stays_until_there_is_a_new_one_and_runtimes_do_not_share_a_file() {
    let scratch = Scratch::new();
    let path = scratch.0.join("trace.json");
    fs::write(&path, "old").unwrap();
    let [first, second] = [(); 2].map(|()| build(Runtime::builder().trace(&path)));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(first.write_trace().unwrap(), path);
    assert_eq!(second.write_trace().unwrap(), scratch.0.join("trace.2.json"));
    let handle = first.handle();
    drop(first);
    assert!(handle.write_trace().unwrap_err().to_string().contains("dropped"));
    assert_eq!(build(Runtime::builder().trace(&path)).write_trace().unwrap(), path);
    assert!(runtime(1).write_trace().unwrap_err().to_string().contains("GOPARK_TRACE"));
}

/// Runs `body` in a child that is traced, and ends with `status` without dropping its runtime.
fn trace_of_child(status: i32, body: impl FnOnce()) -> Trace {
    let mut scratch = None;
    let ended = in_child(|child| child.env("GOPARK_TRACE", scratch.insert(Scratch::new()).0.join("t.json")), body);
    assert_eq!(ended.status.code(), Some(status), "{ended:?}");
    Trace::read(&scratch.unwrap().0.join("t.json"))
}

#[test]
fn sigquit_writes_the_trace_of_a_server() {
    let trace = trace_of_child(0, || {
        let runtime = runtime(1);
        runtime.run(|| time::sleep(Duration::from_millis(1)));
        // SAFETY: it takes no pointer.
        unsafe { libc::raise(libc::SIGQUIT) };
        let path = env::var("GOPARK_TRACE").unwrap();
        wait_until(|| serde_json::from_slice::<serde_json::Value>(&fs::read(&path).unwrap()).is_ok());
        std::mem::forget(runtime);
    });
    trace.assert_has([json!({ "kind": "spawn", "name": "main" })]);
}

#[test]
fn a_fatal_panic_writes_the_trace() {
    let trace = trace_of_child(2, || {
        build(Runtime::builder().exit_on_panic(true)).run(|| {
            go(|| panic!("on purpose"));
            Chan::<()>::new(0).recv();
        });
    });
    assert_eq!(trace.count(json!({ "kind": "spawn" })), 2);
}

#[test]
fn a_fatal_panic_after_the_last_write_reports_only_itself() {
    let mut scratch = None;
    let ended = in_child(
        |child| child.env("GOPARK_TRACE", scratch.insert(Scratch::new()).0.join("t.json")),
        || {
            let (runtime, step) = (build(Runtime::builder().exit_on_panic(true)), Arc::new(Barrier::new(2)));
            let same_step = step.clone();
            runtime.go(move || {
                same_step.wait();
                same_step.wait();
                panic!("on purpose");
            });
            step.wait();
            drop(runtime);
            step.wait();
            step.wait();
        },
    );
    let errors = String::from_utf8_lossy(&ended.stderr);
    assert!(ended.status.code() == Some(2) && !errors.contains("no trace"), "{ended:?}");
}

#[test]
fn schedtrace_prints_gos_line_even_while_idle() {
    let ended = in_child(
        |child| child.env("GOPARK_DEBUG", "schedtrace=5"),
        || {
            let (mut lines, sink) = std::io::pipe().map(|(from, to)| (std::io::BufReader::new(from), to)).unwrap();
            // SAFETY: both descriptors are open.
            unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&sink), 2) };
            let _runtime = runtime(3);
            let mut line = String::new();
            for _ in 0..4 {
                std::io::BufRead::read_line(&mut lines, &mut line).unwrap();
            }
            print!("\n{line}");
        },
    );
    let text = String::from_utf8(ended.stdout).unwrap();
    let lines: Vec<_> = text.lines().filter(|line| line.starts_with("SCHED ")).collect();
    assert_eq!(lines.len(), 4, "{text}");
    for line in lines {
        assert!(line.contains(" gomaxprocs=3 "), "{line}");
        let shape = "SCHED ms: gomaxprocs= idleprocs= threads= spinningthreads= needspinning= idlethreads= runqueue= \
                     [    ] schedticks=[    ]";
        assert_eq!(line.replace(char::is_numeric, ""), shape);
    }
}
