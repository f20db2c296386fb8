//! Threads whose thread-locals fault once they have ended.
//!
//! The C library keeps a thread's thread-locals at the top of the stack that it is given, though musl does so only
//! if they are small. These stacks come from one region, and are made unreadable when their thread has been joined.

use crate::shim::Lock;
use crate::sys::{Mapping, page_size, thread_local_bytes};
use once_cell::sync::OnceCell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::{io, ptr};

/// The lowest part of each stack, which stays sealed.
const GUARD_SIZE: usize = 256 << 10;
/// What a thread has besides its thread-locals.
const FRAMES_SIZE: usize = 768 << 10;
/// A stack is reused after this many other threads, and a use of it is no longer caught.
const STACKS: usize = 1 << 15;

struct Quarantine {
    region: Mapping,
    stack_size: usize,
    free: Lock<VecDeque<usize>>,
}

static QUARANTINE: OnceCell<Quarantine> = OnceCell::new();

fn quarantine() -> io::Result<&'static Quarantine> {
    QUARANTINE.get_or_try_init(|| {
        let stack_size = GUARD_SIZE + FRAMES_SIZE + thread_local_bytes().next_multiple_of(page_size());
        let region = Mapping::reserve(STACKS * stack_size)?;
        seal(region.addresses().start, STACKS * stack_size);
        Ok(Quarantine { free: Lock::new(region.addresses().step_by(stack_size).collect()), region, stack_size })
    })
}

/// Tries one thread, since a check that could find nothing would pass every program.
pub(crate) fn reserve_quarantine() -> io::Result<()> {
    thread_local!(static SAMPLE: u8 = const { 0 });
    let (report, address) = mpsc::channel();
    drop(MortalThread::spawn(Box::new(move || _ = report.send(SAMPLE.with(|sample| ptr::from_ref(sample).addr()))))?);
    if address.recv().is_ok_and(is_quarantined) {
        return Ok(());
    }
    let problem = "this C library keeps the program's thread-locals where they cannot be watched: build it for glibc";
    Err(io::Error::new(io::ErrorKind::Unsupported, problem))
}

/// Safe in a signal handler.
pub(crate) fn is_quarantined(address: usize) -> bool {
    QUARANTINE.get().is_some_and(|quarantine| quarantine.region.addresses().contains(&address))
}

/// Frees a part of the region, and makes it fault.
fn seal(start: usize, len: usize) {
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: both callers pass a part of the region that no thread is on.
    unsafe { libc::mmap(start as *mut c_void, len, libc::PROT_NONE, flags, -1, 0) };
}

/// A thread on a stack from the region. Dropping it joins it.
#[derive(Debug)]
pub(crate) struct MortalThread {
    thread: libc::pthread_t,
    stack: usize,
}

type Body = Box<dyn FnOnce() + Send>;

impl MortalThread {
    /// A panic in `body` aborts.
    pub(crate) fn spawn(body: Body) -> io::Result<MortalThread> {
        extern "C" fn start(body: *mut c_void) -> *mut c_void {
            // SAFETY: `spawn` passes its box, once.
            let body = unsafe { Box::from_raw(body.cast::<Body>()) };
            body();
            ptr::null_mut()
        }

        let quarantine = quarantine()?;
        let stack = quarantine.free.lock().pop_front().ok_or(io::ErrorKind::OutOfMemory)?;
        let body = Box::into_raw(Box::new(body));
        let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: the stack is ours alone until the thread has been joined. `attributes` is initialised before it is used.
        unsafe {
            let (bottom, size) = ((stack + GUARD_SIZE) as *mut c_void, quarantine.stack_size - GUARD_SIZE);
            let mut error = libc::ENOMEM;
            if libc::mprotect(bottom, size, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                libc::pthread_attr_init(attributes.as_mut_ptr());
                libc::pthread_attr_setstack(attributes.as_mut_ptr(), bottom, size);
                error = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, body.cast());
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
            if error == 0 {
                return Ok(MortalThread { thread: thread.assume_init(), stack });
            }
            drop(Box::from_raw(body));
            quarantine.release(stack);
            Err(io::Error::from_raw_os_error(error))
        }
    }
}

impl Quarantine {
    fn release(&self, stack: usize) {
        seal(stack, self.stack_size);
        self.free.lock().push_back(stack);
    }
}

impl Drop for MortalThread {
    fn drop(&mut self) {
        // SAFETY: the thread is joinable, and is joined once.
        unsafe { libc::pthread_join(self.thread, ptr::null_mut()) };
        QUARANTINE.get().inspect(|quarantine| quarantine.release(self.stack));
    }
}
