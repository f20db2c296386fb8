//! `with_os_thread`, `lock_os_thread`, and what C can ask about the calling thread.

use crate::fixtures::*;
use gopark::{Chan, go, lock_os_thread, with_os_thread, yield_now};
use std::cell::Cell;
use std::time::Duration;
use std::{mem, panic, ptr, thread};

thread_local!(static MARK: Cell<i64> = const { Cell::new(0) });

#[test]
fn inside_it_thread_locals_are_the_threads() {
    on_all_procs(|| {
        together(20, |_| {
            MARK.set(-1);
            for _ in 0..3 {
                let before = with_os_thread(|| with_os_thread(|| MARK.replace(kernel_id())));
                assert!([0, kernel_id()].contains(&before));
                change_threads();
            }
            assert_eq!(MARK.get(), -1);
        });
    });
}

#[test]
fn inside_it_waits_block_the_thread_and_go_works() {
    on_all_procs(|| {
        with_os_thread(|| {
            let (thread, chan) = (kernel_id(), Chan::new(0));
            let sender = chan.sender();
            go(move || sender.send(5));
            assert_eq!(chan.recv(), Some(5));
            gopark::time::sleep(Duration::from_millis(1));
            assert_eq!(kernel_id(), thread);
        });
    });
}

#[test]
fn a_panic_comes_out_of_it_and_leaves_both_counts_right() {
    on_all_procs(|| {
        let panic = panic::catch_unwind(|| with_os_thread(|| panic::resume_unwind(Box::new(7)))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&7));
        assert!(!thread::panicking() && !with_os_thread(thread::panicking));
    });
}

#[test]
fn a_locked_goroutine_keeps_its_thread_and_its_own_thread_locals() {
    on_all_procs(|| {
        together(8, |number| {
            MARK.set(number as i64);
            let (_lock, thread) = (lock_os_thread(), kernel_id());
            (0..5).for_each(|_| yield_now());
            assert_eq!((kernel_id(), MARK.get()), (thread, number as i64));
        });
    });
}

#[test]
fn calls_that_name_a_thread_fail_cleanly_outside_it() {
    // SAFETY: the set is valid for the write.
    let affinity = || unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::pthread_getaffinity_np(libc::pthread_self(), size_of_val(&set), &mut set)
    };
    // SAFETY: both values are valid for the writes.
    let cpu_clock_works = || unsafe {
        let (mut clock, mut time) = mem::zeroed();
        libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    on_all_procs(|| {
        assert_eq!((affinity(), cpu_clock_works()), (libc::ESRCH, false));
        assert_eq!(with_os_thread(|| (affinity(), cpu_clock_works())), (0, true));
    });
}

#[test]
fn sched_getcpu_follows_the_thread() {
    // SAFETY: the sets are valid for the calls, and 0 names the calling thread.
    let visit_each_processor = || unsafe {
        let mut allowed: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
        for cpu in (0..64).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed)) {
            let mut one = mem::zeroed();
            libc::CPU_SET(cpu, &mut one);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
            assert_eq!(libc::sched_getcpu(), cpu as i32);
        }
        libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
    };
    on_all_procs(|| {
        let _lock = lock_os_thread();
        visit_each_processor();
        with_os_thread(visit_each_processor);
        thread::spawn(visit_each_processor).join().unwrap();
    });
}

#[test]
#[cfg(not(target_feature = "crt-static"))]
fn pthread_getattr_np_gives_the_stack_that_the_caller_is_on() {
    // SAFETY: each value is valid for its write, and the attributes are filled in before they are read.
    let stack_size = || unsafe {
        let (mut attributes, mut bottom, mut size) = (mem::zeroed(), ptr::null_mut(), 0);
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        libc::pthread_attr_getstack(&attributes, &mut bottom, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        assert!((bottom.addr()..bottom.addr() + size).contains(&(&raw const size).addr()));
        size
    };
    on_all_procs(|| {
        let size = gopark::GoBuilder::new().stack_size(1 << 20).go(stack_size).unwrap().join().unwrap();
        assert!((1 << 20..(1 << 20) + (64 << 10)).contains(&size), "{size}");
        with_os_thread(stack_size);
    });
}

/// Wasmtime would otherwise put one in a thread-local, whose destructor unmaps it under the M.
#[test]
fn the_signal_stack_is_large_enough_that_no_library_replaces_it() {
    on_all_procs(|| {
        // SAFETY: the value is valid for the write.
        let stack = unsafe {
            let mut stack: libc::stack_t = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut stack);
            stack
        };
        assert!(stack.ss_flags == 0 && stack.ss_size >= 256 << 10);
    });
}
