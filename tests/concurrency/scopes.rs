//! `scope`, `block_on`, `goroutine_local!` and `defer!`.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs, untidy, wait_until, watchdog};
use crate::tools::*;
use gopark::{Chan, block_on, defer, go, goroutine_local, scope, time, yield_now};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::thread;

#[test]
fn a_scope_waits_for_goroutines_that_its_goroutines_start_and_for_their_results_to_be_dropped() {
    on_all_procs(|| {
        let (mut numbers, drops) = ([0; 20], &Count::default());
        scope(|s| {
            for (index, number) in numbers.iter_mut().enumerate() {
                s.go(move || {
                    s.go(move || {
                        time::sleep(MILLISECOND);
                        *number = index;
                        OnDrop(|| {
                            yield_now();
                            drops.add();
                        })
                    });
                });
            }
        });
        assert!(numbers.into_iter().eq(0..20) && drops.get() == 20);
    });
}

#[test]
fn a_scope_waits_before_it_passes_on_any_panic_that_was_not_joined() {
    on_all_procs(|| {
        let finished = Count::default();
        let slow = || {
            time::sleep(MILLISECOND);
            finished.add();
        };
        let own = panic_message(|| {
            scope(|s| {
                s.go(slow);
                panic!("own")
            })
        });
        assert_eq!((own.as_str(), finished.get()), ("own", 1));
        let theirs = panic_message(|| scope(|s| drop((s.go(slow), s.go(|| panic!("theirs"))))));
        assert_eq!((theirs.as_str(), finished.get()), ("a scoped goroutine panicked", 2));
        let joined = scope(|s| s.go(|| panic!("joined")).join()).unwrap_err();
        assert_eq!(joined.downcast_ref(), Some(&"joined"));
    });
}

#[test]
fn a_scope_needs_a_runtime_only_to_start_a_goroutine() {
    assert_eq!(scope(|_| 7), 7);
    assert!(watchdog(|| panic_message(|| scope(|s| drop(s.go(|| {}))))).contains("no gopark runtime"));
}

#[test]
fn block_on_misses_no_wake_from_another_thread_and_a_late_one_is_harmless() {
    let test = || {
        let (wakers, woken) = (Chan::<Waker>::new(1), Count::default());
        let waker_thread = thread::spawn(with!(wakers, woken => {
            for waker in wakers {
                woken.add();
                waker.wake();
            }
        }));
        let mut asked = 0;
        let late = block_on(poll_fn(|task| {
            assert_eq!(woken.get(), asked, "polled without a wake");
            if asked == 300 {
                return Poll::Ready(task.waker().clone());
            }
            asked += 1;
            wakers.try_send(task.waker().clone()).unwrap();
            Poll::Pending
        }));
        wakers.close();
        waker_thread.join().unwrap();
        late.wake();
        assert!(Chan::<()>::new(0).recv_timeout(MILLISECOND).is_err());
    };
    watchdog(test);
    on_all_procs(test);
}

#[test]
fn a_future_that_wakes_itself_lets_others_run_and_futures_may_nest_and_park() {
    on_one_thread(|| {
        let other = go(|| 7);
        block_on(poll_fn(|task| {
            task.waker().wake_by_ref();
            if other.is_finished() { Poll::Ready(()) } else { Poll::Pending }
        }));
        assert_eq!(block_on(async { block_on(async { go(|| 6).join().unwrap() }) * other.join().unwrap() }), 42);
    });
}

goroutine_local! {
    static NUMBER: Cell<usize> = const { Cell::new(0) };
    /// Its initialiser uses another.
    pub(crate) static NEXT: usize = NUMBER.with(Cell::get) + 1;
    static FAREWELL: RefCell<Option<Box<dyn Send>>> = RefCell::default()
}

#[test]
fn a_goroutine_local_starts_fresh_and_follows_its_goroutine() {
    on_all_procs(|| {
        for _reusing_goroutines in 0..2 {
            in_parallel(50, |id| {
                NUMBER.with(|number| {
                    assert_eq!(number.replace(id), 0);
                    (0..10).for_each(|_| yield_now());
                    assert_eq!((number.get(), gopark::blocking(|| NEXT.with(|next| *next))), (id, id + 1));
                });
            });
        }
    });
}

#[test]
fn a_plain_thread_has_goroutine_locals_of_its_own() {
    NUMBER.with(|number| number.set(5));
    assert_eq!(thread::spawn(|| NUMBER.with(Cell::get)).join().unwrap(), 0);
    assert_eq!(on_procs(1, || NUMBER.with(Cell::get)), 0);
    assert_eq!(NUMBER.with(Cell::get), 5);
}

#[test]
fn a_goroutine_local_is_dropped_at_the_end_even_after_a_panic_and_its_destructor_may_park() {
    untidy(|| {
        for panics in [false, true] {
            let farewells = Chan::new(0);
            let farewell = OnDrop(with!(farewells => farewells.send(NEXT.with(|next| *next)).unwrap()));
            go(move || {
                FAREWELL.with(|slot| slot.replace(Some(Box::new(farewell))));
                assert!(!panics, "this one fails");
            });
            assert_eq!(farewells.recv(), Some(1));
        }
        wait_until(|| stats().goroutines == 1);
    });
}

#[test]
fn deferred_bodies_run_last_first_on_every_way_out_of_their_block() {
    let log = RefCell::new(String::new());
    let note = |letter| log.borrow_mut().push(letter);
    let leave = |how| {
        defer!(note('a'));
        defer! {
            note('b');
            note('c');
        }
        {
            defer!(note('d'));
        }
        note('e');
        assert_ne!(how, "panic");
        (how != "try").then_some(())?;
        Some(())
    };
    assert_eq!((leave("end"), leave("try")), (Some(()), None));
    panic_message(|| leave("panic"));
    assert_eq!(*log.borrow(), "debca".repeat(3));
}

#[test]
fn a_deferred_body_may_move_a_value_ignore_a_result_and_park_during_a_panic() {
    on_all_procs(|| {
        let (chan, words) = (Chan::new(0), String::from("last words"));
        let goroutine = go(with!(chan => {
            defer!(chan.send(words));
            panic!("with a deferred send");
        }));
        assert_eq!(chan.recv().as_deref(), Some("last words"));
        assert!(goroutine.join().is_err());
    });
}
