//! What the Ms need to know of a runtime's end. `shutdown` brings it about.
//!
//! Whoever changes a goroutine's status holds a P, or else has *entered* the world. sysmon collects every P and then
//! *stops* the world, which waits for those inside. So each change comes wholly before sysmon's look at the goroutines,
//! or is made by a thread that knows that the world has stopped. Either way exactly one of the two abandons it.

use super::Sched;
use super::p::counters::PCounters;
use crate::shim::{AtomicBool, RwLock, RwLockReadGuard};
use crate::wait::{Slot, count_dormant};
use once_cell::sync::OnceCell;
use std::sync::PoisonError;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The world stops when the runtime is dropped: from then on no goroutine is started or resumed.
#[derive(Default)]
pub(crate) struct World {
    pub(crate) is_stopping: AtomicBool,
    is_stopped: crossbeam_utils::CachePadded<RwLock<bool>>,
    /// Where the runtime's owner waits for the last goroutine to end.
    pub(crate) owner: OnceCell<Slot>,
    pub(crate) retired_ms: AtomicUsize,
    /// Whether a goroutine that had started was abandoned, once that is known.
    pub(crate) keeps_stacks: OnceCell<bool>,
    /// For the threads with no P, under the lock of their G cache.
    pub(crate) counters: crossbeam_utils::CachePadded<PCounters>,
}

/// Held by a thread with no P while it changes a goroutine's status. The world cannot stop meanwhile.
pub(crate) struct WorldGuard<'a>(RwLockReadGuard<'a, bool>);

impl WorldGuard<'_> {
    pub(crate) fn is_stopped(&self) -> bool {
        *self.0
    }
}

impl World {
    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Returns once every thread that had entered has left. Later ones see the caller's earlier writes.
    pub(crate) fn wait_for_entrants(&self) {
        drop(self.is_stopped.write());
    }

    /// Calls `abandon` with nobody inside. Whoever enters later finds the world stopped.
    pub(crate) fn stop(&self, abandon: impl FnOnce()) {
        let mut is_stopped = self.is_stopped.write().unwrap_or_else(PoisonError::into_inner);
        *is_stopped = true;
        abandon();
    }

    pub(crate) fn enter(&self) -> WorldGuard<'_> {
        crate::shim::count_write(&self.is_stopped);
        WorldGuard(self.is_stopped.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Sched {
    /// The last thing that an M does. Returns whether its memory must stay, as it may if the M `is_pointed_into`.
    pub(super) fn retire(&self, is_pointed_into: bool) -> bool {
        self.world.retired_ms.fetch_add(1, SeqCst);
        self.sysmon.wake();
        is_pointed_into && {
            count_dormant(1);
            let keeps_stacks = *self.world.keeps_stacks.wait();
            count_dormant(-1);
            keeps_stacks
        }
    }
}
