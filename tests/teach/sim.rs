//! `sim::run`.

use crate::model::Model;
use crate::support::{alone, child, on_all_procs, process, wait_until, watchdog};
use crate::trace::Trace;
use gopark::context::{self, Context};
use gopark::net::{self, Conn, TcpListener, TcpStream};
use gopark::sync::{Condvar, ErrGroup, Mutex, Once, RwLock, Semaphore, WaitGroup};
use gopark::time::{self, Sleep, Ticker, Timer};
use gopark::{Chan, Handle, Runtime, block_on, blocking, go, scope, select, sim, yield_now};
use gopark_runtime::fd::{Direction, PollFd};
use serde_json::json;
use std::collections::HashSet;
use std::future::poll_fn;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Who did what, and when, in a program that uses each kind of wait.
fn schedule(seed: u64) -> Vec<(u64, &'static str, Duration)> {
    sim::run(seed, || {
        let (log, start) = (std::sync::Mutex::new(Vec::new()), time::now());
        let note = |what| log.lock().unwrap().push((gopark::goroutine_id().unwrap(), what, time::since(start)));
        let (left, right, lock, shared) = (Chan::new(1), Chan::new(0), Mutex::new(()), RwLock::new(()));
        let (context, _cancel) = Context::background().with_timeout(2 * SECOND);
        let (mut near, mut far) = net::pipe();
        scope(|s| {
            for chan in [&left, &right] {
                s.go(|| {
                    let _held = (lock.lock(), shared.read());
                    note("locked");
                    time::sleep(SECOND / 2);
                    chan.send(()).unwrap();
                });
            }
            s.go(|| {
                time::sleep(SECOND);
                loop {
                    select! {
                        recv(left) -> _ => note("left"),
                        recv(right) -> _ => note("right"),
                        recv(context.done()) -> _ => break,
                    }
                }
                near.write_all(b"x").unwrap();
            });
            s.go(|| {
                drop(shared.write());
                note("wrote");
                far.read_exact(&mut [0]).unwrap();
                note("read");
            });
        });
        log.into_inner().unwrap()
    })
}

#[test]
fn one_seed_gives_one_schedule_a_thousand_times() {
    watchdog(|| {
        let first = schedule(7);
        assert_eq!(first.len(), 6);
        (1..1000).for_each(|run| assert_eq!(schedule(7), first, "run {run}"));
    });
}

#[test]
fn seeds_differ_and_each_repeats() {
    watchdog(|| {
        let schedules: Vec<_> = (0..40).map(schedule).collect();
        assert_eq!(schedules, (0..40).map(schedule).collect::<Vec<_>>());
        assert!(schedules.iter().collect::<HashSet<_>>().len() >= 4);
    });
}

#[test]
fn some_seeds_find_a_planted_ordering_bug() {
    let balance_after_two_deposits = |seed| {
        sim::run(seed, || {
            let balance = Mutex::new(0);
            let deposit = || {
                // The bug: the lock is let go between the read and the write.
                let seen = *balance.lock();
                *balance.lock() = seen + 1;
            };
            scope(|s| drop([s.go(deposit), s.go(deposit)]));
            *balance.lock()
        })
    };
    watchdog(|| {
        let (failing, passing): (Vec<_>, Vec<_>) = (0..50).partition(|&seed| balance_after_two_deposits(seed) != 2);
        assert!(!failing.is_empty() && !passing.is_empty(), "{failing:?}");
        assert!((0..20).all(|_| balance_after_two_deposits(failing[0]) == 1));
    });
}

#[test]
fn time_is_exact_and_stands_still_while_anything_can_run() {
    watchdog(|| {
        sim::run(1, || {
            let start = time::now();
            (0..100).for_each(|_| yield_now());
            std::thread::sleep(Duration::from_millis(20));
            assert_eq!(time::now(), start);

            let ticker = Ticker::new(HOUR);
            assert_eq!(ticker.chan().iter().take(24).last(), Some(start + 24 * HOUR));
            let (context, _cancel) = Context::background().with_timeout(HOUR);
            context.done().recv();
            assert_eq!(context.err(), Some(context::Error::DeadlineExceeded));
            let rung = Chan::new(1);
            let bell = rung.clone();
            time::after_func(HOUR, move || bell.send(time::now()).unwrap());
            assert_eq!(rung.recv(), Some(start + 26 * HOUR));
            let (near, _far) = net::pipe();
            near.set_read_deadline(Some(time::now() + HOUR)).unwrap();
            assert_eq!(near.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
            blocking(|| time::sleep(HOUR));
            assert_eq!(time::since(start), 28 * HOUR);
        });
        // The caller's clock is still the real one.
        assert!(time::now() <= std::time::Instant::now());
    });
}

#[test]
fn more_goroutines_than_the_ring_holds_all_run() {
    let order = || {
        sim::run(3, || {
            let order = Mutex::new(Vec::new());
            scope(|s| {
                for n in 0..600 {
                    let order = &order;
                    s.go(move || order.lock().push(n));
                }
            });
            order.into_inner()
        })
    };
    let (first, second) = watchdog(|| (order(), order()));
    assert_eq!(first, second);
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), 600);
}

