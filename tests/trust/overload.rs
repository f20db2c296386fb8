//! Floods of goroutines that compute or block, and what is left after them. How late things are is for the benchmark.

use crate::support::child::{endings, ends_with, runtime};
use crate::support::{self, process, wait_until};
use gopark::context::Context;
use gopark::net::UnixStream;
use gopark::sync::Mutex;
use gopark::time::{self, Duration};
use gopark::{Chan, Handle, JoinHandle, Runtime, go};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};
use std::{hint, iter, thread};

static STARTED: AtomicUsize = AtomicUsize::new(0);
static IS_OVER: AtomicBool = AtomicBool::new(false);

fn flood(count: usize, hold_up: fn()) -> Vec<JoinHandle<()>> {
    let hog = move || {
        STARTED.fetch_add(1, SeqCst);
        while !IS_OVER.load(SeqCst) {
            hold_up();
        }
    };
    (0..count).map(|_| go(hog)).collect()
}

fn nap() {
    thread::sleep(Duration::from_millis(50));
}

/// Checks that `probe` is through long before the queue of `count` hogs is, and that those all run in the end.
fn goes_ahead(count: usize, hold_up: fn(), probe: impl FnOnce()) {
    let hogs = flood(count, hold_up);
    probe();
    let started = STARTED.load(SeqCst);
    IS_OVER.store(true, SeqCst);
    assert!(started < count / 2, "{started} of {count} went first");
    hogs.into_iter().for_each(|hog| hog.join().unwrap());
}

fn sleep_often() {
    (0..20).for_each(|_| time::sleep(Duration::from_millis(1)));
}

#[test]
fn a_timer_does_not_wait_behind_goroutines_that_compute() {
    ends_with(0, &[], || runtime().run(|| goes_ahead(400, hint::spin_loop, sleep_often)));
}

