//! `Context`.

use crate::fixtures::*;
use crate::heap::assert_flat;
use crate::support::{alone, on_all_procs, on_procs, untidy, watchdog};
use crate::tools::*;
use gopark::chan::TryRecvError;
use gopark::context::Context;
use gopark::context::Error::{self, Canceled, DeadlineExceeded};
use gopark::sync::Semaphore;
use gopark::time::{self, Duration};
use gopark::{Chan, go, net, select};
use std::io;

/// How `context` has ended, on which its channel and its error must agree.
#[track_caller]
fn ending(context: &Context) -> Option<Error> {
    assert_eq!(context.done().try_recv() == Err(TryRecvError::Disconnected), context.err().is_some());
    assert_eq!(context.done().is_closed(), context.check().is_err());
    context.err()
}

fn cause(context: &Context) -> String {
    context.cause().unwrap().to_string()
}

#[test]
fn the_background_has_no_end_no_deadline_and_no_value() {
    let context = Context::background();
    assert_eq!((ending(&context), context.deadline(), context.value::<u8>()), (None, None, None));
    assert!(context.cause().is_none());
}

#[test]
fn cancelling_ends_the_descendants_and_nothing_else() {
    let (root, _cancel) = Context::background().with_cancel();
    let ((parent, cancel), (sibling, _cancel)) = (root.with_cancel(), root.with_cancel());
    let (child, _cancel) = parent.with_value(1).with_timeout(HOUR);
    let (apart, _cancel) = child.without_cancel().with_cancel();
    cancel.cancel();
    let (latecomer, _cancel) = child.with_timeout(Duration::ZERO);
    assert_eq!([&parent, &child, &latecomer].map(ending), [Some(Canceled); 3]);
    assert_eq!([&root, &sibling, &apart].map(ending), [None; 3]);
    assert_eq!((apart.value(), apart.deadline()), (Some(&1), None));
}

#[test]
fn dropping_a_cancel_cancels_unless_it_is_detached() {
    let (parent, cancel_parent) = Context::background().with_cancel();
    let (unnamed, _) = parent.with_cancel();
    assert_eq!(ending(&unnamed), Some(Canceled));

    let (child, cancel) = parent.with_cancel();
    cancel.detach();
    assert_eq!(ending(&child), None);
    let done = child.done().clone();
    drop((child, parent, cancel_parent));
    assert!(done.is_closed());
}

#[test]
fn a_cancellation_and_a_deadline_each_wake_every_waiter() {
    on_all_procs(|| {
        for (timeout, expected) in [(HOUR, Canceled), (3 * MILLISECOND, DeadlineExceeded)] {
            let (start, (parent, cancel)) = (time::now(), Context::background().with_timeout(timeout));
            let waiters = go_many(20, move |number| {
                let (context, _cancel) = parent.with_cancel();
                match number % 2 {
                    0 => assert_eq!(parent.done().recv(), None),
                    _ => select! { recv(context.done()) => {} recv(time::after(HOUR)) => {} },
                }
                assert!(expected == Canceled || start.elapsed() >= timeout);
                parent.err()
            });
            time::sleep(MILLISECOND);
            let _kept = (expected == DeadlineExceeded).then_some(cancel);
            assert_eq!(join_all(waiters), [Some(expected); 20]);
        }
    });
}

#[test]
fn the_earliest_deadline_binds_and_a_past_one_has_ended_already() {
    let at = time::now() + HOUR;
    let (parent, _cancel) = Context::background().with_deadline(at);
    assert_eq!(parent.with_deadline(at + HOUR).0.deadline(), Some(at));
    assert_eq!(parent.with_deadline(at - HOUR / 2).0.deadline(), Some(at - HOUR / 2));
    for past in [time::now(), time::now() - 100 * 24 * HOUR] {
        assert_eq!(ending(&parent.with_deadline(past).0), Some(DeadlineExceeded));
    }
    assert_eq!(ending(&parent), None);
}

#[test]
fn the_first_ending_stands_with_its_cause_even_if_nobody_looked() {
    let (parent, cancel_parent) = Context::background().with_cancel();
    let (expired, cancel_expired) = parent.with_timeout_cause(MILLISECOND, "too slow");
    let (heir, _cancel) = expired.with_timeout_cause(HOUR, "unused");
    let (cancelled, cancel) = parent.with_cancel();
    let (child, _cancel) = parent.with_deadline_cause(time::now() + HOUR, "unused");
    cancel.cancel();
    time::sleep(2 * MILLISECOND);
    cancel_parent.cancel_with("shutting down");
    cancel_parent.cancel_with("again");
    cancel_expired.cancel();
    assert_eq!([&expired, &heir].map(ending), [Some(DeadlineExceeded); 2]);
    assert_eq!([&expired, &heir].map(cause), ["too slow"; 2]);
    assert_eq!([&parent, &child, &cancelled].map(cause), ["shutting down", "shutting down", "context canceled"]);
}

#[test]
fn a_value_is_found_by_its_type_and_the_nearest_wins() {
    let outer = Context::background().with_value(1_u8).with_value("name");
    let inner = outer.with_cancel().0.with_value(2_u8);
    assert_eq!((inner.value::<u8>(), inner.value::<&str>(), inner.value::<u16>()), (Some(&2), Some(&"name"), None));
    assert_eq!(outer.value::<u8>(), Some(&1));
}

