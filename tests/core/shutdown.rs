//! Dropping a runtime.

use crate::fixtures::*;
use crate::support::{self, PROCS, alone, process, wait_until, watchdog, with_each_runtime};
use gopark::sync::WaitGroup;
use gopark::{Runtime, blocking, go, lock_os_thread, time, yield_now};
use std::io::Write;
use std::sync::mpsc;
use std::thread;

/// Uses a socket, a timer and extra threads. Returns addresses on the stacks of its goroutines.
fn work() -> Vec<usize> {
    fn on_stack() -> usize {
        let local = 0u8;
        std::ptr::from_ref(std::hint::black_box(&local)).addr()
    }
    let (mut near, far) = pair();
    let reader = go_parked(move || read_byte(&far));
    near.write_all(&[1]).unwrap();
    reader.join().unwrap().unwrap();
    let mut addresses = join_all(go_many(10, |_| {
        blocking(|| thread::sleep(MILLISECOND));
        time::sleep(MILLISECOND);
        on_stack()
    }));
    addresses.push(on_stack());
    addresses
}

#[test]
fn a_finished_runtime_leaves_no_thread_descriptor_or_stack() {
    alone(|| {
        // Waiting on this thread starts the poller of plain threads, which stays.
        time::sleep(MILLISECOND);
        let before = (process::threads(), process::descriptors());
        for procs in PROCS {
            let safe = || Runtime::builder().procs(procs).build_thread_per_goroutine().unwrap();
            for build in [&safe as &dyn Fn() -> Runtime, &|| support::runtime(procs)] {
                let runtime = build();
                let (stacks, _handle) = (runtime.run(work), runtime.handle());
                assert!(stacks.iter().all(|&address| process::is_mapped(address)));
                drop(runtime);
                wait_until(|| (process::threads(), process::descriptors()) == before);
                assert!(!stacks.iter().any(|&address| process::is_mapped(address)));
            }
        }
    });
}

#[test]
fn runtimes_that_are_dropped_straight_after_use_leave_no_thread() {
    alone(|| {
        let before = process::threads();
        for round in 0..300 {
            let runtime = support::runtime(PROCS[round % 3]);
            match round % 4 {
                0 => {}
                1 => runtime.run(|| ()),
                2 => runtime.run(|| drop(join_all(go_many(10, |_| yield_now())))),
                _ => runtime.run(|| {
                    let group = WaitGroup::new();
                    (0..10).for_each(|_| group.go(|| ()));
                    group.wait();
                }),
            }
        }
        wait_until(|| process::threads() == before);
    });
}

#[test]
fn the_drop_waits_for_neither_a_spinner_nor_a_blocked_thread() {
    with_each_runtime(|runtime| {
        let (started, dropped, (release, released)) = (Count::default(), Count::default(), mpsc::channel::<()>());
        let spinner = runtime.go(with!(started, dropped => {
            started.add();
            dropped.spin_until(1);
            yield_now();
        }));
        let blocked = runtime.go(with!(started => {
            blocking(|| {
                started.add();
                _ = released.recv();
            });
        }));
        runtime.run(|| started.park_until(2));
        drop(runtime);
        dropped.add();
        drop(release);
        assert!(spinner.join().is_err() && blocked.join().is_err(), "each ends at its next call that parks");
    });
}

#[test]
fn abandoned_goroutines_fail_their_joins_and_run_no_destructor() {
    with_each_runtime(|runtime| {
        let (progress, gate) = (Count::default(), WaitGroup::new());
        gate.add(1);
        let abandoned = [false, true].map(|is_locked| {
            let waiter = with!(progress, gate => {
                let _guards = (progress.add_on_drop(), is_locked.then(lock_os_thread));
                gate.wait();
                progress.add();
            });
            go_parked_on(&runtime.handle(), waiter)
        });
        let joiners = abandoned.map(|handle| thread::spawn(|| handle.join().is_err()));
        let survivor = thread::spawn(with!(gate => gate.wait()));
        drop(runtime);
        gate.done();
        survivor.join().unwrap();
        assert!(joiners.into_iter().all(|joiner| joiner.join().unwrap()));
        assert_eq!(progress.get(), 0);
    });
}

#[test]
fn a_goroutine_of_a_dropped_runtime_never_starts() {
    with_each_runtime(|runtime| {
        let (handle, ran) = (runtime.handle(), Count::default());
        drop(runtime);
        let payload = handle.go(with!(ran => ran.add())).join().unwrap_err();
        assert!(payload.downcast_ref::<&str>().unwrap().contains("dropped"));
        assert_eq!(ran.get(), 0);
    });
}

#[test]
fn a_goroutine_may_drop_its_own_runtime() {
    with_each_runtime(|runtime| {
        let returned = Count::default();
        let dropper = runtime.handle().go(with!(returned => {
            drop(runtime);
            returned.add();
            yield_now();
        }));
        assert!(dropper.join().is_err());
        assert_eq!(returned.get(), 1);
    });
}

#[test]
fn a_goroutine_may_own_another_runtime() {
    support::on_all_procs(|| assert_eq!(support::runtime(2).run(work).len(), 11));
}

#[test]
fn every_join_returns_when_the_drop_races_with_busy_goroutines() {
    // Alone, because each runtime that abandons goroutines keeps its threads.
    alone(|| {
        for round in 0..60 {
            let runtime = support::runtime(PROCS[round % 3]);
            let handle = runtime.handle();
            let outsider = thread::spawn(move || while handle.go(|| ()).join().is_ok() {});
            let busy = runtime.run(|| {
                go_many(10, |number| {
                    let _lock = (number == 9).then(lock_os_thread);
                    loop {
                        match number % 5 {
                            0 => yield_now(),
                            1 => time::sleep(MILLISECOND / 50),
                            2 => blocking(thread::yield_now),
                            3 => blocking(|| drop(go(|| ()).join())),
                            _ => drop(go(yield_now).join()),
                        }
                    }
                })
            });
            thread::sleep(MILLISECOND / 30 * round as u32);
            drop(runtime);
            assert!(busy.into_iter().all(|handle: gopark::JoinHandle<()>| handle.join().is_err()));
            outsider.join().unwrap();
        }
    });
}

#[test]
fn a_goroutine_of_another_runtime_sees_a_join_fail() {
    watchdog(|| {
        let (doomed, survivor) = (support::runtime(1), support::runtime(1));
        let sleeper = doomed.go(|| time::sleep(HOUR));
        let joiner = go_parked_on(&survivor.handle(), || sleeper.join().is_err());
        drop(doomed);
        assert!(joiner.join().unwrap());
    });
}
