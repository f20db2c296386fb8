//! The goroutine's side of a switch: parking and yielding.
#![allow(unsafe_code)]

use super::G;
use super::m::{CurrentM, M};
use crate::Kind;
use crate::clock::Moment;
use crate::wait::WaitReason;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Why a goroutine has switched to the scheduler.
pub(super) enum Request {
    Yield,
    /// A yield that it was asked for.
    GiveWay,
    Park(Commit),
}

/// A closure on the parked goroutine's stack, to be called on the scheduler's.
/// It is one word, so that a [`Request`] travels in registers.
pub(super) struct Commit(*const Frame<()>);

#[repr(C)]
struct Frame<F> {
    call: unsafe fn(*const Frame<()>, G) -> Result<(), G>,
    closure: F,
}

// SAFETY: under `tlscheck` a commit goes from the thread that ran the goroutine to its M. The closure is `Send`.
unsafe impl Send for Commit {}

impl Commit {
    /// Hands `g` to whoever will wake it, or gets it back if there is no need to wait after all.
    #[inline]
    pub(super) fn run(self, g: G) -> Result<(), G> {
        // SAFETY: `gopark` made the frame, which lasts until `g` is resumed.
        unsafe { ((*self.0).call)(self.0, g) }
    }
}

/// Parks the current goroutine until [`goready`](super::goready) is called for it.
///
/// `commit` runs on the scheduler's stack once the switch is complete, and is given the G. Until it
/// stores the G somewhere, no waker can find it. If it hands the G back, the goroutine runs on.
///
/// It is inlined, as far up as is practical. The processor predicts returns from the calls that it has
/// seen, so each frame between the user's code and the switch costs a wrong prediction. Debug
/// builds are left alone, where inlining would only swell the user's frames.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn gopark<F: FnOnce(G) -> Result<(), G> + Copy + Send>(reason: WaitReason, commit: F) {
    let m = CurrentM::get().expect("only a goroutine parks");
    let g = m.g().expect("only a goroutine parks");
    g.set_wait_reason(reason);
    // The closure is copied off this stack before it is called, since the stack may be in use again
    // before the call returns.
    // SAFETY: `Commit::run` passes the frame below.
    let call = |frame: *const Frame<()>, g| (unsafe { (*frame.cast::<Frame<F>>()).closure })(g);
    let frame = &Frame { call, closure: commit };
    // SAFETY: `g` is the current goroutine.
    unsafe { g.suspend(Request::Park(Commit(ptr::from_ref(frame).cast()))) };
}

/// Whether the caller is a goroutine that is free to leave its thread. If not, its waits block.
#[inline]
pub(crate) fn can_park() -> bool {
    CurrentM::get().is_some_and(|m| m.g().is_some() && m.allows_parking())
}

/// Whether a lock's holder could be running, and the caller's P has nothing better to do than wait.
pub(crate) fn can_spin() -> bool {
    CurrentM::get().is_none_or(|m| {
        let sched = &m.sched;
        sched.ps.len() > sched.idle.idle_ps() + sched.idle.spinners() + 1 && sched.ps[m.last_p()].runq.len() == 0
    })
}

/// Lets other goroutines run. Returns false if the caller cannot park.
#[inline]
pub(crate) fn gosched() -> bool {
    CurrentM::get().is_some_and(|m| m.allows_parking() && switch_out(m, Request::Yield))
}

#[inline]
fn switch_out(m: CurrentM, request: Request) -> bool {
    // SAFETY: `g` is the current goroutine.
    m.g().map(|g| unsafe { g.suspend(request) }).is_some()
}

/// Yields if sysmon has asked for it or taken the P. Every call that may park starts with this, so
/// that a goroutine whose calls never have to wait still shares its P.
#[inline]
pub(crate) fn checkpoint() {
    if CurrentM::get().is_some_and(|m| m.must_yield.load(Relaxed)) {
        give_way();
    }
}

/// A [`checkpoint`] for a caller that may hold a std lock. It leaves the yield to a later one for a while.
#[cold]
pub(crate) fn reluctant_checkpoint() {
    const GRACE: Duration = Duration::from_millis(100);
    /// Processor time after that, since the thread may have spent its grace waiting for a processor.
    const LAST_CHANCE: Duration = Duration::from_millis(10);
    let has_had_last_chance = |m: &M| {
        let now = m.probe().cpu_time().as_nanos() as u64;
        let since = m.due_at_cpu.compare_exchange(0, now, Relaxed, Relaxed);
        since.is_err_and(|since| Duration::from_nanos(now.saturating_sub(since)) >= LAST_CHANCE)
    };
    let is_overdue = |m: &M| (Moment(m.asked_at.load(Relaxed)) + GRACE).has_passed() && has_had_last_chance(m);
    let is_due = |m: CurrentM| m.must_yield.load(Relaxed) && (m.sched.world.is_stopping() || is_overdue(&m));
    if CurrentM::get().is_some_and(is_due) {
        give_way();
    }
}

thread_local!(static MAY_YIELD: Cell<bool> = const { Cell::new(true) });

/// Runs `f`, in which the caller switches goroutines only where it has to wait, and so would otherwise block its thread.
/// In the lean mode it does block it, since a park that the caller's caller does not know of would be unsound there.
#[inline(never)] // It uses a thread-local, and its callers park.
pub(crate) fn without_yielding(f: impl FnOnce()) {
    let is_lean = CurrentM::get().is_some_and(|m| m.sched.config.kind == Kind::SharedThreadLocals);
    let _stays_on_thread = is_lean.then(super::enter_syscall);
    let before = MAY_YIELD.replace(false);
    crate::defer!(MAY_YIELD.set(before));
    f();
}

#[cold]
#[inline(never)]
fn give_way() {
    if let Some(m) = CurrentM::get().filter(|m| !m.in_syscall() && MAY_YIELD.get())
        && m.sched.director.as_ref().is_none_or(|director| director.wants_switch(&m.sched))
    {
        switch_out(m, Request::GiveWay);
    }
}
