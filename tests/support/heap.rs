//! An allocator that counts.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: `System` does the work.
unsafe impl GlobalAlloc for Counting {
    #[inline(never)] // It uses a thread-local, and its callers park.
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES_IN_USE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES_IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)] // As above.
pub fn allocations_of_this_thread() -> usize {
    ALLOCATIONS.get()
}

pub fn bytes_in_use() -> usize {
    BYTES_IN_USE.load(Relaxed)
}

/// Fails if `rounds` calls of `round` keep as much as a byte each. It is for a test that is alone in its process.
#[track_caller]
pub fn assert_flat(rounds: usize, mut round: impl FnMut()) {
    (0..1000).for_each(|_| round());
    let before = BYTES_IN_USE.load(Relaxed);
    (0..rounds).for_each(|_| round());
    let growth = BYTES_IN_USE.load(Relaxed).saturating_sub(before);
    assert!(growth < rounds, "{rounds} rounds kept {growth} bytes");
}
