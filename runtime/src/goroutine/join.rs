//! Goroutines with a result. The closure, the result and the joiner's slot share one allocation.
#![allow(unsafe_code)]

use super::join_error::{ABANDONED, JoinError};
use super::watchers::{EndSignal, Watchers};
use crate::clock::Moment;
use crate::sched::{self, FirstHook, Hook, Options, Sched, Spawn, Task};
use crate::wait::{Slot, WaitReason, park_on};
use once_cell::race::OnceBox;
use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, thread};

/// A larger closure gets a box of its own, from which it is called without being copied to the stack.
pub(crate) const LARGEST_MOVED_CLOSURE: usize = 1024;

#[repr(C)]
struct Packet<T, F: ?Sized> {
    hook: Hook,
    /// Made ready once `result` is final.
    ended: Slot,
    watchers: OnceBox<Watchers>,
    /// Stays `None` if the goroutine is abandoned.
    result: UnsafeCell<Option<thread::Result<T>>>,
    function: UnsafeCell<ManuallyDrop<F>>,
}

// SAFETY: `function` is the goroutine's. `result` is too until `ended` is ready, and then the joiner's.
unsafe impl<T: Send, F: ?Sized + Send> Sync for Packet<T, F> {}
// SAFETY: as above, and the hook's pointer is null.
unsafe impl<T: Send, F: ?Sized + Send> Send for Packet<T, F> {}

impl<T, F: ?Sized> Packet<T, F> {
    /// Says that `result` is final. Returns the waker of a future that awaits it.
    #[inline]
    fn end(&self) -> Option<Waker> {
        self.ended.notify();
        self.watchers.get()?.tell()
    }
}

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
///
/// It can also be [selected on](JoinHandle::done), and awaited under any executor.
pub struct JoinHandle<T>(Arc<Packet<T, dyn Send>>);

impl<T> JoinHandle<T> {
    /// Parks until the goroutine has ended.
    ///
    /// # Errors
    /// The payload of its panic, or a `&str` that says so if its runtime was dropped first.
    pub fn join(self) -> thread::Result<T> {
        self.wait(Moment::NEVER);
        // SAFETY: only the end of the goroutine ends that wait.
        unsafe { self.take_result() }
    }

    /// [`JoinHandle::join`], with an error that `?` can pass on. Parks.
    ///
    /// # Errors
    /// If the goroutine panicked, or its runtime was dropped first.
    pub fn result(self) -> Result<T, JoinError> {
        self.join().map_err(JoinError::from)
    }

    /// Parks until the goroutine has ended, for at most `timeout`, and gives what [`JoinHandle::join`] would.
    ///
    /// ```
    /// use gopark::time::{self, Duration};
    ///
    /// # gopark::run(|| {
    /// let sleeper = gopark::go(|| time::sleep(Duration::MAX));
    /// let sleeper = sleeper.join_timeout(Duration::from_millis(1)).unwrap_err();
    /// assert!(!sleeper.is_finished());
    /// # });
    /// ```
    ///
    /// # Errors
    /// The handle comes back if the time runs out. The goroutine runs on.
    pub fn join_timeout(self, timeout: Duration) -> Result<thread::Result<T>, JoinHandle<T>> {
        // SAFETY: the goroutine has ended.
        if self.wait(Moment::after(timeout)) { Ok(unsafe { self.take_result() }) } else { Err(self) }
    }

    /// Says whether the goroutine ended before `deadline`. If so, the handle must not wait again.
    #[inline]
    fn wait(&self, deadline: Moment) -> bool {
        sched::checkpoint();
        !self.0.ended.prepare() || {
            park_on(&self.0.ended, WaitReason::Join, deadline);
            self.is_finished()
        }
    }

    /// # Safety
    /// `ended` has been made ready.
    unsafe fn take_result(self) -> thread::Result<T> {
        // The goroutine may not have got as far as this.
        self.0.watchers.get().and_then(|watchers| watchers.signal.get()).inspect(|signal| signal.raise());
        // SAFETY: the caller's promise makes the result ours.
        let result = unsafe { &mut *self.0.result.get() }.take();
        let result = result.unwrap_or_else(|| Err(Box::new(ABANDONED)));
        result.inspect_err(|payload| super::panic::mark_seen(&**payload))
    }

    /// A signal that is raised when the goroutine has ended. Every call must ask for the same type.
    pub(crate) fn end_signal<S: EndSignal>(&self, make: impl FnOnce() -> S) -> &S {
        let signal = &**self.0.watchers.get_or_init(Box::default).signal.get_or_init(|| Box::new(make()));
        if self.0.ended.is_ready_or_publish() {
            signal.raise();
        }
        (signal as &dyn Any).downcast_ref().expect("there is one type of signal")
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

/// A [`JoinHandle`] that is being awaited.
///
/// ```
/// let runtime = gopark::Runtime::new()?;
/// let answer = gopark::block_on(async { runtime.go(|| 6 * 7).await });
/// assert_eq!(answer.unwrap(), 42);
/// # std::io::Result::Ok(())
/// ```
#[must_use = "futures do nothing unless they are polled"]
pub struct JoinFuture<T>(Option<JoinHandle<T>>);

impl<T> IntoFuture for JoinHandle<T> {
    type Output = Result<T, JoinError>;
    type IntoFuture = JoinFuture<T>;

    fn into_future(self) -> JoinFuture<T> {
        JoinFuture(Some(self))
    }
}

impl<T> Future for JoinFuture<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let packet = &self.0.as_ref().expect("a JoinFuture was polled after it was ready").0;
        let waker = context.waker().clone();
        let _earlier = packet.watchers.get_or_init(Box::default).waker.lock().replace(waker);
        let ended = self.0.take_if(|handle| handle.0.ended.is_ready_or_publish());
        // SAFETY: `ended` is ready.
        ended.map_or(Poll::Pending, |handle| Poll::Ready(unsafe { handle.take_result() }.map_err(JoinError::from)))
    }
}

impl<T> fmt::Debug for JoinFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinFuture").field(&self.0).finish()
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
    let fail_join = |hook: *const Hook| {
        // SAFETY: the hook is the start of this packet, which the goroutine holds until the hook has run.
        let waker = unsafe { &*hook.cast::<Packet<T, F>>() }.end();
        // A hook may run no user code.
        waker.into_iter().for_each(|waker| super::alarm::go_among_survivors(Box::new(|| waker.wake())));
    };
    let packet = Arc::new(Packet {
        hook: Hook::outermost(fail_join),
        ended: Slot::new(),
        watchers: OnceBox::new(),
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
        shared.end().into_iter().for_each(Waker::wake);
    };
    // SAFETY: after `ended` is ready, the task touches nothing borrowed, unless nobody joins.
    sched.spawn(Spawn { task: unsafe { Task::borrowing(run) }, site, options, hook });
    let packet: Arc<Packet<T, dyn Send + '_>> = packet;
    // SAFETY: only the lifetime of `function` changes, which the handle neither uses nor drops.
    JoinHandle(unsafe { std::mem::transmute::<Arc<Packet<T, dyn Send + '_>>, Arc<Packet<T, dyn Send>>>(packet) })
}
