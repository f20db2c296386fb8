//! State that the child of a `fork` must not share with its parent.

use once_cell::race::OnceBox;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// A number that is larger in the child of a `fork` than it was in the parent.
pub(crate) fn generation() -> usize {
    static GENERATION: AtomicUsize = AtomicUsize::new(0);
    static IS_COUNTED: AtomicBool = AtomicBool::new(false);

    extern "C" fn count_fork() {
        GENERATION.fetch_add(1, Relaxed);
    }

    // No lock, which a child might inherit. Threads that race here only make each fork count twice.
    if !IS_COUNTED.load(Acquire) {
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        IS_COUNTED.store(true, Release);
    }
    GENERATION.load(Relaxed)
}

/// A value that starts afresh in the child of a `fork`. The parent's value is neither used nor dropped there.
#[derive(Debug, Default)]
pub struct PerProcess<T>(OnceBox<(T, PerProcess<T>)>);

impl<T: Default> PerProcess<T> {
    /// One that has no value yet.
    pub const fn new() -> Self {
        PerProcess(OnceBox::new())
    }

    /// This process's value.
    pub fn get(&self) -> &T {
        &(0..generation()).fold(self.link(), |(_, childs), _| childs.link()).0
    }

    fn link(&self) -> &(T, PerProcess<T>) {
        self.0.get_or_init(|| Box::new((T::default(), PerProcess::new())))
    }
}
