//! C's mutexes, which know their owner by a thread's id.

use crate::fixtures::*;
use crate::support::child::ends_with;
use gopark::{go, yield_now};
use libc::{pthread_mutex_t, pthread_mutexattr_t};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

/// In memory that a child process shares, and that is never unmapped.
#[derive(Clone, Copy)]
struct CMutex(usize);

type Setter = unsafe extern "C" fn(*mut pthread_mutexattr_t, i32) -> i32;

const RECURSIVE: (Setter, i32) = (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE);
const CHECKED: (Setter, i32) = (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_ERRORCHECK);
const INHERITING: (Setter, i32) = (libc::pthread_mutexattr_setprotocol, libc::PTHREAD_PRIO_INHERIT);
const ROBUST: (Setter, i32) = (libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST);
const SHARED: (Setter, i32) = (libc::pthread_mutexattr_setpshared, libc::PTHREAD_PROCESS_SHARED);

impl CMutex {
    fn new(options: &[(Setter, i32)]) -> CMutex {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: each value is initialised before it is used.
        unsafe {
            let (mutex, mut attributes) = (libc::mmap(ptr::null_mut(), 4096, access, flags, -1, 0), mem::zeroed());
            libc::pthread_mutexattr_init(&mut attributes);
            options.iter().for_each(|(set, value)| assert_eq!(set(&mut attributes, *value), 0));
            assert_eq!(libc::pthread_mutex_init(mutex.cast(), &attributes), 0);
            CMutex(mutex.expose_provenance())
        }
    }

    fn call(self, function: unsafe extern "C" fn(*mut pthread_mutex_t) -> i32) -> i32 {
        // SAFETY: it is initialised, and each kind that is used here checks its owner.
        unsafe { function(self.0 as *mut _) }
    }

    fn lock(self) -> i32 {
        self.call(libc::pthread_mutex_lock)
    }

    fn try_lock(self) -> i32 {
        self.call(libc::pthread_mutex_trylock)
    }

    fn unlock(self) -> i32 {
        self.call(libc::pthread_mutex_unlock)
    }
}

#[test]
fn an_owner_stays_the_owner_on_another_thread() {
    on_all_procs(|| {
        for (kind, again) in [(RECURSIVE, 0), (CHECKED, libc::EBUSY)] {
            let mutex = CMutex::new(&[kind]);
            assert_eq!(mutex.lock(), 0);
            change_threads();
            assert_eq!(together(50, |_| (mutex.try_lock(), mutex.unlock())), [(libc::EBUSY, libc::EPERM); 50]);
            assert_eq!((mutex.try_lock(), mutex.unlock()), (again, 0));
        }
    });
}

#[test]
fn kinds_that_the_kernel_reads_exclude_under_contention() {
    on_all_procs(|| {
        for options in [&[INHERITING][..], &[ROBUST], &[SHARED, RECURSIVE], &[SHARED, ROBUST, INHERITING]] {
            let (mutex, count) = (CMutex::new(options), AtomicUsize::new(0));
            together(6, |_| {
                for _ in 0..5 {
                    assert_eq!(mutex.lock(), 0);
                    let before = count.load(Relaxed);
                    yield_now();
                    count.store(before + 1, Relaxed);
                    assert_eq!(mutex.unlock(), 0);
                }
                change_threads();
            });
            assert_eq!(count.into_inner(), 30);
        }
    });
}

#[test]
fn a_robust_mutex_reports_the_death_of_a_process_that_held_it_in_a_goroutine() {
    ends_with(0, &[], || {
        let mutex = CMutex::new(&[SHARED, ROBUST]);
        // SAFETY: it ends the child.
        assert_eq!(in_fork(|| runtime(1).run(|| unsafe { libc::_exit(mutex.lock()) })), 0);
        run(|| {
            assert_eq!(mutex.lock(), libc::EOWNERDEAD);
            assert_eq!((mutex.call(libc::pthread_mutex_consistent), mutex.unlock()), (0, 0));
        });
    });
}

#[test]
#[cfg(not(target_feature = "crt-static"))]
fn a_recursive_mutex_whose_owner_has_died_can_be_repaired() {
    on_all_procs(|| {
        let mutex = CMutex::new(&[ROBUST, RECURSIVE]);
        std::thread::spawn(move || mutex.lock()).join().unwrap();
        assert_eq!(mutex.lock(), libc::EOWNERDEAD);
        assert_eq!((mutex.call(libc::pthread_mutex_consistent), mutex.unlock()), (0, 0));
    });
}

#[test]
fn another_process_does_not_own_a_shared_recursive_mutex() {
    on_all_procs(|| {
        let mutex = CMutex::new(&[SHARED, RECURSIVE]);
        assert_eq!(mutex.lock(), 0);
        assert_eq!(in_fork(|| mutex.try_lock()), libc::EBUSY);
        assert_eq!(go(move || mutex.try_lock()).join().unwrap(), libc::EBUSY);
        assert_eq!(mutex.unlock(), 0);
    });
}
