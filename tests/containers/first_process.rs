//! PID 1, against which the kernel takes no default action for a signal. `tests/fs` has signal subscriptions there.

use crate::confine::as_pid_1;
use crate::support::child::{endings, ends_with, runtime};
use crate::work::{self, is_silent};
use gopark::Chan;
use std::hint::black_box;

#[test]
fn all_works() {
    is_silent(|| as_pid_1(work::everything));
}

#[test]
fn a_deadlock_is_reported_and_ends_it() {
    ends_with(2, &["deadlock", "chan receive"], || as_pid_1(|| _ = runtime().run(|| Chan::<()>::new(0).recv())));
}

#[test]
fn a_stack_overflow_is_reported_and_ends_it() {
    fn recurse() {
        if black_box(true) {
            recurse();
        }
        black_box([0u8; 64]);
    }
    for ending in endings(&[], || as_pid_1(|| runtime().run(recurse))) {
        // SIGABRT does nothing here, so `abort` goes on to a fault of the C library's choice.
        assert!(ending.status > 128 && ending.text.matches("stack overflow in").count() == 1, "{}", ending.text);
    }
}
