//! A runtime's io_uring, through which a goroutine makes a file call without holding a thread.
//!
//! ```text
//!  goroutine --queue--> the io_uring's thread --submit--> kernel --edge--> netpoll --> goroutine
//! ```
//!
//! The kernel ties a call to the thread that submitted it. It interrupts that thread to finish the
//! call, waits for it if it is stuck, cancels the call if it ends, and gives it a pool of workers. An M
//! runs users' code, so it will not do. One thread submits for all, in batches, and otherwise sleeps.
//!
//! A [`Request`] and its buffers stay where the goroutine has them. That is sound because a call is
//! never given up: the goroutine parks until the result comes, and a park cannot unwind. If it is
//! abandoned instead, its stack and all that it borrows stay as they are for ever.
//!
//! The kernel is given no more calls than its completion queue holds, so that never overflows.
#![allow(unsafe_code)]

use super::{Poller, URING_TOKEN};
use crate::clock::Moment;
use crate::sched;
use crate::sys::uring::{self, BATCH, CAPACITY, Call, Completions, DECLINED, Submissions};
use crate::wait::{Slot, WaitReason, Waiter, park_on};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle, Thread};
use std::{fmt, io, ptr};

pub(crate) struct Uring {
    state: Arc<Shared>,
    submitter: Thread,
    /// How many Ms are inside [`Uring::try_here`].
    trying: CachePadded<AtomicUsize>,
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    /// The addresses of the requests that the kernel has yet to be given.
    queue: VecDeque<u64>,
    in_kernel: usize,
    /// How many calls the kernel has been given in all.
    calls: u64,
    /// The poller reaps from it, until the io_uring is closed and its thread takes over.
    completions: Option<Completions>,
    thread: Option<JoinHandle<()>>,
    /// The kernel has refused a submission, so every later call is declined.
    is_broken: bool,
    is_closed: bool,
}

/// One call, on the stack of the goroutine that waits for it.
struct Request<'a> {
    call: Call<'a>,
    on_end: &'a (dyn Fn(usize) + Sync),
    result: AtomicI32,
    ended: Slot,
}

impl Request<'_> {
    /// # Safety
    /// [`Uring::call`] queued `address`, and the request has not been ended. It is not used once it has.
    unsafe fn at<'a>(address: u64) -> &'a Request<'a> {
        // SAFETY: that function keeps the request in place until it is ended.
        unsafe { &*ptr::with_exposed_provenance(address as usize) }
    }

    /// Gives the result to a request that the kernel does not have, and returns the waiter to be woken.
    ///
    /// # Safety
    /// As for [`Request::at`].
    unsafe fn end(address: u64, result: i32) -> Option<Waiter> {
        // SAFETY: the caller's promise. The slot is the last thing touched.
        let request = unsafe { Request::at(address) };
        request.result.store(result, Relaxed);
        (request.on_end)(result.max(0) as usize);
        request.ended.set_ready()
    }
}

impl Poller {
    /// Gives this poller an io_uring, unless the kernel refuses one.
    pub(crate) fn start_uring(&self) -> io::Result<()> {
        let state = Arc::<Shared>::default();
        let (on_thread, (report, opened)) = (state.clone(), mpsc::channel());
        // The thread that makes an io_uring is tied to it too.
        let thread = thread::Builder::new().name("gopark-ring".into()).spawn(move || {
            if let Ok((submissions, completions)) = uring::open() {
                report.send(completions).expect("`start_uring` waits for this");
                on_thread.serve(submissions);
            }
        })?;
        let Ok(completions) = opened.recv() else {
            return thread.join().map_err(|_| io::Error::other("the io_uring's thread panicked"));
        };
        let registered = self.with_selector(|selector| selector.register(completions.as_fd(), URING_TOKEN));
        self.descriptors.fetch_add(1, Relaxed);
        let uring = Uring { state, submitter: thread.thread().clone(), trying: CachePadded::default() };
        *uring.state.lock() = State { completions: Some(completions), thread: Some(thread), ..State::default() };
        self.uring.set(uring).expect("a poller has one io_uring");
        registered.expect("the poller is open")
    }
}

impl Uring {
    /// Calls `f` with the caller's io_uring. A caller that would keep its thread anyway has none.
    ///
    /// `f` may park and go on in another thread, because the io_uring is the runtime's and not the M's.
    #[inline]
    pub(crate) fn with_current<T>(f: impl FnOnce(&Uring) -> Option<T>) -> Option<T> {
        sched::with_current_sched(|current| f(current?.poller.uring().filter(|_| can_leave_thread())?))
    }

    /// Makes `call` and parks until it has ended. `None` means that it was declined, and nothing was done.
    ///
    /// `on_end` is given the number of bytes moved: once, on any thread, and even if the goroutine is
    /// abandoned. It must not block or panic.
    pub(crate) fn call(&self, call: Call<'_>, on_end: &(dyn Fn(usize) + Sync)) -> Option<io::Result<usize>> {
        let request = Request { call, on_end, result: AtomicI32::new(DECLINED), ended: Slot::prepared() };
        let mut state = self.state.lock();
        if state.is_closed || state.is_broken {
            drop(state);
            on_end(0);
            return None;
        }
        state.queue.push_back(ptr::from_ref(&request).expose_provenance() as u64);
        drop(state);
        self.submitter.unpark();
        park_on(&request.ended, WaitReason::FileIo, Moment::NEVER);
        uring::outcome(request.result.load(Relaxed))
    }

