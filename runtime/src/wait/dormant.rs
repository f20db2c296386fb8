//! The count of threads that wait for other threads, which the search for deadlocks reads.

use crate::sys;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicIsize, AtomicU64};

/// Threads that wake nobody unless they are woken themselves.
static DORMANT_THREADS: sys::PerProcess<AtomicIsize> = sys::PerProcess::new();
static DORMANT_CHANGES: AtomicU64 = AtomicU64::new(0);

/// Call with 1 once a thread has become dormant, and with -1 before it is woken.
pub(crate) fn count_dormant(change: isize) {
    DORMANT_CHANGES.fetch_add(1, SeqCst);
    DORMANT_THREADS.get().fetch_add(change, SeqCst);
}

/// How often the count has changed, and the count.
pub(crate) fn dormant_threads() -> (u64, isize) {
    (DORMANT_CHANGES.load(SeqCst), DORMANT_THREADS.get().load(SeqCst))
}
