//! A goroutine's closure, stored inside the G if it is small, so that a spawn need not allocate.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

type Storage = MaybeUninit<[usize; 4]>;

/// A closure to be run or discarded. It has no destructor, so that the scheduler cannot drop one by accident.
pub(crate) struct Task {
    /// Takes the closure out of the storage, and calls it if asked to.
    take: unsafe fn(*mut Storage, bool),
    storage: Storage,
}

impl Task {
    #[inline]
    pub(crate) fn new(f: impl FnOnce() + Send + 'static) -> Task {
        // SAFETY: nothing is borrowed.
        unsafe { Task::borrowing(f) }
    }

    /// # Safety
    /// What `f` borrows lasts until the task has returned or been discarded, or for ever.
    #[inline]
    pub(crate) unsafe fn borrowing<F: FnOnce() + Send>(f: F) -> Task {
        if size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>() {
            Task::inline(f)
        } else {
            Task::inline::<Box<dyn FnOnce() + Send + '_>>(Box::new(f))
        }
    }

    #[inline]
    fn inline<F: FnOnce()>(f: F) -> Task {
        assert!(size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>());
        let mut storage = Storage::uninit();
        // SAFETY: an `F` fits, as asserted.
        unsafe { storage.as_mut_ptr().cast::<F>().write(f) };
        let take = |storage: *mut Storage, is_to_run| {
            // SAFETY: `run` or `discard` passes this storage, once.
            let f = unsafe { storage.cast::<F>().read() };
            if is_to_run {
                f();
            }
        };
        Task { take, storage }
    }

    #[inline]
    pub(crate) fn run(mut self) {
        // SAFETY: `take` was made for what is in `storage`, and `self` is consumed.
        unsafe { (self.take)(&mut self.storage, true) }
    }

    /// Drops the closure, and so runs user code.
    pub(crate) fn discard(mut self) {
        // SAFETY: as in `run`.
        crate::report::swallow_panic(|| unsafe { (self.take)(&mut self.storage, false) });
    }
}