#[test]
fn a_deadlock_panics_with_the_seed_and_the_dump() {
    let stuck = || {
        go(|| Timer::new(Duration::MAX).chan().recv());
        go(|| time::sleep(Duration::MAX));
        time::sleep(HOUR);
        Chan::new(0).send(1).unwrap();
    };
    let payload = watchdog(|| catch_unwind(|| sim::run(4242, stuck))).unwrap_err();
    let message = payload.downcast_ref::<String>().unwrap();
    for part in ["deadlock", "4242", "\"main\" [chan send", "[sleep, 3600.0 s]", "sim.rs"] {
        assert!(message.contains(part), "{part} is not in {message}");
    }
}

#[test]
fn the_panic_of_main_is_passed_on() {
    let payload = watchdog(|| catch_unwind(|| sim::run(1, || std::panic::panic_any(17u8)))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&17u8));
}

#[test]
fn it_returns_though_others_never_end() {
    let answer = watchdog(|| {
        sim::run(5, || {
            let lock = Arc::new(Mutex::new(0u64));
            go(move || (0..u64::MAX).for_each(|n| *lock.lock() = n));
            go(|| time::tick(SECOND).iter().count());
            yield_now();
            42
        })
    });
    assert_eq!(answer, 42);
}

#[test]
fn only_abandoned_goroutines_leave_threads() {
    alone(|| {
        let before = process::threads();
        for seed in 0..20 {
            sim::run(seed, || {
                let group = WaitGroup::new();
                (0..10).for_each(|_| group.go(|| time::sleep(SECOND)));
                group.wait();
                go(yield_now);
                go(|| time::sleep(HOUR));
            });
        }
        wait_until(|| process::threads() <= before + 20);
    });
}

#[test]
fn it_can_be_called_from_goroutines_side_by_side() {
    let expected = watchdog(|| schedule(9));
    on_all_procs(|| {
        let runs: Vec<_> = (0..4).map(|_| go(|| schedule(9))).collect();
        runs.into_iter().for_each(|run| assert_eq!(run.join().unwrap(), expected));
    });
}

#[test]
fn a_wait_for_a_real_socket_is_no_deadlock() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let echo =
        std::thread::spawn(move || listener.accept().and_then(|(conn, _)| std::io::copy(&mut &conn, &mut &conn)));
    watchdog(|| {
        sim::run(1, move || {
            let mut conn = TcpStream::connect(address).unwrap();
            for _ in 0..50 {
                conn.write_all(b"x").unwrap();
                conn.read_exact(&mut [0]).unwrap();
            }
        });
    });
    assert_eq!(echo.join().unwrap().unwrap(), 50);
}

/// As [`schedule`], for the waits that it leaves out. All are due at the same moments, so that the seed breaks ties.
fn other_waits() -> Vec<(&'static str, Duration)> {
    let (log, start) = (Arc::new(std::sync::Mutex::new(Vec::new())), time::now());
    let writer = log.clone();
    let note = move |what| writer.lock().unwrap().push((what, time::since(start)));
    let (group, context) = ErrGroup::with_context(&Context::background());
    let (timed, _cancel) = context.with_timeout(SECOND);
    let (lock, changed, once, permit) = (Mutex::new(()), Condvar::new(), Once::new(), Semaphore::new(1));
    let [on_timer, on_deadline, on_cancel] = [(); 3].map(|()| note.clone());
    time::after_func(SECOND, move || on_timer("after_func"));
    timed.on_done(move || on_deadline("on_done")).detach();
    context.after_func(move || on_cancel("cancelled")).detach();
    group.go(|| time::tick(SECOND).iter().nth(1).map_or(Ok(()), |_| Err("second tick")));
    scope(|s| {
        for name in ["first", "second"] {
            let (note, lock, changed, once, permit) = (&note, &lock, &changed, &once, &permit);
            s.go(move || {
                once.call_once(|| block_on(Sleep::new(SECOND)));
                note(name);
                let _permit = permit.acquire();
                // Those who wait this long for the lock are starving.
                drop(changed.wait_timeout(lock.lock(), SECOND));
                let _held = lock.lock();
                blocking(|| time::sleep(SECOND));
                note(name);
            });
        }
        s.go(|| {
            time::sleep(SECOND);
            assert_eq!(sim::run(2, || time::after(HOUR).recv()), Some(start + SECOND + HOUR));
            note("nested");
        });
    });
    assert_eq!(group.wait(), Err("second tick"));
    std::mem::take(&mut log.lock().unwrap())
}

#[test]
fn the_other_waits_repeat_too_whatever_the_options() {
    watchdog(|| {
        let schedules: Vec<_> = (0..20).map(|seed| sim::run(seed, other_waits)).collect();
        assert!(schedules.iter().collect::<HashSet<_>>().len() >= 4);
        for (seed, schedule) in (0..).zip(schedules) {
            assert_eq!((schedule.len(), schedule[7].1), (8, 5 * SECOND), "{schedule:?}");
            assert_eq!(Runtime::builder().procs(8).max_threads(1).simulate(seed, other_waits).unwrap(), schedule);
            let traced = |path: &_| Runtime::builder().trace(path).simulate(seed, other_waits).unwrap();
            Model::replay(&Trace::written_by(|path| assert_eq!(traced(path), schedule))).unwrap();
        }
    });
}

