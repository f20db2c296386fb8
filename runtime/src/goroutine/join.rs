//! Goroutines with a result. The closure, the result and the joiner's slot share one allocation.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::sched::{self, FirstHook, Hook, Options, Sched, Spawn, Task};
use crate::wait::{Slot, WaitReason, park_on};
use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, thread};

/// A larger closure gets a box of its own, from which it is called without being copied to the stack.
pub(crate) const LARGEST_MOVED_CLOSURE: usize = 1024;

const ABANDONED: &str = "the goroutine was abandoned: its runtime has been dropped";

#[repr(C)]
struct Packet<T, F: ?Sized> {
    hook: Hook,
    /// Made ready once `result` is final.
    ended: Slot,
    /// Stays `None` if the goroutine is abandoned.
    result: UnsafeCell<Option<thread::Result<T>>>,
    function: UnsafeCell<ManuallyDrop<F>>,
}

// SAFETY: `function` is the goroutine's. `result` is too until `ended` is ready, and then the joiner's.
unsafe impl<T: Send, F: ?Sized + Send> Sync for Packet<T, F> {}
// SAFETY: as above, and the hook's pointer is null.
unsafe impl<T: Send, F: ?Sized + Send> Send for Packet<T, F> {}

/// The goroutine's hold on its packet, until it takes the function out. If it never starts, this drops the function.
struct Unstarted<T, F>(ManuallyDrop<Arc<Packet<T, F>>>);

impl<T, F> Unstarted<T, F> {
    #[inline]
    fn start(self) -> Arc<Packet<T, F>> {
        // SAFETY: `self` is not dropped.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T, F> Drop for Unstarted<T, F> {
    fn drop(&mut self) {
        // SAFETY: neither is used again, and only a goroutine that has started takes the function.
        unsafe { ManuallyDrop::drop(&mut *ManuallyDrop::take(&mut self.0).function.get()) };
    }
}

/// The right to wait for a goroutine and take its result. Dropping it lets the goroutine run on.
pub struct JoinHandle<T>(Arc<Packet<T, dyn Send>>);

impl<T> JoinHandle<T> {
    /// Parks until the goroutine has ended.
    ///
    /// # Errors
    /// The payload of its panic, or a `&str` that says so if its runtime was dropped first.
    pub fn join(self) -> thread::Result<T> {
        sched::checkpoint();
        if self.0.ended.prepare() {
            park_on(&self.0.ended, WaitReason::Join, Moment::NEVER);
        }
        // SAFETY: `ended` has been made ready, so the result is ours.
        let result = unsafe { &mut *self.0.result.get() }.take();
        let result = result.unwrap_or_else(|| Err(Box::new(ABANDONED)));
        result.inspect_err(|payload| crate::goroutine::panic::mark_seen(&**payload))
    }

    /// Whether `join` would return at once. Never parks.
    pub fn is_finished(&self) -> bool {
        self.0.ended.is_ready()
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}

impl<T> std::panic::UnwindSafe for JoinHandle<T> {}
impl<T> std::panic::RefUnwindSafe for JoinHandle<T> {}

#[inline]
pub(crate) fn spawn_static<T: Send + 'static>(
    sched: &Sched,
    site: &'static Location<'static>,
    options: Option<Box<Options>>,
    f: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    // SAFETY: nothing is borrowed.
    unsafe { spawn(sched, site, options, f) }
}

/// # Safety
/// What `f` and its result borrow lasts until the handle has been joined, or for ever. If the runtime may be dropped
/// first, it also lasts until `f` has been.
#[inline]
pub(crate) unsafe fn spawn<T: Send, F: FnOnce() -> T + Send>(
    sched: &Sched,
    site: &'static Location<'static>,
    options: Option<Box<Options>>,
    f: F,
) -> JoinHandle<T> {
    // SAFETY: the caller's promise.
    unsafe {
        if size_of::<F>() > LARGEST_MOVED_CLOSURE {
            spawn_packet::<T, Box<dyn FnOnce() -> T + Send + '_>>(sched, site, options, Box::new(f))
        } else {
            spawn_packet(sched, site, options, f)
        }
    }
}

/// # Safety
/// As for [`spawn`].
unsafe fn spawn_packet<T: Send, F: FnOnce() -> T + Send>(
    sched: &Sched,
    site: &'static Location<'static>,
    options: Option<Box<Options>>,
    f: F,
) -> JoinHandle<T> {
    // SAFETY: the hook is the start of this packet, which the goroutine holds until the hook has run.
    let fail_join = |hook: *const Hook| unsafe { (*hook.cast::<Packet<T, F>>()).ended.notify() };
    let packet = Arc::new(Packet {
        hook: Hook::outermost(fail_join),
        ended: Slot::new(),
        result: UnsafeCell::new(None),
        function: UnsafeCell::new(ManuallyDrop::new(f)),
    });
    let unstarted = Unstarted(ManuallyDrop::new(packet.clone()));
    // SAFETY: the goroutine keeps the packet until it has disarmed the hook, or the hook has run.
    let hook = unsafe { FirstHook::new(Arc::as_ptr(&packet).cast()) };
    let run = move || {
        let shared = unstarted.start();
        // SAFETY: this runs once, and both fields are the goroutine's until `ended` is ready.
        unsafe {
            *shared.result.get() = Some(crate::goroutine::panic::catch(ManuallyDrop::take(&mut *shared.function.get())))
        };
        Hook::disarm_all();
        shared.ended.notify();
    };
    // SAFETY: after `ended` is ready, the task touches nothing borrowed, unless nobody joins.
    sched.spawn(Spawn { task: unsafe { Task::borrowing(run) }, site, options, hook });
    let packet: Arc<Packet<T, dyn Send + '_>> = packet;
    // SAFETY: only the lifetime of `function` changes, which the handle neither uses nor drops.
    JoinHandle(unsafe { std::mem::transmute::<Arc<Packet<T, dyn Send + '_>>, Arc<Packet<T, dyn Send>>>(packet) })
}
