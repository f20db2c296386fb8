//! Using an allocator that keeps a heap for each thread.
#![allow(unsafe_code)]

use crate::sys;
use std::alloc::{GlobalAlloc, Layout};

/// Makes an allocator keep one heap for each OS thread, and not one for each goroutine.
///
/// A goroutine has thread-locals of its own, so mimalloc or jemalloc would give each a heap of tens or hundreds
/// of kilobytes. This wrapper makes every call with the thread's own thread-locals. The system's allocator keeps
/// only a small cache for each goroutine, and can do without it.
///
/// ```
/// # use std::alloc::System as MiMalloc;
/// #[global_allocator]
/// static ALLOCATOR: gopark::alloc::PerThread<MiMalloc> = gopark::alloc::PerThread::new(MiMalloc);
/// # fn main() { assert_eq!(gopark::run(|| vec![1, 2]), [1, 2]) }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct PerThread<A>(A);

impl<A: GlobalAlloc> PerThread<A> {
    /// Wraps `inner`, which must make no call that parks.
    pub const fn new(inner: A) -> Self {
        PerThread(inner)
    }

    /// The allocator inside.
    pub const fn get_ref(&self) -> &A {
        &self.0
    }
}

// SAFETY: each call is passed on with its caller's promises. An allocator does not unwind, and one thread may free
// what another has allocated, so nothing that goes in or out is tied to a thread.
unsafe impl<A: GlobalAlloc> GlobalAlloc for PerThread<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { sys::at_home(|| self.0.alloc(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { sys::at_home(|| self.0.dealloc(pointer, layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { sys::at_home(|| self.0.alloc_zeroed(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { sys::at_home(|| self.0.realloc(pointer, layout, new_size)) }
    }
}
