//! What a dropped runtime lets go of, although it had unfinished goroutines.

use crate::fixtures::*;
use crate::support::{self, PROCS, alone, process, wait_until, watchdog, with_each_runtime};
use gopark::{Chan, GoBuilder, Runtime, go, lock_os_thread, sim, time, with_os_thread};
use std::sync::{Arc, Mutex, mpsc};
use std::{mem, panic, thread};

fn park_for_ever() {
    time::sleep(HOUR);
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "only glibc lets a thread end and keep its thread-locals")]
fn threads_and_descriptors_go() {
    alone(|| {
        let before = (process::threads(), process::descriptors());
        for round in 0..40 {
            let builder = || Runtime::builder().procs(PROCS[round % 3]);
            let kinds = [builder().build(), support::lean(builder()).build(), builder().build_thread_per_goroutine()];
            for runtime in kinds.map(Result::unwrap) {
                go_parked_on(&runtime.handle(), park_for_ever);
                go_parked_on(&runtime.handle(), || (lock_os_thread(), park_for_ever()).1);
            }
            sim::run(1, || drop(go(park_for_ever)));
        }
        wait_until(|| (process::threads(), process::descriptors()) == before);
        // SAFETY: it changes nothing. It would wait for ever for a thread that had left without saying so.
        assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0);
    });
}

#[test]
fn the_thread_locals_that_an_abandoned_goroutine_lent_out_stay_valid() {
    thread_local!(static LENT: Mutex<Vec<u8>> = Mutex::new(vec![7; 100]));
    alone(|| {
        let (runtime, (report, seen)) = (Runtime::thread_per_goroutine().unwrap(), mpsc::channel());
        let (started, dropped, before) = (Chan::new(0), Chan::<()>::new(0), process::threads());
        runtime.go(with!(started, dropped => LENT.with(|lent| {
            thread::scope(|threads| {
                threads.spawn(|| {
                    started.send(()).unwrap();
                    dropped.recv();
                    report.send(lent.lock().unwrap().clone()).unwrap();
                });
                park_for_ever();
            })
        })));
        started.recv();
        drop(runtime);
        wait_until(|| process::threads() < before || !cfg!(target_env = "gnu"));
        // These would be given the memory, if it were free.
        (0..10).for_each(|_| drop(thread::spawn(|| LENT.with(|own| own.lock().unwrap().fill(0))).join()));
        dropped.close();
        assert_eq!(seen.recv().unwrap(), [7; 100]);
    });
}

/// A runtime that can start nothing more, until the sender is dropped.
fn jammed() -> (Runtime, mpsc::Sender<()>) {
    let (runtime, (release, released), jamming) = (capped(1), mpsc::channel(), Count::default());
    runtime.go(with!(jamming => (jamming.add(), released.recv())));
    jamming.spin_until(1);
    (runtime, release)
}

#[test]
fn closures_that_never_started_are_dropped() {
    with_each_runtime(|runtime| {
        let (held, handle) = (Arc::new(()), runtime.handle());
        runtime.run(|| drop(time::after_func(HOUR, with!(held => drop(held)))));
        drop(runtime);
        assert!(handle.go(with!(held => drop(held))).join().is_err());
        assert_eq!(Arc::strong_count(&held), 1);
    });
    watchdog(|| {
        let ((runtime, _release), held, large) = (jammed(), Arc::new(()), [0u8; 2000]);
        let handles = [runtime.go(with!(held => drop(held))), runtime.go(with!(held => drop((held, large))))];
        drop(runtime);
        assert_eq!(Arc::strong_count(&held), 1);
        assert!(handles.into_iter().all(|handle| handle.join().is_err()));
    });
}

#[test]
fn a_closure_whose_destructor_blocks_does_not_hold_up_the_drop() {
    watchdog(|| {
        let ((runtime, _release), (_unblock, blocked)) = (jammed(), mpsc::channel::<()>());
        let blocker = OnDrop(move || _ = blocked.recv());
        runtime.go(move || drop(blocker));
        drop(runtime);
    });
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "in the lean mode, only glibc lets the thread end")]
fn a_thread_that_is_not_given_back_ends_with_its_goroutine() {
    let thread = || with_os_thread(|| thread::current().id());
    alone(|| {
        for procs in PROCS {
            let runtime = support::build(Runtime::builder().procs(procs).max_threads(2));
            let before = process::threads();
            runtime.run(|| {
                let mut spent = Vec::new();
                for _ in 0..10 {
                    let panicking = go(move || {
                        let _lock = lock_os_thread();
                        panic::resume_unwind(Box::new(thread()))
                    });
                    spent.push(*panicking.join().unwrap_err().downcast().unwrap());
                    spent.push(go(move || (mem::forget(lock_os_thread()), thread()).1).join().unwrap());
                    if !support::is_lean() {
                        spent.push(GoBuilder::new().own_thread(true).go(thread).unwrap().join().unwrap());
                    }
                    assert!(join_all(go_many(20, move |_| thread())).iter().all(|used| !spent.contains(used)));
                }
            });
            wait_until(|| process::threads() <= before + 1);
        }
    });
}
