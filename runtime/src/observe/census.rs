//! Whether anything in the process could still wake a goroutine.
//!
//! Go can answer from its own scheduler. Here any thread may hold a channel, so every thread of the
//! process has to be accounted for: it belongs to a runtime that has nothing to do, or it is blocked
//! in one of our waits that only another thread can end. The counts below may run low for a moment,
//! which delays a report, and never high.
//!
//! The figures cannot all be read at one instant. So they are read twice, and trusted only if nothing
//! has run in between.

use crate::clock::Moment;
use crate::sched::{Goroutine, Sched, Status};
use crate::wait::{WaitReason, dormant_threads};
use crate::{netpoll, sys};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError, Weak};

static RUNTIMES: sys::PerProcess<Mutex<Vec<Weak<Sched>>>> = sys::PerProcess::new();

pub(crate) fn enrol(sched: &Arc<Sched>) {
    let mut runtimes = RUNTIMES.get().lock().unwrap_or_else(PoisonError::into_inner);
    runtimes.retain(|runtime| runtime.upgrade().is_some_and(|runtime| !runtime.world.is_stopping()));
    runtimes.push(Arc::downgrade(sched));
}

/// The runtimes that have not been dropped, oldest first.
pub(crate) fn runtimes() -> Vec<Arc<Sched>> {
    let runtimes = RUNTIMES.get().lock().unwrap_or_else(PoisonError::into_inner);
    runtimes.iter().filter_map(Weak::upgrade).filter(|runtime| !runtime.world.is_stopping()).collect()
}

/// A runtime with nothing to do, and nothing that will come by itself.
#[derive(PartialEq, Eq)]
struct Stalled {
    runs: u64,
    /// Its threads, but for those that are inside a goroutine: they count only if they are dormant.
    idle_threads: usize,
}

/// Whether some goroutine is in a wait that can end by itself. No such wait ends without a run.
pub(crate) fn expects_a_run(sched: &Sched) -> bool {
    has_waiter(sched, WaitReason::can_end_by_itself)
}

pub(crate) fn expects_io(sched: &Sched) -> bool {
    sched.poller.has_descriptors() && has_waiter(sched, |reason| matches!(reason, WaitReason::Io | WaitReason::Future))
}

fn has_waiter(sched: &Sched, is_wanted: impl Fn(WaitReason) -> bool) -> bool {
    has_goroutine(sched, |g| g.status() == Status::Waiting && is_wanted(g.wait_reason()))
}

pub(crate) fn has_goroutine_at_work(sched: &Sched) -> bool {
    has_goroutine(sched, |g| !matches!(g.status(), Status::Waiting | Status::Dead))
}

fn has_goroutine(sched: &Sched, is_wanted: impl Fn(&Goroutine) -> bool) -> bool {
    sched.gs.blocks(0, usize::MAX).iter().flat_map(|block| block.iter()).any(is_wanted)
}

/// The count of runs, if nothing in this runtime will cause another.
pub(crate) fn runs_if_stalled(sched: &Sched) -> Option<u64> {
    stalled(sched).filter(|_| !has_goroutine_at_work(sched)).map(|stalled| stalled.runs)
}

fn stalled(sched: &Sched) -> Option<Stalled> {
    let is_idle =
        || sched.idle.all_ps_are_idle(sched.ps.len()) && sched.next_timer() == Moment::NEVER && !sched.has_runnable();
    let (runs, threads) = (sched.runs(), sched.threads.started.load(SeqCst) + 1);
    // An M is counted before its thread exists.
    if !is_idle() || sched.threads.starting.load(SeqCst) > 0 {
        return None;
    }
    // sysmon is about to wake an owner who waits for the last goroutine.
    if sched.world.owner.get().is_some() && !super::has_goroutines(sched) {
        return None;
    }
    let mut running = 0;
    for g in sched.gs.blocks(0, usize::MAX).iter().flat_map(|block| block.iter()) {
        match g.status() {
            Status::Dead => {}
            Status::Running => running += 1,
            Status::Waiting if !g.wait_reason().can_end_by_itself() => {}
            _ => return None,
        }
    }
    // An M with no P may have marked a goroutine as waiting, and have yet to find that the wait is over.
    sched.world.wait_for_entrants();
    (is_idle() && sched.runs() == runs).then_some(Stalled { runs, idle_threads: threads.saturating_sub(running) })
}

#[derive(PartialEq, Eq)]
struct Census(u64, Vec<Stalled>);

fn census() -> Option<Census> {
    // A future's waker can do anything, so nothing tells whom a polled descriptor may wake.
    if netpoll::futures_are_waiting() {
        return None;
    }
    let (changes, dormant) = dormant_threads();
    let active = sys::thread_count()?.checked_add_signed(-dormant)?;
    let runtimes = runtimes();
    let active = match runtimes.iter().any(|runtime| runtime.poller.uring().is_some()) {
        true => active.checked_sub(netpoll::Uring::kernel_threads())?,
        false => active,
    };
    // The usual answer, which spares a look at every goroutine.
    if active > runtimes.iter().map(|runtime| runtime.threads.started.load(SeqCst) + 1).sum() {
        return None;
    }
    let stalled: Vec<_> = runtimes.iter().map(|runtime| stalled(runtime)).collect::<Option<_>>()?;
    (active == stalled.iter().map(|runtime| runtime.idle_threads).sum()).then_some(Census(changes, stalled))
}

pub(crate) fn is_deadlocked() -> bool {
    census().is_some_and(|first| census() == Some(first))
}
