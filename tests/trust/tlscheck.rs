//! `GOPARK_DEBUG=tlscheck=1`.

use crate::support::child::{Ending, endings, killed_by};
use crate::support::lean;
use gopark::time::{self, Duration};
use gopark::{Chan, GoBuilder, Runtime, blocking, defer, go, lock_os_thread, yield_now};
use std::cell::Cell;
use std::hint::black_box;
use std::thread;

thread_local!(static COUNT: Cell<u32> = const { Cell::new(0) });

fn runtime() -> Runtime {
    lean(Runtime::builder()).build().unwrap()
}

fn checked(body: impl FnOnce()) -> [Ending; 3] {
    endings(&[("GOPARK_DEBUG", "tlscheck=1")], body)
}

#[track_caller]
fn passes(body: impl FnOnce()) {
    for ending in checked(body) {
        ending.expect(0, &[]);
    }
}

#[inline(never)]
fn hold_a_borrow_across_parks() {
    COUNT.with(|count| {
        count.set(7);
        yield_now();
        time::sleep(Duration::from_millis(1));
        assert_eq!(black_box(count).get(), 7);
    });
    // Or this would be a tail call, and leave no frame for the report to show.
    black_box(());
}

#[test]
fn a_held_borrow_is_reported_with_the_goroutine_and_the_place() {
    let builder = GoBuilder::new().name("careless");
    for ending in checked(|| runtime().run(|| builder.go(hold_a_borrow_across_parks).unwrap().join().unwrap())) {
        let what = "a thread-local was used after its goroutine moved";
        let who = "\"careless\", spawned at tests/trust/tlscheck.rs:";
        // musl's return from a signal handler cannot be unwound through.
        let place = if cfg!(target_env = "musl") { "" } else { "hold_a_borrow_across_parks" };
        ending.expect(killed_by(libc::SIGABRT), &[what, who, "The use was at:", place]);
    }
}

#[test]
fn clean_code_is_left_alone_though_it_moves_at_every_park() {
    #[inline(never)]
    fn count_here() -> u32 {
        COUNT.replace(COUNT.get() + 1)
    }
    passes(|| {
        runtime().run(|| {
            let chan = Chan::new(0);
            let sender = chan.sender();
            go(move || (0..50).try_for_each(|number| sender.send(number)));
            for number in 0..50 {
                assert_eq!(chan.recv(), Some(number));
                yield_now();
                assert_eq!(count_here(), 0);
            }
        })
    });
}

#[test]
fn a_locked_goroutine_is_exempt_until_it_unlocks() {
    let unlock_and_go_on = || {
        let lock = lock_os_thread();
        hold_a_borrow_across_parks();
        drop(lock);
        crate::support::child::say("unlocked");
        hold_a_borrow_across_parks();
    };
    for ending in checked(|| runtime().run(unlock_and_go_on)) {
        ending.expect(killed_by(libc::SIGABRT), &["unlocked", "a thread-local was used"]);
    }
}

#[test]
fn goroutines_that_keep_their_thread_locals_are_left_alone() {
    passes(|| {
        Runtime::thread_per_goroutine().unwrap().run(hold_a_borrow_across_parks);
        gopark::run(hold_a_borrow_across_parks);
        runtime().run(|| {
            GoBuilder::new().own_thread(true).go(hold_a_borrow_across_parks).unwrap().join().unwrap();
            blocking(hold_a_borrow_across_parks);
        });
    });
}

#[test]
fn an_unwinding_goroutine_is_left_alone() {
    passes(|| {
        let runtime = runtime();
        let unwinder = runtime.go(|| {
            defer!({
                hold_a_borrow_across_parks();
                assert!(thread::panicking());
            });
            std::panic::resume_unwind(Box::new(()));
        });
        assert!(unwinder.join().is_err());
    });
}
