//! When the system refuses a thread. Root ignores `RLIMIT_NPROC`, so this program stands in for `pthread_create`.

use crate::fixtures::*;
use crate::support::{self, PROCS, alone, process, wait_until};
use gopark::{Runtime, yield_now};
use libc::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};

/// How many more threads may start. Only a test that is alone in its process lowers it.
static ALLOWED: AtomicUsize = AtomicUsize::new(usize::MAX);
static REFUSED: AtomicUsize = AtomicUsize::new(0);
/// The same, for threads that bring their own stack, as those do that set up a goroutine's thread-locals.
static DONORS_ALLOWED: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Who has asked for a stack that cannot be had, as each thread does that ends and keeps its memory.
static LEAVERS: Mutex<Vec<c_int>> = Mutex::new(Vec::new());

type Pointer = *mut c_void;

/// The id by which glibc's recursive locks know the caller. The loader's lock, which `dlsym` takes, is one of them.
fn id_in_locks() -> c_int {
    const OWNER: usize = 2;
    let mut mutex = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    // SAFETY: the mutex is initialised, and it starts with several `int`s.
    unsafe {
        libc::pthread_mutex_lock(&mut mutex);
        (&raw const mutex).cast::<c_int>().add(OWNER).read()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(thread: Pointer, options: Pointer, start: Pointer, argument: Pointer) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> c_int;
    let (mut stack, mut size) = (std::ptr::null_mut(), 0);
    if !options.is_null() {
        // SAFETY: the caller has initialised them.
        unsafe { libc::pthread_attr_getstack(options.cast(), &mut stack, &mut size) };
    }
    let allowed = if stack.addr().wrapping_add(size) == 0 { &ALLOWED } else { &DONORS_ALLOWED };
    // A donor asks for a stack that cannot be had, which starts no thread.
    if size < 1 << 60 && allowed.fetch_update(SeqCst, SeqCst, |allowed| allowed.checked_sub(1)).is_err() {
        REFUSED.fetch_add(1, SeqCst);
        return libc::EAGAIN;
    } else if size >= 1 << 60 {
        LEAVERS.lock().unwrap().push(id_in_locks());
    }
    // SAFETY: the next definition is the C library's, which takes these four pointers.
    unsafe {
        let create = std::mem::transmute::<Pointer, Create>(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()));
        create(thread, options, start, argument)
    }
}

#[test]
fn building_fails_and_leaves_nothing_behind() {
    alone(|| {
        let before = (process::threads(), process::descriptors());
        for allowed in [0, 1] {
            ALLOWED.store(allowed, SeqCst);
            assert_eq!(Runtime::thread_per_goroutine().unwrap_err().raw_os_error(), Some(libc::EAGAIN));
            wait_until(|| (process::threads(), process::descriptors()) == before);
        }
    });
}

#[test]
fn the_threads_that_exist_run_every_goroutine() {
    alone(|| {
        // The first runtime's checks take threads of their own.
        drop(support::runtime(1));
        for procs in PROCS {
            ALLOWED.store(2, SeqCst);
            let (runtime, refused) = (support::runtime(procs), REFUSED.load(SeqCst));
            runtime.run(|| {
                let others = go_many(300, |_| yield_now());
                while REFUSED.load(SeqCst) == refused {
                    let _queued = gopark::go(|| ());
                    std::thread::sleep(5 * MILLISECOND);
                }
                join_all(others);
                gopark::time::sleep(MILLISECOND);
            });
            assert_eq!(runtime.stats().threads, 1);
        }
    });
}

#[test]
fn work_that_needs_a_thread_goes_on_once_there_is_one() {
    alone(|| {
        for procs in PROCS {
            let safe = Runtime::builder().procs(procs).build_thread_per_goroutine().unwrap();
            for runtime in [support::runtime(procs), safe] {
                ALLOWED.store(0, SeqCst);
                let (barrier, refused) = (Arc::new(Barrier::new(4)), REFUSED.load(SeqCst));
                let all = runtime.go(|| join_all(go_many(4, move |_| barrier.wait())));
                wait_until(|| REFUSED.load(SeqCst) >= refused + 3);
                ALLOWED.store(usize::MAX, SeqCst);
                assert_eq!(all.join().unwrap().len(), 4);
            }
        }
    });
}

#[test]
fn a_goroutine_waits_for_the_thread_that_makes_its_thread_locals() {
    let body = || {
        let runtime = Runtime::builder().procs(2).debug("noblockcopies=1").build().unwrap();
        DONORS_ALLOWED.store(3, SeqCst);
        let (gate, started) = (gopark::Chan::<()>::new(0), Count::default());
        let start = |_| runtime.go(with!(gate, started => (started.add(), gate.recv())));
        let all: Vec<_> = (0..10).map(start).collect();
        wait_until(|| started.get() == 3 && REFUSED.load(SeqCst) >= 30);
        DONORS_ALLOWED.store(usize::MAX, SeqCst);
        started.park_until(10);
        gate.close();
        join_all(all);
    };
    let output = support::in_child(|command| command, body);
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(stderr(&output).matches("raise `ulimit -u`").count(), 1, "{}", stderr(&output));
}

#[test]
fn threads_that_end_and_keep_their_memory_cannot_be_taken_for_each_other() {
    alone(|| {
        let runtime = Runtime::thread_per_goroutine().unwrap();
        (0..4).for_each(|_| drop(go_parked_on(&runtime.handle(), || gopark::time::sleep(HOUR))));
        drop(runtime);
        wait_until(|| LEAVERS.lock().unwrap().len() == 4);
        assert_eq!(std::collections::BTreeSet::from_iter(LEAVERS.lock().unwrap().iter()).len(), 4);
    });
}
