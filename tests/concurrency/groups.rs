//! `WaitGroup`, `Semaphore` and `ErrGroup`.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs, untidy, watchdog};
use crate::tools::*;
use gopark::context::{Context, Error};
use gopark::sync::{ErrGroup, Semaphore, WaitGroup};
use gopark::{Chan, go, yield_now};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

#[test]
fn a_wait_group_wakes_all_its_waiters_at_zero_and_can_be_used_again() {
    on_all_procs(|| {
        let (group, finished) = (WaitGroup::new(), Count::default());
        group.wait();
        for round in 1..=100 {
            group.add(4);
            let waiters: Vec<_> =
                (0..3).map(|_| go(with!(group, finished => (group.wait(), finished.get()).1))).collect();
            for _ in 0..4 {
                go(with!(group, finished => {
                    finished.add();
                    group.done();
                }));
            }
            assert_eq!(join_all(waiters), [4 * round; 3]);
        }
    });
}

#[test]
fn wait_group_go_counts_down_after_a_panic_and_after_the_captures_are_dropped() {
    untidy(|| {
        let (group, drops) = (WaitGroup::new(), Count::default());
        for n in 0..10 {
            let captured = drops.add_on_drop();
            group.go(move || {
                let _borrowed = &captured;
                assert_ne!(n, 3, "this one fails");
            });
        }
        group.wait();
        assert_eq!(drops.get(), 10);
    });
}

#[test]
fn a_wait_group_can_be_waited_for_with_a_limit() {
    on_all_procs(|| {
        let (group, start) = (WaitGroup::new(), Instant::now());
        assert!(group.wait_timeout(Duration::ZERO));
        group.add(1);
        assert!(!group.wait_timeout(MILLISECOND) && start.elapsed() >= MILLISECOND);
        let waiter = go_parked(with!(group => group.wait_timeout(Duration::MAX)));
        group.done();
        assert!(waiter.join().unwrap());
    });
}

#[test]
fn a_misused_wait_group_panics_with_the_cause_and_keeps_its_count() {
    let group = WaitGroup::new();
    assert!(panic_message(|| group.done()).contains("negative WaitGroup counter"));
    assert!(panic_message(|| group.go(|| {})).contains("no gopark runtime"));
    group.add(1);
    assert!(panic_message(|| group.add(usize::MAX)).contains("overflow"));
    group.done();
    assert!(group.wait_timeout(Duration::ZERO));
}

#[test]
fn a_semaphore_never_gives_out_more_than_it_has_and_gets_it_all_back() {
    on_all_procs(|| {
        let (semaphore, in_use) = (Semaphore::new(5), AtomicUsize::new(0));
        in_parallel(8, |id| {
            for count in (id..id + 200).map(|round| round % 6) {
                let timeout = if id % 2 == 0 { HOUR } else { Duration::from_micros(30) };
                let (context, _cancel) = Context::background().with_timeout(timeout);
                let Ok(_permit) = semaphore.acquire_context(&context, count) else { continue };
                assert!(in_use.fetch_add(count, SeqCst) + count <= 5);
                yield_now();
                in_use.fetch_sub(count, SeqCst);
            }
        });
        assert!(semaphore.try_acquire_many(5).is_some());
    });
}

#[test]
fn small_requests_wait_behind_a_large_one_until_it_gives_up() {
    on_one_thread(|| {
        let (semaphore, (context, cancel)) = (Semaphore::new(3), Context::background().with_cancel());
        let _held = semaphore.acquire();
        let large = go_parked(with!(semaphore, context => semaphore.acquire_context(&context, 3).map(drop)));
        let small = go_parked(with!(semaphore => drop(semaphore.acquire())));
        assert!(!small.is_finished() && semaphore.try_acquire().is_none());
        cancel.cancel();
        assert_eq!(large.join().unwrap(), Err(Error::Canceled));
        small.join().unwrap();
        assert_eq!(semaphore.acquire_context(&context, 1).map(drop), Err(Error::Canceled));
        assert_eq!(semaphore.available_permits(), 2);
    });
}

#[test]
fn a_request_that_a_semaphore_could_never_meet_fails_at_once() {
    let semaphore = Semaphore::new(2);
    assert!(watchdog(|| panic_message(|| semaphore.acquire_many(3))).contains("3 permits of a semaphore that has 2"));
    assert!(semaphore.try_acquire_many(usize::MAX).is_none());
    assert!(Semaphore::new(usize::MAX).try_acquire().is_some());
}

#[test]
fn an_err_group_gives_the_first_error_after_all_have_ended() {
    on_all_procs(|| {
        let (parent, ended) = (Context::background(), Count::default());
        let (group, context) = ErrGroup::with_context(&parent);
        for _ in 0..5 {
            group.go(with!(context, ended => {
                context.done().recv();
                ended.add();
                Err("later")
            }));
        }
        assert_eq!(context.err(), None);
        group.go(|| Err("first"));
        assert_eq!((group.wait(), ended.get(), context.err()), (Err("first"), 5, Some(Error::Canceled)));
    });
}

#[test]
fn an_err_groups_context_ends_at_wait_and_at_a_panic_which_wait_passes_on() {
    on_all_procs(|| {
        let (group, context) = ErrGroup::<()>::with_context(&Context::background());
        group.go(|| Ok(()));
        assert_eq!((group.wait(), context.err()), (Ok(()), Some(Error::Canceled)));

        let (group, context) = ErrGroup::<()>::with_context(&Context::background());
        group.go(|| panic!("in the group"));
        context.done().recv();
        assert_eq!(panic_message(|| group.wait()), "in the group");
    });
}

#[test]
fn an_err_group_at_its_limit_parks_go_and_refuses_try_go() {
    on_all_procs(|| {
        let (group, gate, started) = (ErrGroup::<()>::new(), Chan::new(0), Count::default());
        let task = with!(gate, started => {
            started.add();
            gate.recv().ok_or(())
        });
        group.set_limit(2);
        assert_eq!([(); 3].map(|()| group.try_go(task.clone())), [true, true, false]);
        let third = go_parked(with!(group => group.go(task)));
        started.park_until(2);
        assert!(!third.is_finished() && started.get() == 2);
        (0..3).for_each(|_| gate.send(()).unwrap());
        assert_eq!(group.wait(), Ok(()));
    });
    assert!(on_procs(1, || panic_message(|| ErrGroup::<()>::new().set_limit(0))).contains("above zero"));
}
