//! Waiting for goroutines in other ways than `join`: selecting, awaiting, time limits, groups and shutdown.

use crate::support::{on_all_procs, wait_until, with_each_runtime};
use crate::tools::panic_message;
use gopark::context::Context;
use gopark::sync::ErrGroup;
use gopark::time::{self, Duration};
use gopark::{Chan, JoinError, block_on, go, select};
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const SOON: Duration = Duration::from_millis(1);

#[test]
fn a_handle_can_be_selected_on_and_awaited_whenever_its_goroutine_ends() {
    on_all_procs(|| {
        for number in 0..2000 {
            let (selected, awaited) = (go(move || number), go(move || number));
            (0..number % 3).for_each(|_| gopark::yield_now());
            select! { recv(selected) => assert!(selected.is_finished()) }
            assert_eq!((selected.join().unwrap(), block_on(awaited).unwrap()), (number, number));
        }
    });
}

#[test]
fn a_join_that_times_out_gives_the_handle_back() {
    on_all_procs(|| {
        let gate = Chan::<()>::new(0);
        let receiver = gate.receiver();
        let waiter =
            go(move || receiver.recv()).join_timeout(SOON).unwrap_err().join_timeout(Duration::ZERO).unwrap_err();
        assert!(!waiter.done().is_closed());
        gate.close();
        assert_eq!(waiter.join_timeout(Duration::MAX).unwrap().unwrap(), None);
        for _ in 0..500 {
            let mut racer = go(|| time::sleep(SOON / 20));
            while let Err(unfinished) = racer.join_timeout(SOON / 20) {
                racer = unfinished;
            }
        }
    });
}

#[test]
fn every_kind_of_wait_learns_that_its_goroutine_was_abandoned() {
    with_each_runtime(|runtime| {
        let [joined, selected, awaited] = [(); 3].map(|()| runtime.go(|| time::sleep(Duration::MAX)));
        let (done, executor) = (selected.done().clone(), tokio::runtime::Runtime::new().unwrap());
        let (polled, mut awaited) = (Chan::<()>::new(0), awaited.into_future());
        let has_polled = polled.sender();
        let task = executor.spawn(std::future::poll_fn(move |context| {
            gopark::defer!(has_polled.close());
            std::pin::Pin::new(&mut awaited).poll(context)
        }));
        polled.recv();
        drop(runtime);
        assert_eq!(done.recv(), None);
        let errors = [joined.result(), selected.join().map_err(JoinError::from), block_on(task).unwrap()];
        assert!(errors.into_iter().map(Result::unwrap_err).all(|error| error.is_abandoned() && !error.is_panic()));
    });
}

#[test]
fn a_panic_becomes_an_error_that_keeps_its_payload() {
    on_all_procs(|| {
        let error = go(|| panic!("{}", 6 * 7 + std::hint::black_box(0))).result().unwrap_err();
        assert!(error.is_panic() && error.to_string().ends_with(": 42"));
        assert_eq!(*error.into_payload().downcast::<String>().unwrap(), "42");
    });
}

#[test]
fn a_shutdown_waits_for_goroutines_and_for_those_that_they_start() {
    static ENDED: AtomicUsize = AtomicUsize::new(0);
    fn relay(left: usize) {
        time::sleep(SOON);
        (left > 0).then(|| go(move || relay(left - 1)));
        ENDED.fetch_add(1, SeqCst);
    }
    with_each_runtime(|runtime| {
        runtime.go(|| relay(19));
        assert_eq!((runtime.shutdown_timeout(Duration::MAX), ENDED.swap(0, SeqCst)), (0, 20));
    });
    with_each_runtime(|runtime| assert_eq!(runtime.shutdown_timeout(Duration::MAX), 0));
    with_each_runtime(|runtime| {
        let sleeper = runtime.go(|| time::sleep(Duration::MAX));
        assert_eq!(runtime.shutdown_timeout(SOON), 1);
        assert!(sleeper.result().unwrap_err().is_abandoned());
    });
}

#[test]
fn the_first_error_of_a_scoped_group_is_its_contexts_cause() {
    on_all_procs(|| {
        let mut seen = None;
        let outcome = ErrGroup::scope(&Context::background(), |group| {
            group.go(|context| {
                context.done().recv();
                seen = context.cause();
                Err(io::Error::other("later"))
            });
            group.go(|_| Err(ErrorKind::StorageFull.into()));
            Ok(())
        });
        let error = outcome.unwrap_err();
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), ErrorKind::StorageFull);
        assert!(std::sync::Arc::ptr_eq(&error, &seen.unwrap()));
    });
}

#[test]
fn a_scoped_group_heeds_its_limit_and_ends_its_context_at_a_panic_or_at_its_end() {
    on_all_procs(|| {
        let (running, root) = (AtomicUsize::new(0), Context::background());
        let context = ErrGroup::<String>::scope(&root, |group| {
            group.set_limit(3);
            for _ in 0..30 {
                group.go(|context| {
                    assert!(running.fetch_add(1, SeqCst) < 3 && context.sleep(SOON / 10).is_ok());
                    running.fetch_sub(1, SeqCst);
                    Ok(())
                });
            }
            Ok(group.context().clone())
        });
        assert!(context.unwrap().err().is_some());

        let with_panic = || {
            ErrGroup::<String>::scope(&root, |group| {
                group.go(|_| panic!("planned"));
                wait_until(|| group.context().err().is_some());
                Ok(())
            })
        };
        assert_eq!(panic_message(with_panic), "a scoped goroutine panicked");
    });
}

#[test]
fn callbacks_that_their_abandoned_canceller_had_not_reached_still_run() {
    with_each_runtime(|runtime| {
        let ((context, cancel), gate, ran) = (Context::background().with_cancel(), Chan::<()>::new(0), Chan::new(2));
        for (gate, ran) in std::iter::repeat_n((gate.receiver(), ran.sender()), 2) {
            context.on_done(move || (ran.send(()).unwrap(), _ = gate.recv()).1).detach();
        }
        runtime.go(move || cancel.cancel());
        ran.recv();
        drop(runtime);
        gate.close();
        ran.recv();
    });
}

#[test]
fn a_callback_that_need_not_wait_does_not_make_its_canceller_yield() {
    let cancel_under_std_lock = || {
        let (lock, sent) = (std::sync::Mutex::new(()), Chan::new(8));
        crate::tools::in_parallel(8, |_| {
            let ((context, cancel), sent) = (Context::background().with_cancel(), sent.sender());
            context.on_done(move || sent.send(()).unwrap()).detach();
            let _held = lock.try_lock().expect("its holder has yielded");
            drop(cancel);
        });
    };
    (0..8).for_each(|seed| gopark::sim::run(seed, cancel_under_std_lock));
}
