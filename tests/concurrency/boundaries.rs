//! The toolkit between plain threads and several runtimes, and after a runtime has been dropped.

use crate::fixtures::*;
use crate::support::{runtime, watchdog};
use crate::tools::*;
use gopark::chan::{TryRecvError, TrySendError};
use gopark::context::Context;
use gopark::sync::{Condvar, Mutex, RwLock, Semaphore, WaitGroup};
use gopark::{Chan, Runtime, blocking, go, select, time};
use std::sync::Arc;
use std::thread;

const PARTIES: usize = 5;

/// Calls `party` with its number, at the same time, from every kind of place that can wait.
fn everywhere(party: impl Fn(usize) + Sync) {
    let (one, two, threaded) = (runtime(1), runtime(2), Runtime::thread_per_goroutine().unwrap());
    watchdog(|| {
        thread::scope(|s| {
            s.spawn(|| one.run(|| party(0)));
            s.spawn(|| two.run(|| party(1)));
            s.spawn(|| two.run(|| blocking(|| party(2))));
            s.spawn(|| threaded.run(|| party(3)));
            party(4);
        });
    });
}

#[test]
fn a_token_goes_round_a_ring_of_threads_and_runtimes() {
    let (ring, idle) = ([0; PARTIES].map(Chan::new), Chan::<usize>::new(0));
    everywhere(|id| {
        for lap in 0..100 {
            let pass = |token| ring[(id + 1) % PARTIES].send(token).unwrap();
            let take = || select! { recv(ring[id]) -> token => token.unwrap(), recv(idle) => unreachable!() };
            if id == 0 {
                pass(lap);
                assert_eq!(take(), lap + PARTIES - 1);
            } else {
                pass(take() + 1);
            }
        }
    });
}

#[test]
fn locks_exclude_across_threads_and_runtimes() {
    let (mutex, rw_lock, semaphore) = (Mutex::new(0), RwLock::new(0), Semaphore::new(1));
    let by_semaphore = Mutex::new(0);
    let bump = |count: &mut usize| {
        let seen = *count;
        time::sleep(time::Duration::from_micros(10));
        *count = seen + 1;
    };
    everywhere(|_| {
        for round in 0..30 {
            bump(&mut mutex.lock());
            bump(&mut rw_lock.write());
            assert!(*rw_lock.read() > round);
            let _permit = semaphore.acquire();
            bump(&mut by_semaphore.try_lock().unwrap());
        }
    });
    assert_eq!([mutex.into_inner(), rw_lock.into_inner(), by_semaphore.into_inner()], [30 * PARTIES; 3]);
}

#[test]
fn condvars_groups_and_contexts_wake_threads_and_runtimes_alike() {
    let (turn, changed, group) = (Mutex::new(0), Condvar::new(), WaitGroup::new());
    let (context, cancel) = Context::background().with_cancel();
    group.add(PARTIES);
    everywhere(|id| {
        for _ in 0..30 {
            *changed.wait_while(turn.lock(), |turn| *turn % PARTIES != id) += 1;
            changed.notify_all();
        }
        group.done();
        group.wait();
        assert_eq!(*turn.lock(), 30 * PARTIES);
        if id == 0 {
            cancel.cancel();
        }
        context.done().recv();
    });
}

/// A runtime with one goroutine, which is parked in `f`.
fn parked_in<T>(f: impl FnOnce() -> T + Send + 'static) -> Runtime {
    let runtime = capped(1);
    runtime.run(|| {
        go(|| drop(f()));
        let_others_park();
    });
    runtime
}

#[test]
fn an_abandoned_goroutine_neither_takes_nor_gives_a_message() {
    watchdog(|| {
        let (inbox, outbox) = (Chan::new(0), Chan::new(0));
        drop(parked_in(with!(inbox => inbox.recv())));
        drop(parked_in(with!(inbox => inbox.recv_timeout(HOUR))));
        drop(parked_in(with!(outbox => outbox.send(1))));
        drop(parked_in(with!(inbox, outbox => select! { recv(inbox) => {} send(outbox, 2) => {} })));
        assert_eq!((inbox.try_send(3), outbox.try_recv()), (Err(TrySendError::Full(3)), Err(TryRecvError::Empty)));

        let doomed = parked_in(with!(inbox => inbox.recv()));
        let _next_in_line = parked_in(with!(inbox, outbox => outbox.send(inbox.recv().unwrap())));
        drop(doomed);
        inbox.send(4).unwrap();
        assert_eq!(outbox.recv(), Some(4));
    });
}

