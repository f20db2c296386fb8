//! A G: one goroutine, and the switch to and from its stack.
//!
//! [`Goroutine`] is the record, and [`G`] is the one token that owns it. The token is in one place
//! at a time: a run queue, a slot, a free list, or the hands of the M that is running it. So a
//! goroutine cannot be queued twice or run on two threads.
//!
//! | Fields                    | Who may touch them                                       |
//! |---------------------------|----------------------------------------------------------|
//! | `sched` and the atomics   | anyone                                                   |
//! | `body`                    | the token's holder                                       |
//! | the rest                  | the goroutine while it runs, and otherwise the holder    |
//!
//! An inspector borrows the holder's rights, and makes the holder wait: see [`freeze`].
#![allow(unsafe_code)]

pub(crate) mod age;
pub(crate) mod freeze;
pub(super) mod hooks;
pub(super) mod locals;
pub(super) mod pool;
pub(crate) mod stacks;
pub(super) mod task;

use super::congestion::History;
use super::m::M;
use super::p::runq;
use super::park::Request;
use super::spawn::{Options, Spawn};
use super::{Hook, Locals, Sched, Task, Word};
use crate::Kind;
use crate::boot::Boot;
use crate::report::Identity;
use crate::stack::{self, Memory, Stack};
use crate::sys::{self, Block};
use crate::wait::WaitReason;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::{Cell, UnsafeCell};
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, Range};
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Status {
    /// On a free list.
    Dead,
    /// Spawned, and without a stack so far.
    New,
    Runnable,
    Running,
    Waiting,
}

#[repr(align(64))]
pub(crate) struct Goroutine {
    sched: NonNull<Sched>,
    status: AtomicU8,
    wait_reason: AtomicU8,
    /// How many `lock_os_thread` guards it holds.
    pub(crate) thread_locks: Cell<u16>,
    /// These two decide its place in a [congestion](super::congestion).
    pub(super) is_prompt: Cell<bool>,
    pub(super) history: Cell<History>,
    /// Whether the count of goroutines includes it.
    pub(super) is_counted: Cell<bool>,
    pub(crate) parked_at: AtomicU32,
    id: Cell<u64>,
    spawn_site: Cell<&'static Location<'static>>,
    options: UnsafeCell<Option<Box<Options>>>,
    pub(crate) locals: Locals,
    /// The M that is kept for it while it is parked.
    pub(crate) locked_m: Cell<Option<Arc<M>>>,
    pub(super) hooks: AtomicPtr<Hook>,
    yielder: AtomicPtr<Yielder<Option<Look>, Request>>,
    /// How far below the yielder its stack ended when it last switched out. It is too large if that was another stack.
    /// The lowest bit is [`HAS_PARKED`].
    depth: AtomicU32,
    body: UnsafeCell<Body>,
}

/// Set if the switch was a park. After a yield a stack is likely to be in the cache still.
const HAS_PARKED: u32 = 1;

// A million of them should not take more than two cache lines each.
const _: () = assert!(size_of::<Goroutine>() <= 128);

/// What an inspector resumes a goroutine with, in place of letting it run.
type Look = NonNull<&'static mut (dyn FnMut() + Send)>;

enum Body {
    Unstarted(Task),
    /// Never dropped, because that would unwind an abandoned goroutine.
    Started(ManuallyDrop<Coroutine<Option<Look>, Request, (), Memory>>, Option<Block>),
}

impl Body {
    /// Not a variant, because a third would cost the record a word.
    #[inline]
    fn empty() -> Body {
        Body::Unstarted(Task::new(|| unreachable!("a dead goroutine was started")))
    }
}

// SAFETY: the table above gives each field one user at a time. A started goroutine may change threads
// because its thread-locals go with it, or else by the promise of whoever asked to share them.
unsafe impl Send for Goroutine {}
// SAFETY: as above.
unsafe impl Sync for Goroutine {}

