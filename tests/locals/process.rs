//! What acts on every thread of the process: `setuid`, `fork`, signals and cancellation.

use crate::fixtures::*;
use crate::support::child::{ends_with, killed_by};
use gopark::{Runtime, go, with_os_thread, yield_now};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{fs, mem, ptr, thread};

thread_local!(static MARK: Cell<usize> = const { Cell::new(0) });

/// Changes nothing, but signals every thread and waits for each.
fn set_ids() {
    // SAFETY: the calls have no precondition.
    unsafe { assert_eq!((libc::setgid(libc::getgid()), libc::setuid(libc::getuid())), (0, 0)) };
}

#[test]
fn setuid_returns_while_blocks_are_made_used_and_given_up() {
    ends_with(0, &[], || {
        drop(runtime(1));
        let is_over = AtomicBool::new(false);
        thread::scope(|threads| {
            threads.spawn(|| {
                while !is_over.load(SeqCst) {
                    set_ids();
                    thread::yield_now();
                }
            });
            for settings in ["", "", "noblockcopies=1", "noblockcopies=1"] {
                let runtime = Runtime::builder().debug(settings).build().unwrap();
                runtime.run(|| together(50, |number| (yield_now(), (number % 25 == 0).then(set_ids))));
            }
            is_over.store(true, SeqCst);
        });
    });
}

#[test]
fn setuid_leaves_no_mark_on_the_blocks_that_others_are_copied_from() {
    ends_with(0, &[], || {
        let is_built = AtomicBool::new(false);
        let runtime = thread::scope(|threads| {
            threads.spawn(|| {
                while !is_built.load(SeqCst) {
                    set_ids();
                }
            });
            (runtime(2), is_built.store(true, SeqCst)).0
        });
        runtime.run(|| burst(4, || ()));
    });
}

#[test]
fn a_goroutine_that_gives_up_root_does_so_for_every_thread() {
    const NOBODY: u32 = 65534;
    // SAFETY: the calls have no precondition.
    let user = unsafe { if libc::geteuid() == 0 { NOBODY } else { libc::getuid() } };
    ends_with(0, &[], || {
        run(|| {
            together(8, |_| change_threads());
            // SAFETY: as above.
            let change = || unsafe { assert_eq!((libc::setgid(libc::getgid()), libc::setuid(user)), (0, 0)) };
            together(8, |number| if number == 4 { change() } else { change_threads() });
            let threads = fs::read_dir("/proc/self/task").unwrap();
            let reports = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok());
            // A donor that is on its way out blocks every signal, and runs none of the program's code.
            let reports = reports.filter(|report| !report.contains("SigBlk:\tfffffffe7ffbfeff"));
            let line = format!("Uid:\t{user}\t{user}\t{user}");
            assert!(reports.inspect(|report| assert!(report.contains(&line), "{report}")).count() >= 3);
        })
    });
}

#[test]
fn the_child_of_a_fork_in_a_goroutine_can_start_threads() {
    ends_with(0, &[], || {
        run(|| {
            together(8, |_| change_threads());
            MARK.set(7);
            let start_threads = || {
                // glibc gives these the stacks of the parent's threads.
                let threads: Vec<_> = (0..16).map(|_| thread::spawn(|| MARK.replace(1))).collect();
                let inherited: usize = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
                set_ids();
                (inherited + with_os_thread(|| MARK.get())) as i32
            };
            assert_eq!(in_fork(start_threads), 7);
        })
    });
}

/// glibc reuses or unmaps the M's block in the child, and the kernel would go on writing the processor's number there.
#[test]
fn the_child_of_a_fork_in_a_goroutine_leaves_the_kernel_no_pointer_into_its_m() {
    #[repr(align(32))]
    struct Area(#[expect(dead_code, reason = "the kernel uses it")] [u8; 32]);

    // A thread has one rseq area at most, and another is refused with `EINVAL`.
    // SAFETY: the area is never freed.
    let register = || match unsafe { libc::syscall(libc::SYS_rseq, Box::leak(Box::new(Area([0; 32]))), 32, 0, 0) } {
        0 => 0,
        _ => std::io::Error::last_os_error().raw_os_error().unwrap(),
    };
    ends_with(0, &[], || assert_ne!(run(|| in_fork(register)), libc::EINVAL));
}

#[test]
fn a_child_that_is_forked_after_a_runtime_can_build_its_own() {
    ends_with(0, &[], || {
        let count_to_100 = || run(|| (together(100, |_| yield_now()).len(), set_ids()).0) as i32;
        assert_eq!((count_to_100(), in_fork(count_to_100), count_to_100()), (100, 100, 100));
    });
}

#[test]
fn goroutines_of_forked_siblings_are_different_owners() {
    ends_with(0, &[], || {
        run(|| ());
        // SAFETY: the mutex is initialised, and stays in place while it is locked. Its third `int` is its owner.
        let owner = || unsafe {
            let mut mutex = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
            libc::pthread_mutex_lock(&mut mutex);
            (&raw const mutex).cast::<i32>().add(2).read() % 251
        };
        let owners = [(); 6].map(|()| in_fork(|| run(owner)));
        assert!(owners.iter().any(|&owner| owner != owners[0]));
    });
}

#[test]
fn a_handler_sees_the_thread_locals_of_the_goroutine_that_raised_the_signal() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn note(_: i32) {
        SEEN.fetch_add(MARK.get(), SeqCst);
    }
    ends_with(0, &[], || {
        // SAFETY: the handler only adds two numbers.
        unsafe { libc::signal(libc::SIGUSR1, note as *const () as usize) };
        // SAFETY: as above.
        run(|| together(10, |number| (MARK.set(number), change_threads(), unsafe { libc::raise(libc::SIGUSR1) })));
        assert_eq!(SEEN.load(SeqCst), 45);
    });
}

#[test]
fn the_thread_that_runs_destructors_takes_no_signal_of_the_programs() {
    static BLOCKED: AtomicUsize = AtomicUsize::new(0);
    struct Probe;
    impl Drop for Probe {
        fn drop(&mut self) {
            // SAFETY: the set is valid for the write.
            let is_blocked = unsafe {
                let mut blocked = mem::zeroed();
                libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
                libc::sigismember(&blocked, libc::SIGTERM)
            };
            BLOCKED.fetch_add(is_blocked as usize, SeqCst);
        }
    }
    thread_local!(static PROBE: Probe = const { Probe });
    on_all_procs(|| PROBE.with(|_| ()));
    assert_eq!(BLOCKED.load(SeqCst), 3);
}

#[test]
fn pthread_exit_in_a_goroutine_aborts_and_says_why() {
    ends_with(killed_by(libc::SIGABRT), &["`pthread_exit` was called for a goroutine"], || {
        // SAFETY: it is refused.
        run(|| unsafe { libc::pthread_exit(ptr::null_mut()) })
    });
}

#[test]
fn pthread_cancel_of_a_goroutine_aborts_and_says_why() {
    ends_with(killed_by(libc::SIGABRT), &["`pthread_cancel` was called for a goroutine"], || {
        run(|| {
            // SAFETY: the goroutine that it names is alive, and the call is refused.
            unsafe {
                let me = libc::pthread_self();
                go(move || libc::pthread_cancel(me)).join().unwrap();
            }
        })
    });
}
