//! `Mutex`, `RwLock`, `Condvar` and `Once`.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs, wait_until, watchdog};
use crate::tools::*;
use gopark::sync::{Condvar, Mutex, Once, RwLock};
use gopark::{Chan, go, scope, time, yield_now};
use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[test]
fn a_mutex_excludes_even_while_its_holder_is_parked() {
    on_all_procs(|| {
        let count = Mutex::new(0);
        in_parallel(8, |_| {
            for round in 0..2000 {
                let mut count = count.try_lock().filter(|_| round % 3 == 0).unwrap_or_else(|| count.lock());
                let seen = *count;
                if round % 50 == 0 {
                    yield_now();
                }
                *count = seen + 1;
            }
        });
        assert_eq!(count.into_inner(), 16_000);
    });
}

#[test]
fn a_mutex_may_be_held_across_a_read_and_unlocked_by_another_goroutine() {
    on_one_thread(|| {
        let (near, far) = pair();
        let shared = Arc::new(Mutex::new(near));
        let read = || go_parked(with!(shared => read_byte(&shared.lock()).unwrap()));
        let readers = [read(), read(), read()];
        assert_eq!(format!("{shared:?}"), "Mutex(<locked>)");
        (&far).write_all(b"abc").unwrap();
        assert_eq!(join_all(readers), b"abc");

        let guard = shared.lock();
        scope(|s| drop((s.go(|| drop(guard)), shared.lock())));
        assert!(shared.try_lock().is_some());
    });
}

#[test]
fn a_holder_that_locks_again_at_once_does_not_starve_a_waiter() {
    on_all_procs(|| {
        let turns = Mutex::new(0);
        scope(|s| {
            let mut guard = turns.lock();
            s.go(|| (0..5).for_each(|_| *turns.lock() += 1));
            while *guard < 5 {
                time::sleep(Duration::from_micros(100));
                drop(guard);
                guard = turns.lock();
            }
        });
    });
}

#[test]
fn a_panic_unlocks_and_poisons_nothing() {
    let (mut mutex, mut rw_lock) = (Mutex::new(0), RwLock::new(0));
    panic_message(|| {
        let mut guards = (mutex.lock(), rw_lock.write());
        (*guards.0, *guards.1) = (1, 2);
        panic!("while both are locked")
    });
    assert_eq!((*mutex.try_lock().unwrap(), *rw_lock.try_write().unwrap()), (1, 2));
    assert_eq!((*mutex.get_mut(), *rw_lock.get_mut()), (1, 2));
}

#[test]
fn readers_share_and_a_writer_is_alone() {
    let lock = RwLock::new(());
    let readers = (lock.read(), lock.try_read().unwrap());
    assert!(lock.try_write().is_none());
    drop(readers);
    let _writer = lock.try_write().unwrap();
    assert!(lock.try_read().is_none() && lock.try_write().is_none());
}

#[test]
fn no_reader_sees_half_a_write() {
    on_all_procs(|| {
        let pair = RwLock::new((0, 0));
        in_parallel(9, |id| {
            for _ in 0..300 {
                if id % 3 == 0 {
                    let mut pair = pair.write();
                    pair.0 += 1;
                    yield_now();
                    pair.1 += 1;
                } else {
                    let pair = pair.read();
                    let first = pair.0;
                    yield_now();
                    assert_eq!(first, pair.1);
                }
            }
        });
        assert_eq!(pair.into_inner(), (900, 900));
    });
}

#[test]
fn a_waiting_writer_goes_before_later_readers_and_they_before_the_next_writer() {
    on_one_thread(|| {
        let lock = Arc::new(RwLock::new(0));
        let first_reader = lock.read();
        let write = || go_parked(with!(lock => *lock.write() += 1));
        let read = || go_parked(with!(lock => *lock.read()));
        let (first_writer, early, second_writer, late) = (write(), read(), write(), read());
        assert!(lock.try_read().is_none());
        drop(first_reader);
        assert_eq!(join_all([early, late]), [1, 1]);
        join_all([first_writer, second_writer]);
    });
}

#[test]
fn neither_overlapping_readers_nor_eager_writers_starve_the_other_side() {
    fn hold<G>(guard: G) -> G {
        time::sleep(Duration::from_micros(100));
        guard
    }
    on_all_procs(|| {
        let lock = RwLock::new(0);
        in_parallel(4, |id| match id {
            0 => (0..5).for_each(|_| *hold(lock.write()) += 1),
            _ => while *hold(lock.read()) < 5 {},
        });
        let reads = Count::default();
        in_parallel(4, |id| {
            while reads.get() < 5 {
                match id {
                    0 => drop((hold(lock.read()), reads.add_on_drop())),
                    _ => drop(hold(lock.write())),
                }
            }
        });
    });
}

#[test]
fn notify_one_wakes_the_oldest_waiter_and_is_not_remembered() {
    on_one_thread(|| {
        let shared = Arc::new((Mutex::new(Vec::new()), Condvar::new()));
        shared.1.notify_one();
        shared.1.notify_all();
        let waiters = [0, 1, 2, 3].map(|n| go_parked(with!(shared => shared.1.wait(shared.0.lock()).push(n))));
        for woken in 1..=2 {
            shared.1.notify_one();
            let_others_park();
            assert_eq!(*shared.0.lock(), [0, 1][..woken]);
        }
        shared.1.notify_all();
        join_all(waiters);
    });
}

#[test]
fn a_queue_built_on_condvars_loses_no_notification() {
    on_all_procs(|| {
        let (queue, has_room, has_value) = (Mutex::new(VecDeque::new()), Condvar::new(), Condvar::new());
        let produce = |n| {
            has_room.wait_while(queue.lock(), |queue| queue.len() == 2).push_back(n);
            has_value.notify_one();
            0
        };
        let consume = |_| {
            let n = has_value.wait_while(queue.lock(), |queue| queue.is_empty()).pop_front();
            has_room.notify_one();
            n.unwrap()
        };
        let sums =
            in_parallel(6, |id| if id < 3 { (1..=500).map(produce).sum() } else { (1..=500).map(consume).sum() });
        assert_eq!(sums.iter().sum::<u32>(), 3 * 125_250);
    });
}

#[test]
fn a_condvar_wait_times_out_with_the_lock_held_again() {
    let test = || {
        let (mutex, condvar, start) = (Mutex::new(()), Condvar::new(), Instant::now());
        let (guard, first) = condvar.wait_timeout(mutex.lock(), MILLISECOND);
        let (_guard, second) = condvar.wait_timeout_while(guard, MILLISECOND, |()| true);
        assert!(first.timed_out() && second.timed_out() && start.elapsed() >= 2 * MILLISECOND);
        assert!(mutex.try_lock().is_none());
    };
    watchdog(test);
    on_procs(2, test);
}

#[test]
fn once_runs_one_function_and_every_caller_waits_for_its_end() {
    on_all_procs(|| {
        let (once, calls, gate) = (Arc::new(Once::new()), Count::default(), Chan::<()>::new(0));
        let call = with!(once, calls, gate => {
            once.call_once(|| {
                calls.add();
                gate.recv();
                calls.add();
            });
            calls.get()
        });
        let callers: Vec<_> = (0..5).map(|_| go_parked(call.clone())).collect();
        wait_until(|| calls.get() == 1);
        assert!(!once.is_completed());
        gate.close();
        assert_eq!(join_all(callers), [2; 5]);
        assert_eq!(go(call).join().unwrap(), 2);
    });
}
