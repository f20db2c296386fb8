//! What a goroutine can ask of the scheduler for itself.

use crate::sched;
use std::marker::PhantomData;
use std::thread;

/// Parks until the goroutines that are waiting for this P have had a turn. On a plain thread, or
/// inside [`blocking`], it yields the thread.
#[doc(alias = "Gosched")]
#[inline]
pub fn yield_now() {
    if !sched::gosched() {
        yield_thread();
    }
}

#[cold]
fn yield_thread() {
    thread::yield_now();
}

/// Runs `f`, which may block its thread, and lets the other goroutines have the P if it does.
/// Parks only after `f`, and only if the P was taken.
///
/// A call that blocks without this loses its P too, but later. Around a short call, this costs a few nanoseconds.
/// Inside `f` the goroutine stays on its thread: gopark's waits block that thread, and `go` works.
///
/// ```
/// let passwd = gopark::blocking(|| std::fs::read_to_string("/etc/passwd"));
/// ```
#[doc(alias = "entersyscall")]
#[inline]
pub fn blocking<T>(f: impl FnOnce() -> T) -> T {
    let syscall = sched::enter_syscall();
    let result = call_apart(f);
    sched::exit_syscall(syscall);
    result
}

/// Until the result is dropped, the caller's waits block its thread, and so nothing parks.
#[inline]
pub(crate) fn stay_on_thread() -> sched::Syscall {
    sched::enter_syscall()
}

/// Never inlined, so that the thread-locals that `f` uses, errno above all, are looked up afresh for each call.
#[inline(never)]
fn call_apart<T>(f: impl FnOnce() -> T) -> T {
    f()
}

/// Runs `f` as the thread that the goroutine is on: to thread-locals, to C and to the kernel, `f` is that thread.
/// Never parks. On a plain thread it only calls `f`.
///
/// Use it for a crate that keeps a list or a table of threads, which would otherwise count every goroutine, and
/// for calls that name a thread, such as `pthread_setaffinity_np`. It costs some tens of nanoseconds.
///
/// As in [`blocking`], gopark's waits block the thread, and `go` works. `f` runs on the thread's stack, which is
/// larger than a goroutine's default. It sees the thread's [goroutine-locals](crate::goroutine_local), and it
/// waits for a reentrant lock that the goroutine holds, such as that of `stdout()`.
///
/// ```
/// gopark::run(|| {
///     let thread = gopark::with_os_thread(std::thread::current);
///     assert!(thread.name().unwrap().starts_with("gopark-m"));
/// });
/// ```
#[inline]
pub fn with_os_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    let _syscall = sched::enter_syscall();
    sched::as_os_thread(f)
}

/// The id of the calling goroutine, or `None` on a plain thread. Ids are unique within a runtime, but not
/// consecutive.
pub fn goroutine_id() -> Option<u64> {
    sched::with_current_g(|g| g.map(|g| g.id()))
}

/// Keeps the calling goroutine on its thread, and every other goroutine off it, until the guard is
/// dropped. Locks nest. On a plain thread it does nothing. Never parks.
///
/// Each park of a locked goroutine costs two switches of thread. Dropping the guard says that the thread is as it
/// was, and fit for other goroutines. If the guard is forgotten, or dropped by a panic, the thread ends with the
/// goroutine. The goroutine keeps its own thread-locals: to use the thread's, call [`with_os_thread`] under the lock.
///
/// ```
/// # gopark::run(|| {
/// let os_thread = || gopark::with_os_thread(|| std::thread::current().id());
/// let _lock = gopark::lock_os_thread();
/// let before = os_thread();
/// gopark::yield_now();
/// assert_eq!(os_thread(), before);
/// # });
/// ```
///
/// # Panics
/// If the goroutine already holds 65,535 such guards.
#[doc(alias = "LockOSThread")]
pub fn lock_os_thread() -> OsThreadLock {
    let goroutine = sched::with_current_g(|g| {
        let g = g?;
        g.thread_locks.set(g.thread_locks.get().checked_add(1).expect("`lock_os_thread` nests at most 65,535 deep"));
        Some(g.id())
    });
    OsThreadLock { goroutine, was_panicking: thread::panicking(), not_send: PhantomData }
}

/// The guard of [`lock_os_thread`].
#[derive(Debug)]
#[must_use = "the thread is unlocked when this is dropped"]
pub struct OsThreadLock {
    goroutine: Option<u64>,
    was_panicking: bool,
    not_send: PhantomData<*const ()>,
}

impl Drop for OsThreadLock {
    fn drop(&mut self) {
        // The code that would have undone its changes to the thread has not run.
        if thread::panicking() && !self.was_panicking {
            return;
        }
        sched::with_current_g(|g| {
            // A guard that was left in a thread-local may be dropped by a later goroutine.
            if let Some(g) = g.filter(|g| Some(g.id()) == self.goroutine) {
                g.thread_locks.set(g.thread_locks.get() - 1);
            }
        });
    }
}
