//! An M: an OS thread that runs goroutines, and how code finds out which one it is on.
#![allow(unsafe_code)]

pub(super) mod carrier;
pub(super) mod os_thread;

use super::congestion::Habit;
use super::p::HeldP;
use super::p::counters::Counter;
use super::{Goroutine, Sched};
use crate::clock::Moment;
use crate::shim::Lock;
use crate::sys::{self, ThreadProbe};
use crossbeam_utils::CachePadded;
use std::num::NonZeroUsize;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[repr(align(128))]
pub(crate) struct M {
    pub(crate) id: NonZeroUsize,
    pub(crate) sched: Arc<Sched>,
    /// Set by sysmon: the running goroutine must yield at its next call that may park.
    pub(crate) must_yield: AtomicBool,
    /// When that was set.
    pub(super) asked_at: AtomicU64,
    /// The thread's processor time, in nanoseconds, when a yield that it had put off fell due. Else 0.
    pub(super) due_at_cpu: AtomicU64,
    /// Goes up on entering and on leaving `blocking`, so it is odd inside.
    pub(crate) syscall_tick: Counter,
    /// Goes up each time that a goroutine which has lost its P switches out.
    pub(crate) returns: Counter,
    /// Its goroutine is inside `with_os_thread`.
    pub(super) is_lent_out: AtomicBool,
    /// It has ended before its runtime, and nobody waits for its thread.
    pub(crate) has_left: AtomicBool,
    /// The P that this M had last. Only `take_back_p` can tell whether it still has it.
    p: AtomicUsize,
    g: AtomicPtr<Goroutine>,
    /// The thread that is running its goroutine.
    probe: Lock<Option<ThreadProbe>>,
    pub(crate) finding: Lock<Option<Finding>>,
    sched_ref: SchedRef,
    mailbox: Mutex<Option<Message>>,
    has_mail: Condvar,
}

/// What sysmon has found out about a long run.
#[derive(Clone, Copy)]
pub(crate) struct Finding {
    /// The P, and its count of runs.
    pub(crate) run: (usize, u64),
    /// The thread's processor time at the first look.
    pub(crate) cpu_time: Duration,
    pub(crate) has_blocked: bool,
}

/// A hold on a runtime. Each M has its own, so that goroutines which clone one share no counter.
#[derive(Clone)]
pub(crate) struct SchedRef(Arc<CachePadded<Arc<Sched>>>);

impl SchedRef {
    pub(crate) fn new(sched: &Arc<Sched>) -> SchedRef {
        SchedRef(Arc::new(CachePadded::new(sched.clone())))
    }

    #[inline]
    pub(crate) fn get(&self) -> &Arc<Sched> {
        &self.0
    }
}

/// What a sleeping M is woken with.
pub(crate) enum Message {
    /// Search for work with this P, as a spinner.
    Spin(HeldP),
    /// Resume the goroutine that is locked to this M.
    RunLocked(HeldP, super::G),
    /// The runtime has been dropped.
    Stop,
    /// There are more Ms than are needed.
    Leave,
}

impl M {
    pub(crate) fn new(id: NonZeroUsize, sched: Arc<Sched>) -> M {
        M {
            id,
            sched_ref: SchedRef::new(&sched),
            sched,
            finding: Lock::new(None),
            must_yield: AtomicBool::new(false),
            asked_at: AtomicU64::new(0),
            due_at_cpu: AtomicU64::new(0),
            syscall_tick: Counter::default(),
            returns: Counter::default(),
            is_lent_out: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
            p: AtomicUsize::new(0),
            g: AtomicPtr::default(),
            probe: Lock::new(None),
            mailbox: Mutex::new(None),
            has_mail: Condvar::new(),
        }
    }

    #[inline]
    pub(crate) fn last_p(&self) -> usize {
        self.p.load(Relaxed)
    }

    /// Leaves `p` where sysmon can take it, before user code runs.
    #[inline]
    pub(crate) fn lend(&self, p: HeldP) {
        self.p.store(p.id, Relaxed);
        self.sched.ps[p.id].loan.lend(p, self.id);
    }

    /// Takes back the P that was lent, unless sysmon has retaken it.
    #[inline]
    pub(crate) fn take_back_p(&self) -> Option<HeldP> {
        self.sched.ps[self.last_p()].loan.take_from(self.id)
    }

    #[inline]
    pub(crate) fn in_syscall(&self) -> bool {
        self.syscall_tick.get() % 2 == 1
    }

    /// Whether its goroutine may park. In a simulation even one inside `blocking` may: it has a thread
    /// of its own, and blocking that would stop all the others.
    #[inline]
    pub(super) fn allows_parking(&self) -> bool {
        !self.in_syscall() || self.sched.director.is_some()
    }

    pub(crate) fn ask_to_yield(&self) {
        if !self.must_yield.load(Relaxed) {
            self.asked_at.store(Moment::now().0, Relaxed);
            self.due_at_cpu.store(0, Relaxed);
        }
        self.must_yield.store(true, Relaxed);
    }

    /// The thread that is running its goroutine.
    pub(crate) fn probe(&self) -> ThreadProbe {
        self.probe.lock().expect("an M sets its probe before it takes a P")
    }

    /// Does nothing if the thread has ended, since its id may have gone to another process.
    pub(crate) fn set_short_slice(&self, is_short: bool) {
        // The thread takes this lock after it has said that it is leaving, and before it ends.
        let probe = self.probe.lock();
        probe.filter(|_| !self.has_left.load(Relaxed)).into_iter().for_each(|probe| probe.set_short_slice(is_short));
    }

