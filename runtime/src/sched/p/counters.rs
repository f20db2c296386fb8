//! Counters. Each has one writer at a time, so counting is a plain store.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Written by the holder of a P.
#[derive(Default)]
pub(crate) struct PCounters {
    pub(crate) spawned: Counter,
    pub(crate) finished: Counter,
    pub(crate) steals: Counter,
    pub(crate) polls: Counter,
}

/// Written by sysmon.
#[derive(Default)]
pub(crate) struct SysmonCounters {
    pub(crate) retakes: Counter,
    pub(crate) polled_goroutines: Counter,
}