impl Goroutine {
    pub(super) fn dead(sched: &Sched) -> Goroutine {
        Goroutine {
            sched: sched.into(),
            status: AtomicU8::new(Status::Dead as u8),
            wait_reason: AtomicU8::new(0),
            parked_at: AtomicU32::new(0),
            thread_locks: Cell::new(0),
            id: Cell::new(0),
            spawn_site: Cell::new(Location::caller()),
            options: UnsafeCell::new(None),
            locals: Locals::new(),
            locked_m: Cell::new(None),
            hooks: AtomicPtr::default(),
            yielder: AtomicPtr::default(),
            depth: AtomicU32::new(0),
            is_prompt: Cell::new(false),
            history: Cell::new(History::NONE),
            is_counted: Cell::new(false),
            body: UnsafeCell::new(Body::empty()),
        }
    }

    #[inline]
    pub(crate) fn sched(&self) -> &Sched {
        // SAFETY: the record lives inside its `Sched`.
        unsafe { self.sched.as_ref() }
    }

    /// Keeps the runtime alive for a thread that is not one of its Ms.
    pub(super) fn share_sched(&self) -> Arc<Sched> {
        // SAFETY: every `Sched` is in an `Arc`, and this one is alive.
        unsafe {
            Arc::increment_strong_count(self.sched.as_ptr());
            Arc::from_raw(self.sched.as_ptr())
        }
    }

    pub(crate) fn status(&self) -> Status {
        use Status::*;
        [Dead, New, Runnable, Running, Waiting][usize::from(self.status.load(Acquire))]
    }

    #[inline]
    pub(super) fn set_status(&self, status: Status) {
        self.status.store(status as u8, Release);
    }

    pub(crate) fn id(&self) -> u64 {
        self.id.get()
    }

