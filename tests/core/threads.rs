//! Goroutines and the threads under them: thread-locals, locking, `blocking` and the cap.

use crate::fixtures::*;
use crate::support::{self, PROCS, on_all_procs, watchdog};
use gopark::net::{TcpListener, TcpStream};
use gopark::sync::WaitGroup;
use gopark::{GoBuilder, Runtime, blocking, go, goroutine_id, lock_os_thread, time, yield_now};
use std::cell::Cell;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Barrier};
use std::{fs, thread};

/// A cached thread-local shows only in an optimised build, and best under `cargo test --profile lto`.
#[test]
fn ids_and_os_errors_are_right_on_each_side_of_a_park() {
    let moves = Count::default();
    on_all_procs(|| {
        let (taken, moves) = (listener(), moves.clone());
        let (_reserved, refusing) = crate::support::ports::refusing("127.0.0.1:0");
        join_all(go_many(12, move |number| {
            let (id, (mut unwritable, _peer)) = (goroutine_id(), pair());
            unwritable.shutdown(gopark::net::Shutdown::Write).unwrap();
            for round in 0..60 {
                let (error, expected) = match (number + round) % 4 {
                    0 => (blocking(|| fs::read_link("/")).unwrap_err(), libc::EINVAL),
                    1 => (TcpListener::bind(taken.local_addr().unwrap()).unwrap_err(), libc::EADDRINUSE),
                    2 => (TcpStream::connect(refusing).unwrap_err(), libc::ECONNREFUSED),
                    _ => (unwritable.write(b"x").unwrap_err(), libc::EPIPE),
                };
                assert_eq!(gopark::os_error(&error), Some(expected));
                let before = thread_id();
                time::sleep(MILLISECOND / 10);
                assert_eq!(goroutine_id(), id);
                if thread_id() != before {
                    moves.add();
                }
            }
        }));
    });
    assert!(moves.get() > 0, "no goroutine changed threads, so nothing was tested");
}

/// Straight-line code is where the compiler most readily keeps the address of errno across a park.
#[test]
fn errno_is_right_inside_blocking_and_in_socket_calls() {
    #[inline(always)]
    fn errno_of_seek(fd: RawFd) -> Option<i32> {
        // SAFETY: it takes no pointer, and a seek by nothing changes nothing.
        unsafe { libc::lseek(fd, 0, libc::SEEK_CUR) };
        io::Error::last_os_error().raw_os_error()
    }
    on_all_procs(|| {
        join_all(go_many(16, |_| {
            let (mut unwritable, _peer) = pair();
            unwritable.shutdown(gopark::net::Shutdown::Write).unwrap();
            let socket = unwritable.as_raw_fd();
            for _ in 0..50 {
                assert_eq!(blocking(|| errno_of_seek(-1)), Some(libc::EBADF));
                time::sleep(MILLISECOND / 20);
                assert_eq!(unwritable.write(b"x").unwrap_err().raw_os_error(), Some(libc::EPIPE));
                time::sleep(MILLISECOND / 20);
                assert_eq!(blocking(|| errno_of_seek(socket)), Some(libc::ESPIPE));
                time::sleep(MILLISECOND / 20);
            }
        }));
    });
}

/// Parks in several ways, and checks that the thread stays the caller's alone.
fn keeps_its_thread() {
    thread_local!(static OWNER: Cell<Option<u64>> = const { Cell::new(None) });
    let home = thread_id();
    OWNER.set(goroutine_id());
    for _ in 0..10 {
        yield_now();
        time::sleep(MILLISECOND / 10);
        assert_ne!(go(thread_id).join().unwrap(), home);
        assert_eq!((thread_id(), OWNER.get()), (home, goroutine_id()));
    }
}

#[test]
fn a_locked_goroutine_keeps_its_thread_until_the_last_guard_goes() {
    on_all_procs(|| {
        join_all(go_many(6, |_| {
            let (outer, _inner) = (lock_os_thread(), lock_os_thread());
            drop(outer);
            keeps_its_thread();
        }));
    });
}

#[test]
fn an_unlocked_thread_runs_other_goroutines_again() {
    watchdog(|| {
        capped(1).run(|| {
            drop(lock_os_thread());
            assert_eq!(go(thread_id).join().unwrap(), thread_id());
            go(|| std::mem::forget(lock_os_thread())).join().unwrap();
            join_all(go_many(10, |_| yield_now()));
            assert_eq!(stats().threads, 1);
        });
    });
}

#[test]
fn a_goroutine_can_be_born_with_a_thread_of_its_own() {
    on_all_procs(|| GoBuilder::new().own_thread(true).go(keeps_its_thread).unwrap().join().unwrap());
}

#[test]
fn the_safe_runtime_gives_every_goroutine_a_thread() {
    for procs in PROCS {
        let runtime = Runtime::builder().procs(procs).build_thread_per_goroutine().unwrap();
        watchdog(|| runtime.run(|| join_all(go_many(10, |_| keeps_its_thread()))));
    }
}

#[test]
fn blocking_calls_give_their_ps_away() {
    on_all_procs(|| {
        let barrier = Arc::new(Barrier::new(20));
        let numbers = join_all(go_many(20, move |number| blocking(|| (barrier.wait(), number).1)));
        assert!(numbers.into_iter().eq(0..20));
    });
}

#[test]
fn inside_blocking_waits_keep_the_thread_and_go_works() {
    on_all_procs(|| {
        let (mut near, far) = pair();
        blocking(|| {
            let (home, id) = (thread_id(), goroutine_id());
            let reader = go(move || (read_byte(&far).unwrap(), far));
            time::sleep(MILLISECOND);
            blocking(yield_now);
            near.write_all(&[1]).unwrap();
            let (byte, far) = reader.join().unwrap();
            go(with!(far => (&far).write_all(&[byte + 1])));
            assert_eq!(read_byte(&near).unwrap(), 2);
            near.set_read_timeout(Some(MILLISECOND)).unwrap();
            assert_eq!(read_byte(&near).unwrap_err().kind(), ErrorKind::TimedOut);
            assert_eq!((thread_id(), goroutine_id()), (home, id));
        });
    });
}

#[test]
fn a_plain_thread_may_make_the_calls_of_a_goroutine() {
    let _lock = lock_os_thread();
    yield_now();
    assert_eq!(blocking(thread_id), thread_id());
}

#[test]
fn at_the_thread_cap_work_waits() {
    for procs in PROCS {
        let runtime = support::build(Runtime::builder().procs(procs).max_threads(3));
        let barrier = Arc::new(Barrier::new(3));
        let meet = move |_| {
            thread::sleep(MILLISECOND);
            blocking(|| barrier.wait());
        };
        watchdog(|| runtime.run(|| join_all(go_many(30, meet))));
        assert_eq!(threads_from(3, &runtime), 3);
    }
}

#[test]
fn threads_of_parked_locked_goroutines_do_not_count_toward_the_cap() {
    for procs in PROCS {
        let runtime = Runtime::builder().procs(procs).max_threads(1).build_thread_per_goroutine().unwrap();
        let arrivals = WaitGroup::new();
        arrivals.add(20);
        let meet = move |_| {
            arrivals.done();
            time::sleep(MILLISECOND);
            arrivals.wait();
        };
        watchdog(|| runtime.run(|| join_all(go_many(20, meet))));
        assert!(runtime.stats().threads >= 20);
    }
}
