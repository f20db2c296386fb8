//! Nothing that one goroutine does starves another.

use crate::fixtures::*;
use crate::support::{self, PROCS, on_all_procs, on_procs, watchdog};
use gopark::sync::WaitGroup;
use gopark::{blocking, go, time, yield_now};
use std::io::Write;
use std::sync::{Arc, Barrier, Condvar, Mutex, mpsc};
use std::thread;

/// Spins until `count` goroutines are doing the same.
fn meet_spinning(count: usize) -> Vec<thread::ThreadId> {
    let started = Count::default();
    join_all(go_many(count, move |_| {
        started.add();
        started.spin_until(count);
        thread_id()
    }))
}

#[test]
fn goroutines_run_in_parallel_on_every_p() {
    for procs in PROCS {
        let runtime = capped(procs);
        let threads = watchdog(|| runtime.run(|| meet_spinning(procs)));
        assert!(threads.iter().enumerate().all(|(index, thread)| !threads[..index].contains(thread)));
        assert_eq!(threads_from(procs, &runtime), procs);
    }
}

#[test]
fn an_idle_p_steals_from_a_busy_one() {
    watchdog(|| {
        capped(2).run(|| {
            let ran = Count::default();
            for round in 1..=20 {
                go(with!(ran => ran.add()));
                ran.spin_until(round);
            }
            assert!(stats().steals > 0);
        });
    });
}

#[test]
fn a_goroutine_wakes_on_another_thread_when_its_own_is_taken() {
    on_all_procs(|| {
        let home = thread_id();
        while thread_id() == home {
            // Whichever thread runs this is held until the caller has run again.
            let (woken, release) = (WaitGroup::new(), mpsc::channel::<()>());
            woken.add(1);
            go(with!(woken => {
                woken.done();
                release.1.recv()
            }));
            woken.wait();
        }
    });
}

#[test]
fn more_spinners_than_ps_all_start() {
    on_all_procs(|| {
        meet_spinning(stats().procs + 3);
        assert!(stats().retakes > 0);
    });
}

#[test]
fn timers_and_sockets_go_on_while_the_only_p_is_blocked_unannounced() {
    on_procs(1, || {
        let ((mut near, far), (_release, released)) = (pair(), mpsc::channel::<()>());
        go(move || std::io::copy(&mut &far, &mut &far));
        let blocked = go(move || released.recv());
        crate::support::wait_until(|| stats().threads_without_proc == 1);
        for round in 0..10 {
            time::sleep(MILLISECOND);
            near.write_all(&[round]).unwrap();
            assert_eq!(read_byte(&near).unwrap(), round);
        }
        assert!(!blocked.is_finished() && stats().retakes > 0);
    });
}

#[test]
fn five_hundred_goroutines_block_their_threads_at_once_on_two_ps() {
    on_procs(2, || {
        let barrier = Arc::new(Barrier::new(500));
        let leaders = join_all(go_many(500, move |_| barrier.wait().is_leader()));
        assert_eq!(leaders.into_iter().filter(|&is_leader| is_leader).count(), 1);
    });
}

/// Keeps every P repeating `step`, with no spare thread, until a timer, a socket and the global queue are served.
fn is_fair_beside(step: fn()) {
    for procs in PROCS {
        let (runtime, started, stop, (mut near, far)) = (capped(procs), Count::default(), Count::default(), pair());
        watchdog(|| {
            let reader = go_parked_on(&runtime.handle(), move || read_byte(&far));
            let busy = with!(started, stop => {
                started.add();
                while stop.get() == 0 {
                    step();
                }
            });
            let busy: Vec<_> = (0..procs).map(|_| runtime.go(busy.clone())).collect();
            started.park_until(procs);
            runtime.run(|| time::sleep(MILLISECOND));
            near.write_all(&[1]).unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), 1);
            stop.add();
            join_all(busy);
        });
    }
}

#[test]
fn loops_of_short_blocking_calls_starve_nobody() {
    is_fair_beside(|| blocking(|| _ = std::process::id()));
}

#[test]
fn loops_of_yields_starve_nobody() {
    is_fair_beside(yield_now);
}

