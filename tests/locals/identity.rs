//! To Rust and to C, each goroutine is a thread.

use crate::fixtures::*;
use crate::support::watchdog;
use gopark::{Kind, Runtime, defer, go, yield_now};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Mutex;
use std::{panic, thread};

thread_local! {
    static NUMBER: Cell<usize> = const { Cell::new(0) };
    static LOG: RefCell<Vec<usize>> = RefCell::new(Vec::with_capacity(1));
}

#[test]
fn a_borrow_lasts_across_a_change_of_threads() {
    on_all_procs(|| {
        together(20, |number| {
            LOG.with_borrow_mut(|log| {
                log.clear();
                for _ in 0..5 {
                    log.push(number);
                    change_threads();
                }
            });
            assert_eq!(LOG.take(), [number; 5]);
        });
    });
}

#[test]
fn errno_is_the_goroutines_own() {
    on_all_procs(|| {
        together(20, |number| {
            // SAFETY: both calls are refused.
            let (result, error) = unsafe {
                if number % 2 == 0 { (libc::close(-1), libc::EBADF) } else { (libc::chdir(c"".as_ptr()), libc::ENOENT) }
            };
            yield_now();
            assert_eq!((result, io::Error::last_os_error().raw_os_error()), (-1, Some(error)));
        });
    });
}

#[test]
fn goroutines_that_are_alive_together_are_different_threads() {
    on_all_procs(|| {
        let all_started = Barrier::new(2000);
        // SAFETY: the call has no precondition.
        let identity = || (thread::current().id(), unsafe { libc::pthread_self() });
        let (in_rust, in_c): (HashSet<_>, HashSet<_>) = together(2000, |_| {
            let before = identity();
            all_started.wait();
            assert_eq!(identity(), before);
            before
        })
        .into_iter()
        .unzip();
        assert_eq!((in_rust.len(), in_c.len()), (2000, 2000));
    });
}

#[test]
fn a_later_goroutine_inherits_the_values_of_an_earlier_one() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let counts = runtime.run(|| [(); 3].map(|()| go(|| NUMBER.replace(NUMBER.get() + 1)).join().unwrap()));
        assert_eq!(counts, [0, 1, 2]);
    });
}

#[test]
fn a_goroutine_that_unwinds_is_the_only_one_that_is_panicking() {
    on_all_procs(|| {
        together(20, |number| {
            let outcome = panic::catch_unwind(|| {
                defer! {
                    change_threads();
                    assert_eq!(thread::panicking(), number % 2 == 0);
                }
                if number % 2 == 0 {
                    panic::resume_unwind(Box::new(()));
                }
            });
            assert_eq!((outcome.is_err(), thread::panicking()), (number % 2 == 0, false));
        });
    });
}

#[test]
fn stds_locks_may_be_held_across_a_change_of_threads() {
    on_all_procs(|| {
        let count = Mutex::new(0);
        together(8, |_| {
            let (_out, mut count) = (io::stdout().lock(), count.lock().unwrap());
            let before = *count;
            change_threads();
            // This takes the reentrant lock again.
            io::stdout().flush().unwrap();
            *count = before + 1;
        });
        assert_eq!(count.into_inner().unwrap(), 8);
    });
}

#[test]
fn thread_park_wakes_the_goroutine_that_was_named() {
    on_all_procs(|| {
        let (me, is_ready) = (thread::current(), Mutex::new(false));
        change_threads();
        gopark::scope(|scope| {
            scope.go(|| (*is_ready.lock().unwrap() = true, me.unpark()));
            while !*is_ready.lock().unwrap() {
                thread::park();
            }
        });
    });
}

#[test]
fn runtimes_nest_and_come_and_go_side_by_side() {
    on_all_procs(|| {
        together(4, |outer| {
            NUMBER.set(outer);
            for inner in 10..13 {
                let moved = runtime(2).run(|| together(5, |_| (NUMBER.set(inner), change_threads(), NUMBER.get()).2));
                assert_eq!((moved, NUMBER.get()), (vec![inner; 5], outer));
            }
        });
    });
}

#[test]
fn a_dump_leaves_thread_locals_as_they_were() {
    on_all_procs(|| {
        together(4, |number| {
            NUMBER.set(number);
            for _ in 0..3 {
                assert!(gopark::debug::dump().contains("goroutine"));
                yield_now();
                assert_eq!(NUMBER.get(), number);
            }
        });
    });
}

#[test]
fn without_blocks_each_goroutine_keeps_a_thread_and_the_runtime_says_so() {
    watchdog(|| {
        assert_eq!(runtime(1).fallback_reason(), None);
        let runtime = Runtime::builder().procs(2).debug("noowntls=1").build().unwrap();
        assert_eq!(runtime.kind(), Kind::ThreadPerGoroutine);
        assert!(runtime.fallback_reason().unwrap().contains("noowntls"));
        runtime.run(|| {
            together(20, |number| {
                let thread = kernel_id();
                NUMBER.set(number);
                (0..5).for_each(|_| yield_now());
                assert_eq!((kernel_id(), NUMBER.get()), (thread, number));
            })
        });
    });
}

#[test]
fn run_lends_what_it_borrows_and_passes_a_panic_on() {
    watchdog(|| {
        let mut numbers = vec![1];
        assert_eq!(gopark::run(|| (numbers.push(2), numbers.len()).1), 2);
        let panic = panic::catch_unwind(|| gopark::run(|| panic::resume_unwind(Box::new(7)))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&7));
    });
}
