//! A panic stays in its goroutine.

use crate::fixtures::*;
use crate::support::{self, in_child, on_all_procs, untidy, with_each_runtime};
use gopark::sync::WaitGroup;
use gopark::{GoBuilder, Runtime, blocking, go, time, yield_now};
use std::{panic, thread};

#[inline(never)] // It reads a thread-local, and its callers park.
fn is_panicking() -> bool {
    thread::panicking()
}

#[test]
fn join_returns_the_payload_after_destructors_have_run() {
    on_all_procs(|| {
        let dropped = Count::default();
        let handle = go(with!(dropped => {
            let _guard = dropped.add_on_drop();
            yield_now();
            panic::panic_any(42)
        }));
        assert_eq!(handle.join().unwrap_err().downcast_ref(), Some(&42));
        assert_eq!(dropped.get(), 1);
    });
}

#[test]
fn run_passes_a_panic_on_and_the_runtime_still_works() {
    with_each_runtime(|runtime| {
        let payload = panic::catch_unwind(|| runtime.run(|| panic::panic_any(42))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&42));
        assert_eq!(runtime.run(|| 1), 1);
    });
}

#[test]
fn the_report_names_the_goroutine() {
    let body = || support::on_procs(1, || drop(GoBuilder::new().name("baker").go(|| panic!("burnt")).unwrap().join()));
    let output = in_child(|command| command, body);
    let text = stderr(&output);
    let is_report = |line: &str| ["goroutine ", "baker", file!(), "burnt"].iter().all(|part| line.contains(part));
    assert!(output.status.success() && text.lines().any(is_report), "{text}");
}

#[test]
fn exit_on_panic_ends_the_process_as_go_does() {
    let body = || {
        let runtime = support::build(Runtime::builder().exit_on_panic(true));
        assert!(panic::catch_unwind(|| runtime.run(|| panic!("passed on"))).is_err());
        runtime.go(|| panic!("the last straw"));
        time::sleep(HOUR);
    };
    let output = in_child(|command| command, body);
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("the last straw"));
}

#[test]
fn a_wait_group_counts_a_goroutine_that_panics() {
    untidy(|| {
        let group = WaitGroup::new();
        group.go(|| panic!("on purpose"));
        assert!(group.wait_timeout(HOUR));
    });
}

#[test]
fn a_panic_in_the_destructor_of_an_unclaimed_result_is_contained() {
    untidy(|| {
        let detached = Count::default();
        drop(go(with!(detached => {
            detached.park_until(1);
            OnDrop(|| panic!("on purpose"))
        })));
        detached.add();
        support::wait_until(|| stats().goroutines == 1);
        assert!(!join_all(go_many(50, |_| is_panicking())).contains(&true));
    });
}

#[test]
fn a_panic_ends_a_blocking_call() {
    // With one thread, a wait that still blocked it would never end.
    support::watchdog(|| {
        capped(1).run(|| {
            assert!(panic::catch_unwind(|| blocking(|| panic!("on purpose"))).is_err());
            assert_eq!(go(|| 1).join().unwrap(), 1);
        });
    });
}

#[test]
fn a_destructor_that_parks_while_unwinding_shows_the_panic_to_nobody_else() {
    untidy(|| {
        let views = Count::default();
        let unwinders = go_many(3, {
            let views = views.clone();
            move |_| {
                let _guard = OnDrop(|| {
                    for _ in 0..10 {
                        assert!(!go(is_panicking).join().unwrap());
                        time::sleep(MILLISECOND / 10);
                        yield_now();
                        assert!(is_panicking());
                        views.add();
                    }
                });
                panic!("on purpose");
            }
        });
        while !unwinders.iter().all(|unwinder| unwinder.is_finished()) {
            assert!(!is_panicking());
            yield_now();
        }
        assert_eq!(views.get(), 30);
    });
}