    /// What the goroutine has done with `run` so far. Waiting for a processor is not held against it.
    #[cold]
    pub(crate) fn habit_in(&self, run: (usize, u64)) -> Habit {
        const COMPUTING: Duration = Duration::from_micros(500);
        let finding = self.finding.lock().filter(|finding| finding.run == run);
        match finding {
            Some(finding) if self.probe().cpu_time() >= finding.cpu_time + COMPUTING => Habit::Computes,
            Some(finding) if finding.has_blocked => Habit::Blocks,
            _ => Habit::Brief,
        }
    }

    /// Runs `f`, which switches to `g`, with `g` as the current goroutine.
    #[inline]
    pub(super) fn running<T>(&self, g: &Goroutine, f: impl FnOnce() -> T) -> T {
        self.g.store(ptr::from_ref(g).cast_mut(), Relaxed);
        let result = f();
        self.g.store(ptr::null_mut(), Relaxed);
        result
    }

    pub(crate) fn send(&self, message: Message) {
        *self.mailbox.lock().expect("nothing panics under this lock") = Some(message);
        self.has_mail.notify_one();
    }

    pub(super) fn sleep(&self) -> Message {
        let mailbox = self.mailbox.lock().and_then(|mailbox| self.has_mail.wait_while(mailbox, |mail| mail.is_none()));
        mailbox.ok().and_then(|mut mailbox| mailbox.take()).expect("nothing panics under this lock")
    }

    pub(super) fn watch_this_thread(&self) {
        *self.probe.lock() = Some(ThreadProbe::of_this_thread());
    }

    /// The goroutine that is running here. Another thread needs an `Inspector` to read it.
    pub(crate) fn record(&self) -> Option<&Goroutine> {
        // SAFETY: a record lasts as long as `sched`.
        unsafe { self.g.load(Relaxed).as_ref() }
    }

    /// Runs `f` with this as the thread's M.
    pub(super) fn adopt_thread(&self, f: impl FnOnce()) {
        self.watch_this_thread();
        sys::set_current_m(ptr::from_ref(self).cast());
        f();
        sys::set_current_m(ptr::null());
    }
}

/// Never inlined, or the compiler would keep one thread's address of the thread-local across a park.
#[inline(never)]
fn current() -> *const M {
    sys::current_m().cast()
}

/// The M of the calling thread, which is of no use after a park: the caller may be on another by then.
#[derive(Clone, Copy)]
pub(crate) struct CurrentM(&'static M);

impl CurrentM {
    #[inline]
    pub(crate) fn get() -> Option<CurrentM> {
        // SAFETY: an M is freed only after its thread has ended, and the caller is on that thread.
        // No caller uses the reference after a park.
        unsafe { current().as_ref() }.map(CurrentM)
    }

    /// The goroutine that is asking. Unlike the M, it stays the same across a park.
    #[inline]
    pub(super) fn g(&self) -> Option<&Goroutine> {
        self.0.record()
    }
}

impl std::ops::Deref for CurrentM {
    type Target = M;

    #[inline]
    fn deref(&self) -> &M {
        self.0
    }
}

/// Calls `f` with the current goroutine, or with `None` on a plain thread.
#[inline]
pub(crate) fn with_current_g<T>(f: impl FnOnce(Option<&Goroutine>) -> T) -> T {
    let m = CurrentM::get();
    f(m.as_ref().and_then(CurrentM::g))
}

/// Calls `f` with the current runtime, or with `None` on a plain thread.
#[inline]
pub(crate) fn with_current_sched<T>(f: impl FnOnce(Option<&Arc<Sched>>) -> T) -> T {
    let m = CurrentM::get();
    f(m.as_ref().map(|m| &m.sched))
}

#[inline]
pub(crate) fn current_sched_ref() -> Option<SchedRef> {
    CurrentM::get().map(|m| m.sched_ref.clone())
}

/// How many Ms there are, for the cap on threads.
#[derive(Default)]
pub(crate) struct ThreadCount {
    pub(crate) started: AtomicUsize,
    /// The ids of those that have ended before their runtime, for new ones to take.
    pub(crate) vacant: crossbeam_queue::SegQueue<NonZeroUsize>,
    /// Started, and yet to look for work.
    pub(crate) starting: AtomicUsize,
    /// Kept by a parked goroutine that is locked to them. Counting these toward the cap could deadlock.
    pub(crate) locked: AtomicUsize,
    /// Inside a goroutine whose P has been taken. It may dip below zero for a moment.
    pub(crate) without_p: AtomicIsize,
    /// Whether the Ms that are not computing have asked the kernel for short time slices: see `monitor::computing`.
    pub(crate) have_short_slices: AtomicBool,
}

impl ThreadCount {
    /// How many Ms have a P, or could take one.
    pub(crate) fn available(&self) -> usize {
        let held =
            (self.locked.load(SeqCst) + self.starting.load(SeqCst)).saturating_add_signed(self.without_p.load(SeqCst));
        self.started.load(SeqCst).saturating_sub(held)
    }
}

impl Sched {
    /// For an M that ends before its runtime. Another may be needed in its place.
    pub(super) fn vacate(&self, m: &M) {
        m.has_left.store(true, Relaxed);
        drop(m.probe.lock());
        self.threads.vacant.push(m.id);
        self.threads.started.fetch_sub(1, SeqCst);
        self.sysmon.wake();
    }

    pub(crate) fn is_below_thread_cap(&self) -> bool {
        self.threads.started.load(SeqCst).saturating_sub(self.threads.locked.load(SeqCst)) < self.config.max_threads
    }
}
