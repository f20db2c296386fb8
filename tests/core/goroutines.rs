//! Starting goroutines, and waiting for them.

use crate::fixtures::*;
use crate::support::{self, on_all_procs, watchdog, with_each_runtime};
use gopark::sync::WaitGroup;
use gopark::{GoBuilder, Handle, Runtime, go, goroutine_id, time, yield_now};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::{panic, thread};

#[test]
fn run_borrows_and_returns() {
    with_each_runtime(|runtime| {
        let mut words = vec!["borrowed"];
        runtime.run(|| words.push(go(|| "joined").join().unwrap()));
        assert_eq!(runtime.run(|| &words[..]), ["borrowed", "joined"]);
    });
}

#[test]
fn run_returns_after_its_captures_are_dropped() {
    with_each_runtime(|runtime| {
        let dropped = Count::default();
        let capture = OnDrop(|| {
            time::sleep(MILLISECOND);
            dropped.add();
        });
        runtime.run(move || _ = black_box(&capture));
        assert_eq!(dropped.get(), 1);
    });
}

#[test]
fn goroutines_go_on_after_run_returns() {
    with_each_runtime(|runtime| {
        let gate = WaitGroup::new();
        gate.add(1);
        let handle = runtime.run(|| go_parked(with!(gate => gate.wait())));
        assert!(!handle.is_finished());
        gate.done();
        handle.join().unwrap();
    });
}

#[test]
fn a_tree_of_goroutines_adds_up() {
    fn sum(start: u64, size: u64) -> u64 {
        if size == 1 {
            return start;
        }
        join_all(go_many(10, move |child| sum(start + child as u64 * size / 10, size / 10))).iter().sum()
    }
    on_all_procs(|| assert_eq!(sum(0, 10_000), 49_995_000));
}

#[test]
fn a_result_is_dropped_once_whenever_its_handle_goes() {
    on_all_procs(|| {
        let dropped = Count::default();
        for round in 0..3000 {
            let handle = go(with!(dropped => dropped.add_on_drop()));
            match round % 3 {
                0 => drop(handle.join()),
                1 => yield_now(),
                _ => {}
            }
        }
        // A goroutine leaves the count before it drops a result that nobody wants.
        support::wait_until(|| stats().goroutines == 1 && dropped.get() >= 3000);
        assert_eq!(dropped.get(), 3000);
    });
}

#[test]
fn ids_are_distinct_and_plain_threads_have_none() {
    assert_eq!(goroutine_id(), None);
    assert!(Handle::current().is_none());
    on_all_procs(|| {
        let waves = (0..4).flat_map(|_| join_all(go_many(500, |_| goroutine_id().unwrap())));
        assert_eq!(waves.chain(goroutine_id()).collect::<BTreeSet<_>>().len(), 2001);
    });
}

#[test]
fn closures_of_any_size_and_alignment_arrive_whole() {
    #[derive(Clone, Copy)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn check<const BYTES: usize>() {
        let (bytes, group, total) = ([7u8; BYTES], WaitGroup::new(), Count::default());
        let is_whole = move || black_box(&bytes).iter().all(|&byte| byte == 7);
        assert!(go(is_whole).join().unwrap());
        group.go(with!(total => is_whole().then(|| total.add()).unwrap()));
        group.wait();
        assert_eq!(total.get(), 1);
    }
    on_all_procs(|| {
        check::<1>();
        check::<56>();
        check::<1024>();
        check::<1025>();
        // Half of the stack that it runs on.
        check::<{ 128 << 10 }>();
        let value = Aligned(9);
        let seen = go(move || (std::ptr::from_ref(black_box(&value)).addr() % 256, value.0));
        assert_eq!(seen.join().unwrap(), (0, 9));
    });
}

#[test]
fn stacks_have_the_size_that_was_asked_for() {
    #[inline(never)]
    fn descend(kibibytes: usize) -> usize {
        let frame = [0u8; 16 << 10];
        black_box(&frame);
        if kibibytes == 0 { 0 } else { 16 + descend(kibibytes - 16) + usize::from(black_box(&frame)[0]) }
    }
    watchdog(|| {
        support::runtime(2).run(|| {
            assert_eq!(descend(6 << 10), 6 << 10);
            assert_eq!(go(|| descend(192)).join().unwrap(), 192);
            assert_eq!(GoBuilder::new().stack_size(2 << 20).go(|| descend(1536)).unwrap().join().unwrap(), 1536);
            assert_eq!(GoBuilder::new().stack_size(16 << 10).go(yield_now).unwrap().join().ok(), Some(()));
        });
        let runtime = support::build(Runtime::builder().stack_size(1 << 20));
        assert_eq!(runtime.go(|| descend(768)).join().unwrap(), 768);
    });
}

#[test]
fn go_without_a_runtime_panics_with_advice() {
    let group = WaitGroup::new();
    let attempts: [&dyn Fn(); 3] = [&|| drop(go(|| ())), &|| drop(GoBuilder::new().go(|| ())), &|| group.go(|| ())];
    for attempt in attempts {
        let payload = panic::catch_unwind(panic::AssertUnwindSafe(attempt)).unwrap_err();
        assert!(payload.downcast_ref::<String>().unwrap().contains("Runtime::run"));
    }
    assert!(group.wait_timeout(MILLISECOND), "a failed `go` was counted");
}

#[test]
fn plain_threads_spawn_and_join_without_losing_a_wake_up() {
    with_each_runtime(|runtime| {
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..500).for_each(|round| assert_eq!(runtime.go(move || round).join().unwrap(), round)));
            }
        });
    });
}

#[test]
fn goroutines_start_and_join_those_of_another_runtime() {
    with_each_runtime(|outer| {
        let (inner, procs) = (support::runtime(3), outer.stats().procs);
        outer.run(|| {
            for _ in 0..200 {
                let home = Handle::current().unwrap();
                assert_eq!(inner.go(|| go(stats).join().unwrap()).join().unwrap().procs, 3);
                assert_eq!(inner.run(|| home.go(stats).join().unwrap()).procs, procs);
                assert_eq!(outer.run(stats).procs, procs);
            }
        });
    });
}

#[test]
fn a_wait_group_releases_goroutines_and_threads_at_zero() {
    on_all_procs(|| {
        let (group, done) = (WaitGroup::new(), Count::default());
        group.wait();
        group.add(100);
        let wait = with!(group, done => {
            group.wait();
            done.get()
        });
        let (waiter, thread) = (go_parked(wait.clone()), thread::spawn(wait));
        assert!(!group.wait_timeout(MILLISECOND));
        go_many(100, move |_| {
            done.add();
            group.done();
        });
        assert_eq!((waiter.join().unwrap(), thread.join().unwrap()), (100, 100));
    });
}

#[test]
fn a_wait_group_can_be_reused_at_once() {
    on_all_procs(|| {
        let (group, done) = (WaitGroup::new(), Count::default());
        for round in 1..=2000 {
            (0..3).for_each(|_| group.go(with!(done => done.add())));
            while !group.wait_timeout(MILLISECOND / 100 * (round as u32 % 5)) {
                yield_now();
            }
            assert_eq!(done.get(), 3 * round);
        }
    });
}

#[test]
#[should_panic(expected = "negative WaitGroup counter")]
fn a_wait_group_refuses_to_go_below_zero() {
    WaitGroup::new().done();
}
