//! Having glibc build a block, and take it down again.
//!
//! A *donor* is a thread that glibc starts on a goroutine's stack. It ends by the raw system call, so glibc
//! goes on counting it as alive, and `dlopen` keeps its thread-locals up to date. To give the block up, a new
//! thread takes over the donor's frames and returns from them, and glibc runs the destructors as for any thread.

use super::layout::layout;
use super::{Block, HERE, Record, arch};
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

/// Above any id that the kernel gives, and low enough for a CPU clock's number, which is an id times eight.
pub(super) const BLOCK_IDS: Range<i32> = 1 << 22..1 << 28;
/// In an `rseq` area, tells `sched_getcpu` to ask the kernel.
const RSEQ_CPU_ID_REGISTRATION_FAILED: i32 = -2;

/// The kernel reuses a donor's id, and glibc's locks know their owner by id. So each block gets one of these.
struct Ids {
    next: Option<i32>,
    free: Vec<i32>,
}

fn ids() -> MutexGuard<'static, Ids> {
    static IDS: Mutex<Ids> = Mutex::new(Ids { next: None, free: Vec::new() });
    IDS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ids {
    fn take(&mut self) -> i32 {
        // From a random place in the lower half, so that processes which share a lock are unlikely to share an id.
        let first = || BLOCK_IDS.start + (RandomState::new().hash_one(0) % (BLOCK_IDS.len() as u64 / 2)) as i32;
        self.free.pop().unwrap_or_else(|| {
            let next = self.next.get_or_insert_with(first);
            mem::replace(next, *next + 1)
        })
    }
}

/// What a donor shares with its maker.
struct Order {
    id: i32,
    bottom: usize,
    record: AtomicPtr<Record>,
    /// Cleared by the kernel.
    is_alive: AtomicU32,
}

/// A donor that may still be running. If this is dropped, its memory must stay mapped for ever.
#[must_use]
pub(super) struct Donor(&'static Order);

/// While it lives, threads that are started take no signal of the program's. glibc lets its own through.
struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    fn new() -> SignalsBlocked {
        // SAFETY: all zeros is a valid set, and each outlives the calls.
        unsafe {
            let (mut all, mut before) = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            SignalsBlocked(before)
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Starts a thread with the attributes that `describe` sets, and returns an error's number or 0.
///
/// # Safety
/// The attributes are valid, and `start` may be called with `argument`.
unsafe fn create_thread(
    describe: impl FnOnce(*mut libc::pthread_attr_t) -> i32,
    start: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> i32 {
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `attributes` is initialised before it is used, and the rest is the caller's promise.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        let error = match describe(attributes.as_mut_ptr()) {
            0 => libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, argument),
            error => error,
        };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    }
}

impl Donor {
    /// # Safety
    /// `stack` is unused memory, which stays mapped until the block has been given up.
    pub(super) unsafe fn start(stack: Range<usize>) -> io::Result<Donor> {
        let (id, bottom, _blocked) = (ids().take(), stack.start, SignalsBlocked::new());
        let order = Order { id, bottom, record: AtomicPtr::default(), is_alive: AtomicU32::new(1) };
        let order = Box::into_raw(Box::new(order));
        // SAFETY: the stack is the caller's promise. The order is freed only once no donor has it.
        unsafe {
            let on_stack = |attributes| libc::pthread_attr_setstack(attributes, bottom as *mut c_void, stack.len());
            match create_thread(on_stack, donate, order.cast()) {
                0 => Ok(Donor(&*order)),
                error => {
                    drop(Box::from_raw(order));
                    ids().free.push(id);
                    Err(io::Error::from_raw_os_error(error))
                }
            }
        }
    }

    /// Waits for the thread to be gone. With a `limit`, gives `None` if one wait outlasts it.
    pub(super) fn finish(self, limit: Option<Duration>) -> Option<Block> {
        let limit = limit.map(timespec);
        while self.0.is_alive.load(Acquire) != 0 {
            let (word, limit) = (self.0.is_alive.as_ptr(), limit.as_ref().map_or(ptr::null(), ptr::from_ref));
            // SAFETY: both outlive the call. The kernel's wake-up is not a private one.
            let result = crate::sys::check(unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, 1, limit) });
            if result.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
                return None;
            }
        }
        // SAFETY: it came from a box, and the donor is gone.
        let order = unsafe { Box::from_raw(ptr::from_ref(self.0).cast_mut()) };
        let block = Block(NonNull::new(order.record.load(Acquire))?);
        if let Some(cpu_id) = layout().cpu_id(block.record().pointer.get()) {
            // SAFETY: it is in the block, and the kernel has stopped writing it.
            unsafe { cpu_id.write(RSEQ_CPU_ID_REGISTRATION_FAILED) };
        }
        Some(block)
    }
}

