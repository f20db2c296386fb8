//! `gopark::test` fails on what a plain run lets pass, and on nothing else.

use crate::support::{in_child, in_mode, watchdog};
use gopark::time::{self, Duration};
use gopark::{Builder, Chan, GoBuilder, Runtime, go, yield_now};
use std::panic::{self, AssertUnwindSafe};
use std::thread;

fn builder(timeout: Duration) -> Builder {
    in_mode(Runtime::builder()).test_timeout(timeout)
}

#[track_caller]
fn assert_fails(timeout: Duration, main: impl FnOnce() + Send, words: &[&str]) {
    let outcome = watchdog(|| panic::catch_unwind(AssertUnwindSafe(|| builder(timeout).test(main))));
    let message = *outcome.expect_err("the test passed").downcast::<String>().unwrap();
    words.iter().for_each(|word| assert!(message.contains(word), "no {word:?} in: {message}"));
}

fn start(name: &str, f: impl FnOnce() + Send + 'static) {
    GoBuilder::new().name(name).go(f).unwrap();
}

fn wait_for_ever() {
    Chan::<()>::new(0).recv();
}

#[test]
fn a_good_test_may_borrow_join_a_panic_and_leave_work_that_is_about_to_end() {
    let borrowed = [6, 7];
    let product = watchdog(|| {
        gopark::test(|| {
            go(|| panic!("joined")).join().unwrap_err();
            let panics = go(|| panic!("joined by a thread"));
            thread::spawn(|| panics.join().unwrap_err()).join().unwrap();
            go(yield_now);
            borrowed[0] * borrowed[1]
        })
    });
    assert_eq!(product, 42);
}

#[test]
fn the_panic_of_main_is_passed_on() {
    assert_fails(Duration::MAX, || panic!("{}", 6 * 7 + std::hint::black_box(0)), &["42"]);
}

#[test]
fn a_panic_that_nobody_joins_fails_it_even_after_main() {
    assert_fails(Duration::MAX, || start("rash", || panic!("oh no")), &["nobody joined", "\"rash\"", "oh no"]);
}

#[test]
fn a_goroutine_that_is_left_over_fails_it() {
    assert_fails(Duration::MAX, || start("idler", wait_for_ever), &["left over", "\"idler\" [chan receive"]);
}

#[test]
fn a_deadlock_fails_it_before_the_time_out_and_names_the_panic_behind_it() {
    let main = || {
        start("producer", || panic!("oh no"));
        wait_for_ever();
    };
    // Alone, since other tests' work in the background might be what it waits for.
    crate::support::alone(|| {
        assert_fails(Duration::from_secs(10), main, &["hangs", "deadlock", "oh no", "\"main\" [chan receive"]);
    });
}

#[test]
fn a_main_that_never_ends_fails_it() {
    assert_fails(Duration::from_millis(200), || time::sleep(Duration::MAX), &["hangs", "200ms", "\"main\""]);
}

#[test]
fn a_hang_does_not_unwind_past_what_main_has_borrowed() {
    let output = in_child(
        |command| command,
        || {
            let borrowed = Chan::<()>::new(0);
            let _ =
                panic::catch_unwind(AssertUnwindSafe(|| builder(Duration::from_millis(200)).test(|| borrowed.recv())));
        },
    );
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains("hangs") && stderr.contains("\"main\""), "{output:?}");
}