#[test]
fn goroutines_that_wake_each_other_starve_nobody() {
    is_fair_beside(|| go(|| ()).join().unwrap());
}

#[test]
fn waits_that_never_have_to_park_starve_nobody() {
    is_fair_beside(|| WaitGroup::new().wait());
}

#[test]
fn spinners_and_a_yield_loop_let_one_more_goroutine_start() {
    on_all_procs(|| {
        let (procs, started) = (stats().procs, Count::default());
        let spinners = go_many(procs, {
            let started = started.clone();
            move |_| {
                started.add();
                started.spin_until(procs + 1);
            }
        });
        while started.get() < procs {
            yield_now();
        }
        go(with!(started => started.add()));
        while started.get() <= procs {
            yield_now();
        }
        join_all(spinners);
    });
}

#[test]
fn a_million_spawns_run_while_the_spawner_waits_on_a_std_condvar() {
    const SPAWNS: usize = 1_000_000;
    static FINISHED: Mutex<usize> = Mutex::new(0);
    static ALL_FINISHED: Condvar = Condvar::new();
    on_procs(1, || {
        for _ in 0..SPAWNS {
            go(|| {
                let mut finished = FINISHED.lock().unwrap();
                *finished += 1;
                if *finished == SPAWNS {
                    ALL_FINISHED.notify_one();
                }
            });
        }
        assert_eq!(*ALL_FINISHED.wait_while(FINISHED.lock().unwrap(), |done| *done < SPAWNS).unwrap(), SPAWNS);
    });
}

#[test]
fn a_goroutine_that_lost_its_p_can_still_spawn_wake_and_sleep() {
    on_all_procs(|| {
        let (gate, ran) = (WaitGroup::new(), Count::default());
        gate.add(1);
        go_parked(with!(gate, ran => {
            gate.wait();
            ran.add();
        }));
        // Only this goroutine holds a P. It keeps nobody waiting, so it must sleep through two of sysmon's looks.
        while stats().idle_procs < stats().procs {
            thread::sleep(20 * MILLISECOND);
        }
        gate.done();
        go(with!(ran => ran.add()));
        ran.spin_until(2);
        time::sleep(MILLISECOND);
    });
}

#[test]
fn a_mix_of_every_way_to_wait_loses_no_goroutine() {
    on_all_procs(|| {
        let steps = join_all(go_many(24, |number| {
            let step = |round: usize| match (number + round * round + round / 7) % 7 {
                0 => yield_now(),
                1 => time::sleep(MILLISECOND / 20),
                2 => blocking(|| thread::sleep(MILLISECOND / 20)),
                3 => thread::sleep(MILLISECOND / 20),
                4 => blocking(|| go(yield_now).join().unwrap()),
                5 => {
                    let _lock = gopark::lock_os_thread();
                    time::sleep(MILLISECOND / 20);
                }
                _ => go(yield_now).join().unwrap(),
            };
            (0..50).map(step).count()
        }));
        assert_eq!(steps, [50; 24]);
        support::wait_until(|| stats().goroutines == 1);
    });
}

#[test]
fn at_the_thread_cap_the_work_of_a_p_with_no_thread_is_not_stranded() {
    watchdog(|| {
        capped(2).run(|| {
            let (started, finished) = (Count::default(), Count::default());
            let yielder = go(with!(started, finished => {
                started.add();
                while finished.get() == 0 {
                    yield_now();
                }
            }));
            started.spin_until(1);
            let sleeper = go(move || {
                time::sleep(MILLISECOND);
                finished.add();
            });
            blocking(|| join_all([sleeper, yielder]));
        });
    });
}

/// Idle Ps are no help to a queue that they may not steal from.
#[test]
fn without_stealing_a_spinner_still_loses_its_p() {
    let endings = crate::support::child::endings(&[("GOPARK_DEBUG", "nosteal=1")], || {
        crate::support::child::runtime().run(|| {
            let has_run = Count::default();
            let queued = has_run.clone();
            go(move || queued.add());
            while has_run.get() == 0 {
                std::hint::spin_loop();
            }
        });
    });
    endings.iter().for_each(|ending| ending.expect(0, &[]));
}