/// Checks that few of `count` hogs start between a write to a socket and its reader's waking.
fn a_socket_goes_ahead(count: usize, hold_up: fn()) {
    let (runtime, woken) = (runtime(), Chan::new(1));
    let (near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
    let (mut near, on_waking) = (UnixStream::from(near), woken.sender());
    runtime.go(move || {
        while near.read(&mut [0]).unwrap() == 1 {
            on_waking.send(STARTED.load(SeqCst)).unwrap();
        }
    });
    support::settle(&runtime.handle());
    let hogs = runtime.go(move || flood(count, hold_up));
    wait_until(|| STARTED.load(SeqCst) > 8);
    let overtaken = |_| {
        far.write_all(b"x").unwrap();
        let before = STARTED.load(SeqCst);
        woken.recv().unwrap().saturating_sub(before)
    };
    let overtaken_by: usize = (0..3).map(overtaken).sum();
    IS_OVER.store(true, SeqCst);
    assert!(overtaken_by < count / 2, "{overtaken_by} of {count} went first");
    hogs.join().unwrap().into_iter().for_each(|hog| hog.join().unwrap());
}

#[test]
fn a_socket_does_not_wait_behind_goroutines_that_compute() {
    ends_with(0, &[], || a_socket_goes_ahead(400, hint::spin_loop));
}

#[test]
fn a_socket_does_not_wait_behind_goroutines_that_block() {
    ends_with(0, &[], || a_socket_goes_ahead(2000, nap));
}

#[test]
fn what_a_prompt_goroutine_starts_and_wakes_goes_ahead_too() {
    let converse = || {
        sleep_often();
        let replies = Chan::new(0);
        for reply in iter::repeat_n(replies.sender(), 5) {
            go(move || reply.send(()).unwrap());
        }
        assert_eq!(replies.iter().take(5).count(), 5);
    };
    ends_with(0, &[], || support::runtime(1).run(|| goes_ahead(400, hint::spin_loop, converse)));
}

#[test]
fn threads_go_when_a_burst_is_over() {
    const BURST: usize = 200;
    if support::is_lean() {
        return;
    }
    ends_with(0, &[], || {
        let (runtime, before, barrier) = (runtime(), process::threads(), Arc::new(Barrier::new(BURST)));
        let burst = || iter::repeat_n(barrier.clone(), BURST).map(|barrier| go(move || barrier.wait())).collect();
        runtime.run(|| {
            for _ in 0..2 {
                Vec::into_iter(burst()).for_each(|goroutine: JoinHandle<_>| _ = goroutine.join().unwrap());
                assert!(runtime.stats().threads >= BURST);
                // This waiting is light traffic.
                wait_until(|| process::threads() < before + 20);
            }
        });
    });
}

/// Ends the contexts of many callbacks that all take a lock which a parked goroutine holds.
fn callbacks_cost_no_threads(end_in: Option<Duration>) {
    let (lock, arrived) = (Arc::new(Mutex::new(0)), Arc::new(AtomicUsize::new(0)));
    let guard = lock.lock();
    for (lock, arrived) in iter::repeat_n((lock.clone(), arrived.clone()), 300) {
        let (context, cancel) = Context::background().with_timeout(end_in.unwrap_or(Duration::MAX));
        go(move || {
            context.on_done(move || (arrived.fetch_add(1, SeqCst), *lock.lock() += 1).1).detach();
            if end_in.is_some() { cancel.detach() } else { cancel.cancel() }
        });
    }
    wait_until(|| arrived.load(SeqCst) == 300);
    assert!(Handle::current().unwrap().stats().threads < 100);
    drop(guard);
    wait_until(|| *lock.lock() == 300);
}

#[test]
fn callbacks_that_wait_for_a_lock_park() {
    ends_with(0, &[], || runtime().run(|| callbacks_cost_no_threads(Some(Duration::from_millis(500)))));
}

#[test]
fn so_do_those_that_run_inside_a_cancel() {
    if !support::is_lean() {
        ends_with(0, &[], || runtime().run(|| callbacks_cost_no_threads(None)));
    }
}

#[test]
fn callbacks_that_share_a_deadline_share_a_goroutine() {
    ends_with(0, &[], || {
        runtime().run(|| {
            let (ran_on, (context, _cancel)) =
                (Chan::new(usize::MAX), Context::background().with_timeout(Duration::from_millis(500)));
            for ran_on in iter::repeat_n(ran_on.sender(), 20_000) {
                context.on_done(move || ran_on.send(gopark::goroutine_id()).unwrap()).detach();
            }
            assert_eq!(ran_on.iter().take(20_000).count(), 20_000);
            // Ids are given out in order, a few dozen to each P.
            assert!(go(gopark::goroutine_id).join().unwrap() < Some(1000));
        });
    });
}

#[test]
fn a_chain_of_callbacks_that_cancel_needs_no_deep_stack() {
    let cancel_chain = || {
        let (last, mut next) = Context::background().with_cancel();
        for _ in 0..20_000 {
            let (context, cancel) = Context::background().with_cancel();
            context.on_done(move || next.cancel()).detach();
            next = cancel;
        }
        next.cancel();
        assert!(last.err().is_some());
    };
    ends_with(0, &[], || (runtime().go(cancel_chain).join().unwrap(), cancel_chain()).1);
}

#[test]
fn sysmon_goes_on_while_standard_error_is_locked_and_stalled() {
    let stall = || {
        let (_reader, mut writer) = io::pipe().unwrap();
        // SAFETY: both descriptors are open, and the flags are put back.
        unsafe {
            libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
            libc::fcntl(libc::STDERR_FILENO, libc::F_SETFL, libc::O_NONBLOCK);
            while writer.write(&[0]).is_ok() {}
            libc::fcntl(libc::STDERR_FILENO, libc::F_SETFL, 0);
        }
        let (_lock, runtime) = (io::stderr().lock(), runtime());
        // Each arrival but the last needs sysmon, which has a report to make for each.
        let arrive = |barrier: Arc<Barrier>| runtime.go(move || barrier.wait());
        let all: Vec<_> = iter::repeat_n(Arc::new(Barrier::new(20)), 20).map(arrive).collect();
        all.into_iter().for_each(|goroutine| _ = goroutine.join().unwrap());
    };
    endings(&[("GOPARK_DEBUG", "reportretakes=1,schedtrace=1")], stall).iter().for_each(|ending| ending.expect(0, &[]));
}

#[test]
fn a_goroutine_that_has_been_waited_for_is_not_counted() {
    support::with_each_runtime(|runtime: Runtime| {
        for _ in 0..2000 {
            runtime.go(|| ()).join().unwrap();
            assert_eq!(runtime.stats().goroutines, 0);
        }
        runtime.run(|| {
            for _ in 0..2000 {
                let group = gopark::sync::WaitGroup::new();
                group.go(|| ());
                gopark::scope(|scope| drop(scope.go(|| ())));
                group.wait();
                assert_eq!(runtime.stats().goroutines, 1);
            }
        });
    });
}
