//! A goroutine's closure, stored inside the G if it is small, so that a spawn need not allocate.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

type Storage = MaybeUninit<[usize; 4]>;

/// A closure to be called once. One that is never called is leaked, since an abandoned goroutine
/// runs no destructor.
pub(crate) struct Task {
    call: unsafe fn(*mut Storage),
    storage: Storage,
}

impl Task {
    #[inline]
    pub(crate) fn new(f: impl FnOnce() + Send + 'static) -> Task {
        // SAFETY: nothing is borrowed.
        unsafe { Task::borrowing(f) }
    }

    /// # Safety
    /// What `f` borrows lasts until the task has returned, or for ever.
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
        // SAFETY: `run` passes this storage, once.
        Task { call: |storage| unsafe { storage.cast::<F>().read()() }, storage }
    }

    #[inline]
    pub(super) fn run(mut self) {
        // SAFETY: `call` was made for what is in `storage`, and `self` is consumed.
        unsafe { (self.call)(&mut self.storage) }
    }
}
