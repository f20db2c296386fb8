//! A thread-local's destructor runs once, when its stack is given up.

use crate::fixtures::*;
use crate::support::{PROCS, alone, process, wait_until, watchdog};
use gopark::Chan;
use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

struct OnDrop(Box<dyn FnMut()>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

fn when_given_up(f: impl FnMut() + 'static) {
    thread_local!(static PENDING: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    PENDING.with_borrow_mut(|pending| pending.push(OnDrop(Box::new(f))));
}

fn count_drops_in(drops: &Arc<AtomicUsize>) {
    let drops = drops.clone();
    when_given_up(move || _ = drops.fetch_add(1, SeqCst));
}

#[test]
fn dropping_a_runtime_runs_each_once_and_leaves_no_thread() {
    alone(|| {
        let threads = process::threads();
        for procs in PROCS {
            let (runtime, drops) = (runtime(procs), Arc::default());
            runtime.run(|| (count_drops_in(&drops), burst(500, || count_drops_in(&drops))));
            assert_eq!(drops.load(SeqCst), 0);
            drop(runtime);
            assert_eq!(drops.load(SeqCst), 501);
            wait_until(|| process::threads() == threads);
        }
    });
}

#[test]
fn those_of_c_run_too() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(value: *mut c_void) {
        DROPS.fetch_add(value.addr(), SeqCst);
    }
    let mut key = 0;
    // SAFETY: the key outlives its uses, and its values are only numbers.
    unsafe {
        assert_eq!(libc::pthread_key_create(&mut key, Some(count)), 0);
        on_all_procs(|| burst(100, || assert_eq!(libc::pthread_setspecific(key, 2 as *const c_void), 0)));
    }
    assert_eq!(DROPS.load(SeqCst), 2 * 100 * PROCS.len());
}

#[test]
fn most_run_soon_after_a_burst_and_their_stacks_serve_again() {
    watchdog(|| {
        let (runtime, drops) = (runtime(2), Arc::<AtomicUsize>::default());
        runtime.run(|| burst(2000, || count_drops_in(&drops)));
        wait_until(|| drops.load(SeqCst) >= 1500);
        runtime.run(|| burst(2000, || count_drops_in(&drops)));
        assert!(runtime.stats().stacks < 2200, "{:?}", runtime.stats());
        drop(runtime);
        assert_eq!(drops.load(SeqCst), 4000);
    });
}

#[test]
fn one_that_blocks_or_starts_a_goroutine_holds_up_nothing() {
    watchdog(|| {
        let (runtime, gate, started) = (runtime(2), Chan::<()>::new(0), Chan::new(1000));
        let handle = runtime.handle();
        runtime.run(|| {
            burst(400, || {
                let (handle, gate, started) = (handle.clone(), gate.clone(), started.clone());
                when_given_up(move || {
                    let started = started.clone();
                    handle.go(move || started.send(()));
                    gate.recv();
                });
            })
        });
        started.recv();
        runtime.run(|| burst(1000, || ()));
        gate.close();
    });
}

#[test]
fn those_of_an_abandoned_goroutine_never_run() {
    watchdog(|| {
        let (runtime, drops, never) = (runtime(2), Arc::<AtomicUsize>::default(), Chan::<()>::new(0));
        let (abandoned, meeting) = (Arc::<AtomicUsize>::default(), Chan::new(0));
        let (its_drops, its_meeting) = (abandoned.clone(), meeting.clone());
        runtime.go(move || (count_drops_in(&its_drops), its_meeting.send(()), never.recv()));
        meeting.recv();
        runtime.run(|| burst(50, || count_drops_in(&drops)));
        drop(runtime);
        assert_eq!((abandoned.load(SeqCst), drops.load(SeqCst)), (0, 50));
        // glibc's list of threads still runs through the abandoned block.
        std::thread::spawn(|| ()).join().unwrap();
    });
}

#[test]
fn one_that_needs_an_abandoned_goroutines_lock_does_not_hold_up_the_drop() {
    static LOCK: Mutex<()> = Mutex::new(());
    alone(|| {
        let (runtime, drops, meeting) = (runtime(2), Arc::<AtomicUsize>::default(), Chan::new(0));
        let sender = meeting.sender();
        runtime.go(move || LOCK.lock().map(|_held| (sender.send(()), sender.send(()))).is_ok());
        meeting.recv();
        runtime.run(|| (when_given_up(|| drop(LOCK.lock())), burst(100, || count_drops_in(&drops))));
        drop(runtime);
        assert_eq!(drops.load(SeqCst), 100);
    });
}

#[test]
fn they_run_at_the_drop_though_a_goroutine_is_blocked() {
    watchdog(|| {
        let (runtime, drops, barrier) =
            (runtime(2), Arc::<AtomicUsize>::default(), Arc::new(std::sync::Barrier::new(2)));
        let its_barrier = barrier.clone();
        runtime.go(move || (its_barrier.wait(), its_barrier.wait()));
        barrier.wait();
        runtime.run(|| burst(50, || count_drops_in(&drops)));
        // The last of them may be on its way out, and so count as running.
        wait_until(|| runtime.stats().goroutines == 1);
        drop(runtime);
        assert_eq!(drops.load(SeqCst), 50);
        barrier.wait();
    });
}

#[test]
fn they_may_wait_for_each_other() {
    on_all_procs(|| {
        let barrier = Arc::new(std::sync::Barrier::new(100));
        burst(100, || {
            let barrier = barrier.clone();
            when_given_up(move || _ = barrier.wait());
        });
    });
}

#[test]
fn a_goroutine_that_detaches_itself_changes_nothing() {
    let drops = Arc::<AtomicUsize>::default();
    // SAFETY: it names the caller.
    let detach = || assert_eq!(unsafe { libc::pthread_detach(libc::pthread_self()) }, 0);
    on_all_procs(|| burst(50, || (count_drops_in(&drops), detach()).0));
    assert_eq!(drops.load(SeqCst), 50 * PROCS.len());
}