/// Calls `wake` on a plain thread, late enough for the caller's simulation to have found nothing to run.
fn once_idle(wake: impl FnOnce() + Send + 'static) {
    let simulation = Handle::current().unwrap();
    std::thread::spawn(move || {
        wait_until(|| simulation.stats().idle_procs == 1);
        std::thread::sleep(Duration::from_millis(100));
        wake();
    });
}

#[test]
fn a_future_that_waits_for_a_real_socket_is_no_deadlock() {
    let (near, mut far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    let read = move || {
        let near = PollFd::new(near);
        once_idle(move || far.write_all(b"x").unwrap());
        block_on(poll_fn(|context| near.poll(Direction::Read, context, |mut near| near.read(&mut [0])))).unwrap()
    };
    assert_eq!(watchdog(|| sim::run(1, read)), 1);
    let payload = watchdog(|| catch_unwind(|| sim::run(1, || block_on(std::future::pending::<()>())))).unwrap_err();
    assert!(payload.downcast_ref::<String>().unwrap().contains("deadlock"));
}

#[test]
fn with_no_search_for_deadlocks_it_waits_for_a_plain_thread() {
    let receive = || {
        let chan = Chan::new(1);
        let sender = chan.sender();
        once_idle(move || sender.send(7).unwrap());
        chan.recv()
    };
    assert_eq!(watchdog(|| Runtime::builder().detect_deadlock(false).simulate(1, receive)).unwrap(), Some(7));
}

#[test]
fn goroutines_that_are_left_runnable_do_not_flood_the_trace() {
    for seed in 0..10 {
        let main = || drop(go(|| (0..u64::MAX).for_each(|_| yield_now())));
        let mut trace = Trace::written_by(|path| Runtime::builder().trace(path).simulate(seed, main).unwrap());
        let last_run = trace.events.iter().rposition(|event| event["kind"] == "run").unwrap();
        trace.events.drain(..last_run);
        let searches = trace.count(json!({ "kind": "acquire_p" }));
        assert!(searches <= 4, "{searches} searches after the last run");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn an_abandoned_goroutine_does_not_keep_the_stacks_of_those_that_ended() {
    const USED: usize = 1 << 20;
    let deep = || {
        std::hint::black_box(&mut [1u8; USED]);
        time::sleep(SECOND);
    };
    let run = move |seed| {
        let main = move || {
            // First, or it would inherit a used stack, and keep that as its own.
            go(|| time::sleep(HOUR));
            scope(|s| (0..3).for_each(|_| drop(s.go(deep))));
            deep();
        };
        Runtime::builder().stack_size(4 * USED).simulate(seed, main).unwrap();
    };
    alone(|| {
        let before = process::memory("RssAnon");
        (0..20).for_each(run);
        let kept = process::memory("RssAnon").saturating_sub(before) / 20;
        assert!(kept < USED / 2, "{kept} bytes a run");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn an_abandoned_goroutine_does_not_hide_a_later_deadlock() {
    child::ends_with(2, &["all goroutines are asleep"], || {
        sim::run(1, || drop(go(|| time::sleep(HOUR))));
        child::runtime().run(|| Chan::<()>::new(0).recv());
    });
}

#[test]
fn nor_does_it_make_one_of_a_wait_for_a_plain_thread() {
    child::ends_with(0, &[], || {
        sim::run(1, || drop(go(|| time::sleep(HOUR))));
        let chan = Chan::new(0);
        let sender = chan.sender();
        std::thread::spawn(move || {
            // Long enough for two searches for a deadlock.
            std::thread::sleep(SECOND / 2);
            sender.send(()).unwrap();
        });
        child::runtime().run(|| chan.recv());
    });
}

#[test]
fn a_panic_that_nobody_joins_fails_the_simulation() {
    let forgetful: [fn(); 4] = [
        || {
            gopark::go(|| {
                gopark::scope(|s| {
                    s.go(|| gopark::Chan::<()>::new(0).recv());
                    panic!("lost")
                })
            });
        },
        || drop(gopark::go(|| panic!("lost"))),
        || gopark::sync::WaitGroup::new().go(|| panic!("lost")),
        || gopark::sync::ErrGroup::<()>::new().go(|| panic!("lost")),
    ];
    for main in forgetful {
        let payload = std::panic::catch_unwind(|| sim::run(41, main)).unwrap_err();
        let message = payload.downcast_ref::<String>().unwrap();
        assert!(message.contains("The seed was 41") && message.contains("panicked: lost"), "{message}");
    }
    sim::run(41, || {
        assert!(gopark::go(|| panic!("seen")).join().is_err());
        gopark::scope(|s| assert!(s.go(|| panic!("seen")).join().is_err()));
    });
}