extern "C" fn donate(order: *mut c_void) -> *mut c_void {
    // SAFETY: `Donor::start` passes an order, and the thread that returns from `vanish` does not use it.
    unsafe { arch::vanish(put_affairs_in_order(order.cast())) };
    ptr::null_mut()
}

/// Never inlined, because the donor's own frame stays for as long as the block does.
///
/// # Safety
/// The caller is the donor that `order` is for.
#[inline(never)]
unsafe fn put_affairs_in_order(order: *const Order) -> *mut usize {
    // SAFETY: the order lasts until the kernel has cleared its word.
    let (order, pointer) = (unsafe { &*order }, arch::thread_pointer());
    let donor_stack_pointer = HERE.with(|record| {
        record.pointer.set(pointer);
        record.id.set(order.id);
        record.bottom.set(order.bottom);
        order.record.store(ptr::from_ref(record).cast_mut(), Release);
        record.donor_stack_pointer.as_ptr()
    });
    // SAFETY: as above. The id is in this thread's block, and glibc's other readers of it expect it to change.
    unsafe {
        libc::syscall(libc::SYS_set_tid_address, order.is_alive.as_ptr());
        AtomicI32::from_ptr(layout().id(pointer)).store(order.id, Relaxed);
    }
    wait_out_setuid();
    donor_stack_pointer
}

/// `setuid` signals each thread by the id in its block, and waits for it, all under the lock on glibc's stacks. One
/// that read the donor's real id would wait for ever if the donor then left. So the donor passes through that lock.
fn wait_out_setuid() {
    extern "C" fn never_runs(_: *mut c_void) -> *mut c_void {
        ptr::null_mut()
    }
    // glibc looks for such a stack in its cache, under the lock, and then fails to map one.
    // SAFETY: the attributes are initialised, and the function ignores its argument.
    unsafe { create_thread(|all| libc::pthread_attr_setstacksize(all, 1 << 62), never_runs, ptr::null_mut()) };
}

impl Block {
    /// The lowest address that the block uses.
    pub(super) fn floor(&self) -> usize {
        self.record().donor_stack_pointer.get()
    }

    /// Starts a thread that runs the block's destructors. Gives the block back if no thread is to be had.
    ///
    /// # Safety
    /// Nothing is on the block's stack, and nothing uses it until the thread has been joined.
    pub(crate) unsafe fn give_up(self) -> Result<Leaving, (Block, io::Error)> {
        use libc::*;
        const AS_GLIBC_DOES: c_int = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD;
        let flags = (AS_GLIBC_DOES | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID) as usize;
        let (record, layout, _blocked) = (self.record(), layout(), SignalsBlocked::new());
        record.m.set(ptr::null());
        record.home.set(0);
        let (pointer, id) = (record.pointer.get(), record.id.get());
        // SAFETY: the donor's frames are as it left them, and the rest is the caller's promise.
        match unsafe { arch::revive(flags, self.floor(), layout.id(pointer), layout.exit_notice(pointer), pointer) } {
            1.. => Ok(Leaving { thread: layout.thread(pointer), id }),
            error => Err((self, io::Error::from_raw_os_error(-error as i32))),
        }
    }
}

/// A block whose destructors may still be running. If this is dropped, its memory must stay mapped for ever.
#[derive(Debug)]
#[must_use]
pub(crate) struct Leaving {
    thread: libc::pthread_t,
    id: i32,
}

impl Leaving {
    /// Waits until glibc has forgotten the block, or for `limit`.
    pub(crate) fn join(self, limit: Option<Duration>) -> Result<(), Leaving> {
        let until = limit.map(|limit| timespec(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + limit));
        // SAFETY: the thread is joinable, and a join that succeeds consumes `self`.
        let error = unsafe {
            match until {
                Some(until) => libc::pthread_timedjoin_np(self.thread, ptr::null_mut(), &until),
                None => libc::pthread_join(self.thread, ptr::null_mut()),
            }
        };
        if error != 0 {
            return Err(self);
        }
        ids().free.push(self.id);
        Ok(())
    }
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}