    pub(crate) fn identity(&self) -> Identity<'_> {
        let name = self.options().and_then(|options| options.name.as_deref().or_else(|| self.boot()?.name.as_deref()));
        Identity { id: self.id(), name, site: self.spawn_site.get() }
    }

    #[inline]
    pub(crate) fn boot(&self) -> Option<&Arc<Boot>> {
        self.options()?.boot.as_ref()
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.boot().is_some_and(|boot| boot.is_over())
    }

    pub(crate) fn wait_reason(&self) -> WaitReason {
        WaitReason::ALL[usize::from(self.wait_reason.load(Relaxed))]
    }

    #[inline]
    pub(super) fn set_wait_reason(&self, reason: WaitReason) {
        self.wait_reason.store(reason as u8, Relaxed);
    }

    #[inline]
    pub(crate) fn stack_size(&self) -> usize {
        self.options().and_then(|options| options.stack_size).unwrap_or(self.sched().config.stack_size)
    }

    /// The addresses of a started goroutine's stack, at whose base the yielder lies.
    pub(crate) fn stack(&self) -> Range<usize> {
        stack::addresses(self.yielder.load(Relaxed).addr(), self.stack_size())
    }

    /// Where its stack ended when it last switched out, but for the few words of the switch itself.
    #[inline]
    pub(crate) fn stack_pointer(&self) -> Option<usize> {
        let depth = Some((self.depth.load(Relaxed) & !HAS_PARKED) as usize).filter(|&depth| depth > 0)?;
        self.yielder.load(Relaxed).addr().checked_sub(depth)
    }

    /// Whether it has had a thread to itself from its start.
    #[inline]
    pub(super) fn owns_thread(&self) -> bool {
        self.sched().config.kind == Kind::ThreadPerGoroutine || self.options().is_some_and(|options| options.own_thread)
    }

    /// Whether it has ended without giving back its thread, whose state it may have changed.
    #[inline]
    pub(super) fn has_kept_thread(&self) -> bool {
        // In the lean mode a thread that ends leaves its memory behind, which is too dear for an everyday option.
        let is_own = |options: &Options| options.own_thread && self.sched().config.kind != Kind::SharedThreadLocals;
        self.thread_locks.get() > 0 || self.options().is_some_and(is_own)
    }

    /// Whether it may not change threads now. Ask on the thread that it has just run on.
    #[inline]
    pub(crate) fn is_locked(&self) -> bool {
        // A goroutine that unwinds with its thread's panic count can neither leave nor share that thread.
        self.thread_locks.get() > 0 || self.owns_thread() || std::thread::panicking()
    }

    #[inline]
    pub(crate) fn options(&self) -> Option<&Options> {
        // SAFETY: only `G::begin` and `G::end` write it, and they have the token by `&mut`.
        unsafe { &*self.options.get() }.as_deref()
    }

    /// Switches to the scheduler's stack, and returns when an M resumes this goroutine.
    ///
    /// # Safety
    /// The caller is this goroutine.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn suspend(&self, request: Request) {
        // SAFETY: the yielder lives at the top of the caller's own stack.
        let yielder = unsafe { &*self.yielder.load(Relaxed) };
        let depth = ptr::from_ref(yielder).addr().wrapping_sub(sys::stack_pointer());
        let has_parked = if matches!(request, Request::Park(_)) { HAS_PARKED } else { 0 };
        self.depth.store(u32::try_from(depth).unwrap_or(u32::MAX) & !HAS_PARKED | has_parked, Relaxed);
        if let Some(look) = yielder.suspend(request) {
            be_looked_at(yielder, look);
        }
    }

    /// Calls `f` on the stack of the goroutine's M. A panic that leaves `f` aborts.
    ///
    /// # Safety
    /// The caller is this goroutine, on its own stack, and `f` does not park.
    #[inline]
    pub(super) unsafe fn on_m_stack<T>(&self, f: impl FnOnce() -> T + Send) -> T {
        // SAFETY: the yielder lives at the top of the caller's own stack.
        unsafe { &*self.yielder.load(Relaxed) }.on_parent_stack(f)
    }

    /// The closure of a goroutine that has not started.
    ///
    /// # Safety
    /// The goroutine is not running, and never will be.
    pub(crate) unsafe fn take_task(&self) -> Option<Task> {
        // SAFETY: the caller's promise. An inspector reads the body only of a goroutine that has started.
        match (self.status() == Status::New).then(|| unsafe { self.body.get().replace(Body::empty()) })? {
            Body::Unstarted(task) => Some(task),
            Body::Started(..) => unreachable!("a new goroutine has a stack"),
        }
    }

    /// # Safety
    /// The goroutine is suspended, and nothing else touches its body meanwhile.
    pub(crate) unsafe fn look_from_stack(&self, mut look: &mut (dyn FnMut() + Send)) {
        // SAFETY: the caller's promise.
        let Body::Started(coroutine, block) = (unsafe { &mut *self.body.get() }) else { return };
        let mut visit = || _ = coroutine.resume(Some(NonNull::from(&mut look).cast()));
        // Its code must never run on other thread-locals than its own, since it may note their address.
        match block.as_mut().filter(|_| !self.owns_thread()) {
            // SAFETY: the look is `Send`, and the goroutine comes straight back.
            Some(block) => unsafe { block.enter(visit) },
            None => visit(),
        }
    }
}

/// Serves inspectors until an M resumes the goroutine in earnest.
#[cold]
#[inline(never)]
fn be_looked_at(yielder: &Yielder<Option<Look>, Request>, first: Look) {
    let mut next = Some(first);
    while let Some(mut look) = next {
        // SAFETY: the inspector is inside `look_from_stack` until we suspend again.
        let look = unsafe { look.as_mut() };
        // SAFETY: the look is `Send`, and its inspector must not park.
        yielder.on_parent_stack(|| unsafe { sys::at_home(look) });
        next = yielder.suspend(Request::Yield);
    }
}

/// The token that owns a goroutine. Dropping it loses the goroutine, and frees nothing.
#[must_use]
pub(crate) struct G(NonNull<Goroutine>);

// SAFETY: `Goroutine` is `Send`.
unsafe impl Send for G {}

impl G {
    /// # Safety
    /// There is no other token for `record`, and this one is not used after `record` is freed.
    pub(super) unsafe fn new(record: &Goroutine) -> G {
        G(record.into())
    }

    #[inline]
    fn body(&mut self) -> &mut Body {
        // SAFETY: `body` belongs to the token's holder.
        unsafe { &mut *self.0.as_ref().body.get() }
    }

