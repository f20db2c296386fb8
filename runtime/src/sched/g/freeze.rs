//! What an M does so that an inspector can read a parked goroutine. `observe::inspect` has the other side.

use super::Goroutine;
use crate::shim::{Lock, MutexGuard};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::thread;

#[derive(Default)]
pub(crate) struct Inspection {
    pub(crate) is_under_way: AtomicBool,
    pub(crate) one_at_a_time: Lock<()>,
    /// The address of the record that is being looked at.
    pub(crate) target: Lock<usize>,
}

impl Inspection {
    #[inline]
    pub(crate) fn is_under_way(&self) -> bool {
        self.is_under_way.load(Acquire)
    }

    /// Calls `change`, which makes the goroutine at `record` running or dead, once nobody is looking at it.
    #[inline]
    pub(crate) fn undisturbed<T>(&self, record: *const Goroutine, change: impl FnOnce() -> T) -> T {
        let _guard = self.is_under_way().then(|| self.wait_out(record));
        change()
    }

    #[cold]
    fn wait_out(&self, record: *const Goroutine) -> MutexGuard<'_, usize> {
        loop {
            let target = self.target.lock();
            if *target != record.addr() {
                return target;
            }
            drop(target);
            thread::yield_now();
        }
    }
}
