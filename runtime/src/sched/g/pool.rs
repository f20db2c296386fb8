//! Where Gs come from. They are made in blocks, reused, and freed only with the runtime, so the
//! blocks are also the list of all goroutines, at no cost to a spawn.
#![allow(unsafe_code)]

use crate::sched::{G, Goroutine, Sched};
use crate::shim::Lock;
use crossbeam_queue::SegQueue;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How many Gs, or ids, move between a cache and the pool at a time.
const BATCH: usize = 64;

#[derive(Default)]
pub(crate) struct GPool {
    blocks: Lock<Vec<Arc<[Goroutine]>>>,
    free: SegQueue<Vec<G>>,
    last_id: AtomicU64,
    /// The cache of spawners that have no P.
    pub(crate) shared_cache: Lock<GCache>,
}

/// Dead Gs and unused ids that one P keeps to itself.
#[derive(Default)]
pub(crate) struct GCache {
    free: Vec<G>,
    ids: Range<u64>,
}

impl GCache {
    /// A dead G, and an id for it.
    #[inline]
    pub(crate) fn take(&mut self, sched: &Sched) -> (G, u64) {
        if self.free.is_empty() {
            self.free = sched.gs.free.pop().unwrap_or_else(|| sched.gs.new_block(sched));
        }
        if self.ids.is_empty() {
            let first = sched.gs.last_id.fetch_add(BATCH as u64, Relaxed) + 1;
            self.ids = first..first + BATCH as u64;
        }
        self.free.pop().zip(self.ids.next()).expect("both were refilled")
    }

    #[inline]
    pub(crate) fn give_back(&mut self, g: G, pool: &GPool) {
        if self.free.len() == 2 * BATCH {
            pool.free.push(self.free.split_off(BATCH));
        }
        self.free.push(g);
    }
}

impl GPool {
    fn new_block(&self, sched: &Sched) -> Vec<G> {
        let block: Arc<[Goroutine]> = (0..BATCH).map(|_| Goroutine::dead(sched)).collect();
        // SAFETY: each record gets one token, and the block lasts as long as the runtime.
        let gs = block.iter().rev().map(|record| unsafe { G::new(record) }).collect();
        self.blocks.lock().push(block);
        gs
    }

    /// Up to `count` blocks, from the one numbered `first`.
    ///
    /// Their goroutines may be running, so without an `Inspector` only their atomic fields may be read.
    pub(crate) fn blocks(&self, first: usize, count: usize) -> Vec<Arc<[Goroutine]>> {
        self.blocks.lock().iter().skip(first).take(count).cloned().collect()
    }

    /// Visits every record of [`GPool::blocks`], dead ones too.
    pub(crate) fn for_each(&self, visit: impl FnMut(&Goroutine)) {
        self.blocks(0, usize::MAX).iter().flat_map(|block| block.iter()).for_each(visit);
    }
}