#[test]
fn a_running_goroutine_takes_no_message_or_lock_after_its_runtime_is_dropped() {
    type Take = fn(&Chan<()>, &RwLock<()>, &Mutex<()>);
    let takes: [Take; 5] = [
        |chan, _, _| assert!(chan.recv().is_some()),
        |chan, _, _| select! { recv(chan) => {} },
        |_, rw_lock, _| std::mem::forget(rw_lock.read()),
        |_, rw_lock, _| std::mem::forget(rw_lock.write()),
        |_, _, mutex| std::mem::forget(mutex.lock()),
    ];
    for take in takes {
        let (shared, stage) = (Arc::new((Chan::new(1), RwLock::new(()), Mutex::new(()))), Count::default());
        shared.0.send(()).unwrap();
        watchdog(|| {
            let runtime = runtime(1);
            let goroutine = runtime.go(with!(shared, stage => {
                stage.add();
                stage.spin_until(2);
                take(&shared.0, &shared.1, &shared.2);
            }));
            stage.park_until(1);
            drop(runtime);
            stage.add();
            assert!(goroutine.join().is_err());
        });
        assert!(shared.0.len() == 1 && shared.1.try_write().is_some() && shared.2.try_lock().is_some());
    }
}

#[test]
fn an_abandoned_waiter_takes_no_lock_and_holds_up_nobody() {
    watchdog(|| {
        let (mutex, rw_lock, semaphore) = (Arc::new(Mutex::new(())), Arc::new(RwLock::new(())), Semaphore::new(2));
        let held = (mutex.lock(), rw_lock.read(), semaphore.acquire());
        drop(parked_in(with!(mutex => drop(mutex.lock()))));
        drop(parked_in(with!(rw_lock => drop(rw_lock.write()))));
        drop(parked_in(with!(semaphore => semaphore.acquire_many(2))));
        drop((rw_lock.read(), semaphore.acquire(), held));
        assert!(mutex.try_lock().is_some() && rw_lock.try_write().is_some());
        assert!(semaphore.try_acquire_many(2).is_some());
    });
}

#[test]
fn a_waiter_that_is_woken_and_then_abandoned_passes_on_what_it_was_given() {
    watchdog(|| {
        let shared = Arc::new((Mutex::new(()), Semaphore::new(1), Mutex::new(()), Condvar::new()));
        let (stage, served) = (Count::default(), Count::default());
        let held = (shared.0.lock(), shared.1.acquire());
        let wait = |which| {
            with!(shared, served => {
                match which {
                    0 => drop(shared.0.lock()),
                    1 => drop(shared.1.acquire()),
                    _ => drop(shared.3.wait(shared.2.lock())),
                }
                served.add();
            })
        };
        let doomed = capped(1);
        doomed.run(|| drop([0, 1, 2].map(|which| go_parked(wait(which)))));
        let _next_in_line = [0, 1, 2].map(|which| parked_in(wait(which)));
        // This keeps the only thread, so that those who are woken cannot run.
        doomed.go(with!(stage => {
            stage.add();
            stage.spin_until(2);
        }));
        stage.park_until(1);
        drop(held);
        shared.3.notify_one();
        drop(doomed);
        stage.add();
        served.park_until(3);
    });
}

#[test]
fn a_lock_that_an_abandoned_goroutine_holds_stays_held() {
    let mutex = Arc::new(Mutex::new(()));
    watchdog(|| {
        drop(parked_in(with!(mutex => {
            let _guard = mutex.lock();
            time::sleep(HOUR);
        })));
    });
    assert!(mutex.try_lock().is_none());
}

#[test]
fn timers_and_deadlines_outlive_the_runtime_that_made_them() {
    watchdog(|| {
        let called = Chan::<()>::new(0);
        let (ticks, context, _cancel) = runtime(1).run(|| {
            let (context, cancel) = Context::background().with_timeout(20 * MILLISECOND);
            context.on_done(with!(called => called.close())).detach();
            (time::after(20 * MILLISECOND), context, cancel)
        });
        assert_eq!(called.recv(), None);
        assert!(ticks.recv().is_some() && context.err().is_some());
    });
}

#[test]
fn functions_for_a_dropped_runtime_never_run() {
    watchdog(|| {
        let ((context, cancel), ran) = (Context::background().with_cancel(), Count::default());
        let timer = runtime(1).run(|| {
            context.after_func(with!(ran => ran.add())).detach();
            time::after_func(HOUR, with!(ran => ran.add()))
        });
        cancel.cancel();
        timer.reset(time::Duration::ZERO);
        time::sleep(5 * MILLISECOND);
        assert_eq!(ran.get(), 0);
    });
}
