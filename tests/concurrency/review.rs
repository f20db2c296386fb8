//! Contexts while two things happen to them at once.

use crate::support::{on_all_procs, runtime, watchdog};
use gopark::chan::TryRecvError;
use gopark::context::{Context, Error};
use gopark::sync::Mutex;
use gopark::{Chan, time};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{hint, thread};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn callbacks_that_are_added_while_a_timed_context_is_cancelled_each_run_once() {
    watchdog(|| {
        const ROUNDS: usize = 5000;
        let (cancels, runs) = (Chan::new(1), Arc::new(AtomicUsize::new(0)));
        thread::scope(|s| {
            // Polling, since a thread that had to be woken would always come too late.
            s.spawn(|| {
                while cancels.try_recv().err() != Some(TryRecvError::Disconnected) {
                    hint::spin_loop();
                }
            });
            let cancels = cancels.close_on_drop();
            for _ in 0..ROUNDS {
                let ((context, cancel), runs) = (Context::background().with_timeout(HOUR), runs.clone());
                // Whoever ends up with the `Cancel` drops it.
                drop(cancels.try_send(cancel));
                context.on_done(move || _ = runs.fetch_add(1, Relaxed)).detach();
            }
        });
        assert_eq!(runs.load(Relaxed), ROUNDS);
    });
}

#[test]
fn a_second_cancel_returns_only_when_every_descendant_has_ended() {
    watchdog(|| {
        let (root, cancel) = Context::background().with_cancel();
        let mut leaf = root.clone();
        for _ in 0..50_000 {
            let (child, cancel) = leaf.with_cancel();
            cancel.detach();
            leaf = child;
        }
        thread::scope(|s| {
            s.spawn(|| cancel.cancel_with("first"));
            root.done().recv();
            cancel.cancel_with("second");
            assert_eq!(leaf.cause().map(|cause| cause.to_string()).as_deref(), Some("first"));
        });
    });
}

#[test]
fn looking_at_an_expired_context_runs_no_callback_under_the_callers_lock() {
    on_all_procs(|| {
        let (lock, ran) = (Arc::new(Mutex::new(())), Chan::<()>::new(0));
        let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(2));
        let (wanted, bell) = (lock.clone(), ran.sender());
        let _callback = context.on_done(move || {
            drop(wanted.lock());
            bell.close();
        });
        let held = lock.lock();
        while context.err() != Some(Error::DeadlineExceeded) {
            hint::spin_loop();
        }
        drop(held);
        ran.recv();
    });
}

#[test]
fn a_deadlines_callback_runs_although_its_runtime_is_dropped_as_it_falls_due() {
    watchdog(|| {
        let runtime = runtime(1);
        let (handle, (ran, has_run)) = (runtime.handle().clone(), mpsc::channel());
        handle.go(move || {
            let (context, cancel) = Context::background().with_timeout(Duration::from_millis(1));
            cancel.detach();
            context.on_done(move || ran.send(()).unwrap()).detach();
            while time::now() <= context.deadline().unwrap() {
                hint::spin_loop();
            }
            // Both timers fire together, and the sleeper runs ahead of the callback's goroutine.
            time::sleep(Duration::from_nanos(1));
            drop(runtime);
        });
        has_run.recv().unwrap();
    });
}
