//! State that belongs to a call stack, held across parks.

use crate::fixtures::*;
use crate::support::alone;
use gopark::yield_now;
use gopark_ecosystem::{add_in_plugin, sum_with_pauses};
use rand::RngExt;
use rayon::prelude::*;
use std::cell::Cell;
use std::collections::HashSet;
use std::hint::black_box;
use std::thread;
use std::time::Duration;

#[test]
fn rand_repeats_no_token() {
    on_all_procs(|| {
        let tokens = together(64, |_| {
            let mut rng = rand::rng();
            change_threads();
            (0..2000).map(|_| (yield_now(), rng.random::<u128>()).1).collect::<Vec<_>>()
        });
        assert_eq!(tokens.concat().into_iter().collect::<HashSet<_>>().len(), 64 * 2000);
    });
}

#[test]
fn scoped_tls_restores_in_order() {
    scoped_tls::scoped_thread_local!(static NAME: String);
    on_all_procs(|| {
        together(32, |number| {
            NAME.set(&number.to_string(), || {
                NAME.set(&"inner".to_owned(), change_threads);
                yield_now();
                NAME.with(|name| assert_eq!(*name, number.to_string()));
            });
            assert!(!NAME.is_set());
        });
    });
}

#[test]
fn parking_lots_reentrant_lock_has_one_owner() {
    on_all_procs(|| {
        let lock = parking_lot::ReentrantMutex::new(Cell::new(0));
        together(8, |_| {
            let outer = lock.lock();
            let before = outer.get();
            change_threads();
            lock.lock().set(before + 1);
        });
        assert_eq!(lock.into_inner().get(), 8);
    });
}

#[test]
fn rayon_serves_goroutines() {
    on_all_procs(|| {
        together(16, |number| {
            for _ in 0..3 {
                assert_eq!((0..1000).into_par_iter().map(|_| number).sum::<usize>(), 1000 * number);
                change_threads();
            }
            let mut seen = None;
            rayon::in_place_scope(|scope| (scope.spawn(|_| seen = Some(number)), change_threads()));
            assert_eq!(seen, Some(number));
        });
    });
}

#[test]
fn a_scope_of_threads_may_park_inside() {
    on_all_procs(|| {
        together(8, |number| {
            let (mut seen, chan) = (None, gopark::Chan::new(0));
            thread::scope(|scope| {
                scope.spawn(|| seen = chan.recv());
                change_threads();
                chan.send(number).unwrap();
            });
            assert_eq!(seen, Some(number));
        });
    });
}

#[test]
fn each_goroutine_may_have_a_tokio_runtime_whose_tasks_park() {
    tokio::task_local!(static NUMBER: usize);
    on_all_procs(|| {
        together(8, |number| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            let work = NUMBER.scope(number, async {
                change_threads();
                tokio::time::sleep(Duration::from_millis(1)).await;
                let home = tokio::spawn(async { (change_threads(), tokio::runtime::Handle::current().id()).1 });
                (home.await.unwrap(), NUMBER.get())
            });
            assert_eq!(runtime.block_on(work), (runtime.handle().id(), number));
        });
    });
}

#[test]
fn stacker_grows_a_goroutines_stack_which_then_parks() {
    fn descend(depth: usize) -> usize {
        stacker::maybe_grow(64 << 10, 1 << 20, || {
            let frame = black_box([1u8; 1024]);
            if depth.is_multiple_of(2000) {
                change_threads();
            }
            if depth == 0 { 0 } else { descend(depth - 1) + usize::from(black_box(&frame)[7]) }
        })
    }
    on_all_procs(|| {
        together(4, |_| {
            assert!((200 << 10..300 << 10).contains(&stacker::remaining_stack().unwrap()));
            assert_eq!(descend(10_000), 10_000);
        });
    });
}

#[test]
fn a_c_library_keeps_its_state_while_its_callback_parks() {
    extern "C" fn pause() {
        change_threads();
    }
    on_all_procs(|| {
        together(16, |number| assert_eq!(sum_with_pauses(number as _, 5, pause), 5 * number as i64));
    });
}

#[test]
fn a_plugin_has_its_initial_values_in_goroutines_both_older_and_newer_than_it() {
    let use_it = |all_started: &Barrier| {
        all_started.wait();
        assert_eq!(add_in_plugin(1), 1236);
        change_threads();
        assert_eq!(add_in_plugin(2), 1240);
    };
    alone(|| {
        for procs in [2, 8] {
            let all_started = Barrier::new(100);
            runtime(procs).run(|| together(100, |_| use_it(&all_started)));
        }
    });
}