#[test]
fn its_errors_become_io_errors_that_are_not_retried() {
    assert_eq!(io::Error::from(DeadlineExceeded).kind(), io::ErrorKind::TimedOut);
    assert_eq!(io::Error::from(Canceled).kind(), io::ErrorKind::Other);
}

#[test]
fn children_and_callbacks_that_race_with_a_cancellation_all_see_it() {
    on_all_procs(|| {
        for _ in 0..100 {
            let ((parent, cancel), called) = (Context::background().with_cancel(), Count::default());
            in_parallel(6, |id| {
                let (child, _cancel) = parent.with_cancel();
                child.on_done(with!(called => called.add())).detach();
                if id % 3 == 2 {
                    cancel.cancel();
                }
                child.done().recv();
                assert_eq!(ending(&child), Some(Canceled));
            });
            assert_eq!(called.get(), 6);
        }
    });
}

#[test]
fn a_very_deep_chain_is_searched_cancelled_and_dropped_on_a_goroutines_stack() {
    let chain = |root: Context, depth| {
        (0..depth).fold(root.with_value("root"), |parent, level: u32| {
            let (child, cancel) = parent.with_value(level).with_cancel();
            cancel.detach();
            child
        })
    };
    let test = move || {
        let (root, cancel) = Context::background().with_cancel();
        // A debug build is slow, and its frames are large enough for a tenth to overflow the stack.
        let depth = if cfg!(debug_assertions) { 100_000 } else { 1_000_000 };
        drop(chain(root.clone(), depth));
        let leaf = chain(root, depth);
        assert_eq!((leaf.value(), ending(&leaf)), (Some(&"root"), None));
        cancel.cancel();
        assert_eq!(ending(&leaf), Some(Canceled));
    };
    on_procs(1, || go(test).join().unwrap());
}

#[test]
fn a_long_lived_parent_keeps_nothing_of_children_that_are_gone() {
    alone(|| {
        on_one_thread(|| {
            let (parent, _cancel) = Context::background().with_timeout(HOUR);
            assert_flat(10_000, || drop(parent.with_cancel()));
            assert_flat(10_000, || parent.with_timeout(HOUR).1.detach());
            assert_flat(10_000, || drop(parent.after_func(|| {})));
            assert_flat(10_000, || parent.with_cancel().0.on_done(|| {}).detach());
            assert_flat(10_000, || {
                let (child, _cancel) = parent.with_timeout(HOUR / 2);
                child.on_done(|| {}).detach();
            });
            let semaphore = Semaphore::new(1);
            assert_flat(10_000, || {
                let held = semaphore.acquire();
                go(|| drop(held));
                drop(semaphore.acquire_context(&parent, 1));
            });
        });
    });
}

#[test]
fn after_func_runs_on_a_new_goroutine_at_the_end_unless_it_is_stopped() {
    on_all_procs(|| {
        let ((context, cancel), calls) = (Context::background().with_cancel(), Chan::new(0));
        let register = |context: &Context, name| context.after_func(with!(calls => calls.send(name).unwrap()));
        assert!(register(&context, "stopped").stop());
        drop(register(&context, "dropped"));
        register(&context, "detached").detach();
        let kept = register(&context, "kept");
        assert_eq!(stats().goroutines, 1);
        cancel.cancel();
        assert!(!kept.stop() && !register(&context, "late").stop());
        let (expiring, _cancel) = Context::background().with_timeout(MILLISECOND);
        register(&expiring, "expired").detach();
        assert_eq!(sorted(calls.iter().take(4)), ["detached", "expired", "kept", "late"]);
        assert!(calls.recv_timeout(MILLISECOND).is_err());
    });
}

#[test]
fn a_callback_may_use_its_context_and_its_panic_stops_no_other() {
    let test = || {
        let ((context, cancel), seen) = (Context::background().with_timeout(MILLISECOND), Chan::new(1));
        context.on_done(|| panic!("in a callback")).detach();
        context.on_done(with!(context, seen => seen.send(context.with_cancel().0.err()).unwrap())).detach();
        assert_eq!(seen.recv(), Some(Some(DeadlineExceeded)));
        drop(cancel);
    };
    watchdog(test);
    untidy(test);
}

#[test]
fn close_on_done_ends_a_parked_read_with_no_watcher_unless_its_guard_is_dropped() {
    on_all_procs(|| {
        let ((near, far), (context, cancel)) = (pair(), Context::background().with_cancel());
        let _guard = context.close_on_done(&near);
        drop(context.close_on_done(&far));
        assert_eq!(stats().goroutines, 1);
        let reader = go_parked(move || read_byte(&near));
        cancel.cancel();
        assert!(net::is_closed(&reader.join().unwrap().unwrap_err()));
        assert_eq!(read_some(&far).unwrap(), b"");

        let ((near, _far), (context, _cancel)) = (pair(), Context::background().with_timeout(MILLISECOND));
        let _guard = context.close_on_done(&near);
        assert!(net::is_closed(&read_byte(&near).unwrap_err()));
    });
}