    /// Makes a system call that should not wait, unless others like it are evidently waiting.
    ///
    /// A read that may not wait for the disk still starts it, and blocks while the disk's queue is full.
    /// sysmon would then give the P to another M, for the next goroutine to block that one too.
    #[inline]
    pub(crate) fn try_here<T>(&self, call: impl FnOnce() -> Option<T>) -> Option<T> {
        let procs = sched::with_current_sched(|current| current.map_or(0, |current| current.config.procs));
        let result = (self.trying.fetch_add(1, Relaxed) < 2 * procs).then(call);
        self.trying.fetch_sub(1, Relaxed);
        result?
    }

    /// Adds to `ready` the goroutines whose calls have ended.
    pub(super) fn reap(&self, ready: &mut Vec<Waiter>) {
        let mut state = self.state.lock();
        let results = state.completions.as_mut().map(Completions::take).unwrap_or_default();
        state.in_kernel -= results.len();
        let has_backlog = !state.queue.is_empty();
        drop(state);
        if has_backlog {
            self.submitter.unpark();
        }
        // SAFETY: the kernel gives each address back once, when it has done with the request.
        ready.extend(results.into_iter().filter_map(|(address, result)| unsafe { Request::end(address, result) }));
    }

    /// Frees the io_uring and its thread: now, or else when the calls of abandoned goroutines have ended.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let idle_thread = state.thread.take().filter(|_| state.in_kernel == 0);
        drop(state);
        self.submitter.unpark();
        if idle_thread.is_some_and(|thread| thread.join().is_err()) {
            crate::fatal(format_args!("the io_uring's thread panicked"));
        }
    }

    /// Whether some call has yet to be reaped.
    pub(crate) fn is_busy(&self) -> bool {
        let state = self.state.lock();
        state.in_kernel > 0 || !state.queue.is_empty()
    }

    /// How many threads the kernel has added to the process, for all its io_urings.
    pub(crate) fn kernel_threads() -> usize {
        uring::worker_count()
    }

    pub(crate) fn calls(&self) -> u64 {
        self.state.lock().calls
    }
}

/// Never inlined, because it reads the thread's panic count.
#[inline(never)]
fn can_leave_thread() -> bool {
    sched::can_park() && sched::with_current_g(|g| g.is_some_and(|g| !g.is_locked()))
}

impl fmt::Debug for Uring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Uring").finish_non_exhaustive()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The body of the io_uring's thread. The kernel does its part of each call here while this is parked.
    fn serve(&self, mut submissions: Submissions) {
        // It wakes only those whose waits already count as able to end.
        crate::wait::count_dormant(1);
        let mut batch = Vec::with_capacity(BATCH);
        while self.next_batch(&mut batch) {
            // SAFETY: a queued request has not been ended.
            let calls = batch.iter().map(|&address| (&unsafe { Request::at(address) }.call, address));
            // SAFETY: a call's borrows last until it is ended, and after a refusal no other is queued.
            let taken = unsafe { submissions.submit(calls) };
            if taken < batch.len() {
                self.give_up(&batch[taken..]);
            }
        }
        crate::wait::count_dormant(-1);
        self.drain();
    }

    /// Waits until there are calls and room for their results. Returns false once the io_uring is closed.
    fn next_batch(&self, batch: &mut Vec<u64>) -> bool {
        loop {
            let mut state = self.lock();
            let count = state.queue.len().min(BATCH).min(CAPACITY - state.in_kernel);
            if state.is_closed {
                return false;
            } else if count > 0 {
                batch.splice(.., state.queue.drain(..count));
                state.in_kernel += count;
                state.calls += count as u64;
                return true;
            }
            drop(state);
            thread::park();
        }
    }

    /// Declines the calls that the kernel has refused, and all that come after them.
    #[cold]
    fn give_up(&self, refused: &[u64]) {
        let mut state = self.lock();
        state.is_broken = true;
        state.in_kernel -= refused.len();
        state.calls -= refused.len() as u64;
        let declined: Vec<_> = refused.iter().copied().chain(state.queue.drain(..)).collect();
        drop(state);
        // SAFETY: each was queued, and the kernel will never see it.
        declined.into_iter().filter_map(|address| unsafe { Request::end(address, DECLINED) }).for_each(Waiter::wake);
    }

    /// Sees out the calls that are left when the runtime is dropped. Their goroutines are never woken.
    fn drain(&self) {
        let mut state = self.lock();
        let (completions, mut left) = (state.completions.take(), state.in_kernel);
        let mut results: Vec<_> = state.queue.drain(..).map(|address| (address, DECLINED)).collect();
        drop(state);
        let mut completions = completions.expect("an io_uring is closed once");
        loop {
            // SAFETY: each was queued, and the kernel has done with it or will never see it.
            results.into_iter().for_each(|(address, result)| drop(unsafe { Request::end(address, result) }));
            if left == 0 {
                return;
            }
            completions.wait();
            results = completions.take();
            left -= results.len();
        }
    }
}
