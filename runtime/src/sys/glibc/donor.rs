//! Having glibc build a block, and take it down again.
//!
//! A *donor* is a thread that glibc starts on a goroutine's stack. It ends by the raw system call, so glibc
//! goes on counting it as alive, and `dlopen` keeps its thread-locals up to date. To give the block up, a new
//! thread takes over the donor's frames and returns from them, and glibc runs the destructors as for any thread.

use super::layout::{Rseq, layout};
use super::{Block, HERE, Record, arch, mould};
use crate::sys::check;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Above any id that the kernel gives, and low enough for a CPU clock's number, which is an id times eight.
pub(super) const BLOCK_IDS: Range<i32> = 1 << 22..1 << 28;
/// The processor's number is second, and -2 tells `sched_getcpu` to ask the kernel.
const UNREGISTERED_RSEQ: Rseq = [0, -2, 0, 0, 0, 0, 0, 0];

/// The kernel reuses a donor's id, and glibc's locks know their owner by id. So each block gets one of these.
struct Ids {
    next: Option<i32>,
    free: Vec<i32>,
}

static IDS: Mutex<Ids> = Mutex::new(Ids { next: None, free: Vec::new() });

/// For the child of a `fork`, which would otherwise give out the same ids as its siblings.
pub(super) fn forget_ids() {
    if let Ok(mut ids) = IDS.try_lock() {
        ids.next = None;
        ids.free.clear();
    }
}

fn ids() -> MutexGuard<'static, Ids> {
    IDS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ids {
    fn take(&mut self) -> i32 {
        // From a random place in the lower half, so that processes which share a lock are unlikely to share an id.
        let random = || RandomState::new().hash_one(std::process::id());
        let first = || BLOCK_IDS.start + (random() % (BLOCK_IDS.len() as u64 / 2)) as i32;
        self.free.pop().unwrap_or_else(|| {
            let next = self.next.get_or_insert_with(first);
            mem::replace(next, *next + 1)
        })
    }
}

/// Gives `make` an id, and takes it back if that fails.
pub(super) fn with_id(make: impl FnOnce(i32) -> io::Result<Block>) -> io::Result<Block> {
    let id = ids().take();
    make(id).inspect_err(|_| ids().free.push(id))
}

/// What a donor shares with its maker. It lies at the very top of the stack.
#[repr(C, align(64))]
struct Order {
    id: i32,
    bottom: usize,
    record: AtomicPtr<Record>,
    /// Cleared by the kernel.
    is_alive: AtomicI32,
}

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
    start: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> i32 {
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `attributes` is initialised before it is used, and the rest is the caller's promise.
    unsafe {
        let start = mem::transmute::<unsafe extern "C" fn(_) -> _, extern "C" fn(*mut c_void) -> *mut c_void>(start);
        libc::pthread_attr_init(attributes.as_mut_ptr());
        let error = match describe(attributes.as_mut_ptr()) {
            0 => libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, argument),
            error => error,
        };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    }
}

/// Has a donor put a block at the top of `stack`, and waits for it to be gone, or for `limit`.
///
/// # Safety
/// `stack` is unused memory. It stays mapped until the block has been given up, or for ever after a time-out.
pub(super) unsafe fn make(stack: Range<usize>, id: i32, limit: Option<Duration>) -> io::Result<Block> {
    let (bottom, order) = (stack.start, (stack.end - size_of::<Order>()) as *mut Order);
    // SAFETY: the caller's promise. glibc is given the stack below the order.
    let order = unsafe {
        order.write(Order { id, bottom, record: AtomicPtr::default(), is_alive: AtomicI32::new(1) });
        let _blocked = SignalsBlocked::new();
        let on_stack =
            |attributes| libc::pthread_attr_setstack(attributes, bottom as *mut c_void, order.addr() - bottom);
        match create_thread(on_stack, arch::donate, order.cast()) {
            0 => &*order,
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    };
    let record = wait_for_exit(&order.is_alive, limit).then(|| order.record.load(Acquire));
    let block = Block(record.and_then(NonNull::new).ok_or(io::ErrorKind::TimedOut)?);
    if let Some(rseq) = layout().rseq(block.record().pointer.get()) {
        // SAFETY: it is in the block, and the kernel has stopped writing it.
        unsafe { rseq.write(UNREGISTERED_RSEQ) };
    }
    Ok(block)
}

/// Says whether the kernel cleared `notice`, as it does when a thread is gone, before one wait outlasted `limit`.
fn wait_for_exit(notice: &AtomicI32, limit: Option<Duration>) -> bool {
    let limit =
        limit.map(|limit| libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() });
    let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
    loop {
        let value = notice.load(Acquire);
        if value == 0 {
            return true;
        }
        // SAFETY: both outlive the call. The kernel's wake-up is not a private one.
        let result = check(unsafe { libc::syscall(libc::SYS_futex, notice.as_ptr(), libc::FUTEX_WAIT, value, limit) });
        if result.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
            return false;
        }
    }
}

/// All that a donor does before it leaves. Says where it is to store its stack pointer.
///
/// # Safety
/// The caller is the donor that `order` is for.
pub(super) unsafe extern "C" fn put_affairs_in_order(order: *const c_void) -> *mut usize {
    // SAFETY: the order lasts as long as the stack.
    let (order, pointer) = (unsafe { &*order.cast::<Order>() }, arch::thread_pointer());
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

/// Ends the calling thread as a donor ends: no destructor runs, and its stack and thread-locals stay for ever. The
/// thread must not be joined. Returns only if glibc's layout is not known.
pub(super) fn vanish() {
    if super::layout::learn().is_ok() {
        // Its own, since the last call may take a recursive lock: a profiler's `pthread_create` often calls `dlsym`.
        let id = ids().take();
        // SAFETY: the id is in this thread's block. glibc never hears of the exit, so it frees nothing.
        unsafe {
            libc::syscall(libc::SYS_set_tid_address, 0);
            AtomicI32::from_ptr(layout().id(arch::thread_pointer())).store(id, Relaxed);
            wait_out_setuid();
            libc::syscall(libc::SYS_exit, 0);
        }
    }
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
            1.. => Ok(Leaving { pointer, id }),
            error => Err((self, io::Error::from_raw_os_error(-error as i32))),
        }
    }
}

/// A block whose destructors may still be running. If this is dropped, its memory must stay mapped for ever.
#[derive(Debug)]
#[must_use]
pub(crate) struct Leaving {
    pointer: usize,
    id: i32,
}

impl Leaving {
    /// Waits until glibc has forgotten the block, or for `limit`.
    pub(crate) fn join(self, limit: Option<Duration>) -> Result<(), Leaving> {
        // SAFETY: the word is in the block.
        if !wait_for_exit(unsafe { AtomicI32::from_ptr(layout().exit_notice(self.pointer)) }, limit) {
            return Err(self);
        }
        let list = mould::lock_list();
        // SAFETY: the thread is joinable, and a join that succeeds consumes `self`.
        if unsafe { libc::pthread_tryjoin_np(layout().thread(self.pointer), ptr::null_mut()) } != 0 {
            return Err(self);
        }
        drop(list);
        ids().free.push(self.id);
        Ok(())
    }
}
