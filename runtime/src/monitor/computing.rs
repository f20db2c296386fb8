//! The Ms that have lost their P for computing, and are still at it.
//!
//! The kernel makes a thread that is new, or has just woken, wait behind about half of those that are runnable. Among
//! 60 on two processors that was 35 ms. So while there are many, sysmon and the other Ms ask for a short time slice,
//! which puts them near the front.

use crate::sched::Sched;
use crate::sched::m::M;
use crate::sys::ThreadProbe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// This many for each P call for short slices.
const MANY: usize = 4;

#[derive(Default)]
pub(super) struct Computing {
    /// Each with its count of returns before it lost its P. Some may have returned since.
    ms: Vec<(Arc<M>, u64)>,
}

impl Computing {
    pub(super) fn add(&mut self, sched: &Sched, m: &Arc<M>, returns: u64) {
        if self.ms.len() > 2 * sched.threads.started.load(Relaxed) {
            self.ms.retain(|(m, returns)| m.returns.get() == *returns);
        }
        self.ms.push((m.clone(), returns));
        if sched.threads.have_short_slices.load(Relaxed) {
            m.set_short_slice(false);
        }
    }

    /// Whether there are `count` or more. It looks at no more of them than it must.
    pub(super) fn are_at_least(&mut self, count: usize) -> bool {
        let mut found = 0;
        while found < count
            && let Some(at) = self.ms.len().checked_sub(found + 1)
        {
            let (m, returns) = &self.ms[at];
            if m.returns.get() == *returns { found += 1 } else { drop(self.ms.remove(at)) }
        }
        found == count
    }

    /// Asks for short slices once many compute, and for the usual ones once few do. `ms` are all the runtime's.
    pub(super) fn adjust_slices<'a>(&mut self, sched: &Sched, ms: impl Iterator<Item = &'a M>) {
        let were_short = sched.threads.have_short_slices.load(Relaxed);
        let are_short = self.are_at_least(sched.ps.len() * if were_short { 1 } else { MANY });
        if are_short != were_short {
            sched.threads.have_short_slices.store(are_short, Relaxed);
            ThreadProbe::of_this_thread().set_short_slice(are_short);
            ms.for_each(|m| m.set_short_slice(are_short));
            self.ms
                .iter()
                .filter(|(m, returns)| m.returns.get() == *returns)
                .for_each(|(m, _)| m.set_short_slice(false));
        }
    }
}
