//! Getting the runtime's own threads a processor in time, among many that compute.
//!
//! The kernel makes a thread that is new, or has just woken, wait behind about half of those that are runnable. Among
//! 60 on two processors that was 35 ms. So while many goroutines compute without a P, sysmon and the other Ms ask for
//! a short time slice, which puts them near the front.

use crate::sched::Sched;
use crate::sched::m::M;
use crate::sys::ThreadProbe;
use std::sync::atomic::Ordering::Relaxed;

/// How many threads for each P must have lost theirs.
const MANY: usize = 4;

/// Call when `m` has lost its P for computing. `ms` are all the runtime's.
pub(super) fn note_computing<'a>(sched: &Sched, m: &M, ms: impl Iterator<Item = &'a M>) {
    if sched.threads.have_short_slices.load(Relaxed) {
        m.set_short_slice(false);
    } else if without_p(sched) >= MANY * sched.ps.len() {
        let has_p = |m: &M| sched.ps[m.last_p()].loan.borrower() == Some(m.id);
        set_all(sched, ms.filter(|m| m.record().is_none() || has_p(m)), true);
    }
}

/// Puts the usual slices back, once few threads are left that compute.
pub(super) fn restore_if_calm<'a>(sched: &Sched, ms: impl Iterator<Item = &'a M>) {
    if sched.threads.have_short_slices.load(Relaxed) && without_p(sched) < sched.ps.len() {
        set_all(sched, ms, false);
    }
}

fn without_p(sched: &Sched) -> usize {
    sched.threads.without_p.load(Relaxed).max(0) as usize
}

fn set_all<'a>(sched: &Sched, ms: impl Iterator<Item = &'a M>, is_short: bool) {
    sched.threads.have_short_slices.store(is_short, Relaxed);
    ThreadProbe::of_this_thread().set_short_slice(is_short);
    ms.for_each(|m| m.set_short_slice(is_short));
}