    /// Makes a dead G a new goroutine.
    #[inline]
    pub(super) fn begin(&mut self, id: u64, spawn: Spawn) {
        self.id.set(id);
        self.spawn_site.set(spawn.site);
        self.thread_locks.set(0);
        self.depth.store(0, Relaxed);
        self.is_prompt.set(self.sched().congestion.is_on());
        self.history.set(History::NONE);
        self.is_counted.set(true);
        self.hooks.store(spawn.hook.into_raw(), Relaxed);
        // SAFETY: the goroutine is not running, and we have the token by `&mut`.
        unsafe { *self.options.get() = spawn.options };
        *self.body() = Body::Unstarted(spawn.task);
        self.set_status(Status::New);
    }

    /// Gives a new goroutine its stack.
    #[inline]
    pub(super) fn start_on(&mut self, Stack { memory, mut block }: Stack) {
        let Body::Unstarted(task) = mem::replace(self.body(), Body::empty()) else { unreachable!("started twice") };
        let record = self.0;
        let coroutine = Coroutine::with_stack(memory, move |yielder, _| {
            // SAFETY: the record outlives its goroutine.
            let record = unsafe { record.as_ref() };
            record.yielder.store(ptr::from_ref(yielder).cast_mut(), Relaxed);
            (record.sched().run_task)(task);
        });
        block.iter_mut().for_each(Block::unpin);
        *self.body() = Body::Started(ManuallyDrop::new(coroutine), block);
    }

    /// Runs the goroutine on `m` until it asks for something, or until it ends (`None`).
    #[inline(always)]
    pub(super) fn resume(&mut self, m: &M) -> Option<Request> {
        // SAFETY: the record outlives the call, and `body` is the one field that is borrowed mutably.
        let record = unsafe { self.0.as_ref() };
        let Body::Started(coroutine, block) = self.body() else { unreachable!("resumed with no stack") };
        let outcome = m.running(record, || match block {
            // SAFETY: only a request comes out, and the caller is the scheduler.
            Some(block) if !record.owns_thread() => unsafe { block.enter(|| coroutine.resume(None)) },
            _ => coroutine.resume(None),
        });
        match outcome {
            CoroutineResult::Yield(request) => Some(request),
            CoroutineResult::Return(()) => None,
        }
    }

    /// Whether it holds something that names the thread that it has just run on.
    #[inline]
    pub(super) fn is_pinned(&mut self) -> bool {
        matches!(self.body(), Body::Started(_, Some(block)) if block.is_pinned())
    }

    /// Makes a finished goroutine a dead G, and returns its stack.
    #[inline]
    pub(super) fn end(&mut self) -> Stack {
        let Body::Started(coroutine, block) = mem::replace(self.body(), Body::empty()) else {
            unreachable!("ended twice")
        };
        // SAFETY: the goroutine is not running, and we have the token by `&mut`.
        unsafe { *self.options.get() = None };
        self.set_status(Status::Dead);
        Stack { memory: ManuallyDrop::into_inner(coroutine).into_stack(), block }
    }
}

/// Starts loading what the next goroutines in `queue` will touch. With thousands of goroutines, each
/// one's record and stack have left the cache by its turn, and waiting for them would outweigh the switch.
#[inline]
pub(crate) fn warm_up(queue: &runq::Owner<G>) {
    const BELOW: usize = 64;
    const SPAN: usize = 768;

    let Some(next) = queue.peek(0) else { return };
    // SAFETY: it is or was a G of the caller's runtime, so the record is there, and the fields are atomic.
    let next = unsafe { &*ptr::with_exposed_provenance::<Goroutine>(next) };
    if next.depth.load(Relaxed) & HAS_PARKED != 0
        && let Some(end) = next.stack_pointer()
    {
        sys::prefetch(end.wrapping_sub(BELOW), SPAN);
    }
    if let Some(later) = queue.peek(2) {
        sys::prefetch(later, size_of::<Goroutine>());
    }
}

impl Deref for G {
    type Target = Goroutine;

    #[inline]
    fn deref(&self) -> &Goroutine {
        // SAFETY: the promise of `G::new`.
        unsafe { self.0.as_ref() }
    }
}

impl Word for G {
    #[inline]
    fn into_word(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    #[inline]
    unsafe fn from_word(word: usize) -> G {
        // SAFETY: the word was a `G`, so it is not null.
        G(unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(word)) })
    }
}
