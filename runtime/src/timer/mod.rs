//! One P's timers. They have a lock of their own, so that any M can set, cancel or run them.

mod alarm;
mod heap;

#[cfg(all(test, loom))]
mod loom_tests;

pub(crate) use alarm::{Action, Alarm};
pub(crate) use heap::Key;

use crate::clock::Moment;
use crate::shim::{AtomicU64, Lock};
use heap::TimerHeap;
use std::sync::atomic::Ordering::Relaxed;

#[repr(align(64))]
pub(crate) struct Timers {
    /// A copy of the heap's earliest time, to be read without the lock.
    earliest: AtomicU64,
    heap: Lock<TimerHeap<Target>>,
}

pub(crate) enum Target {
    /// The address of the slot that a goroutine is parked on. It stays in place for as long as this is in a heap.
    Slot(usize),
    Alarm(Alarm),
}

impl Timers {
    pub(crate) fn new() -> Timers {
        Timers { earliest: AtomicU64::new(Moment::NEVER.0), heap: Lock::new(TimerHeap::new()) }
    }

    #[inline]
    pub(crate) fn earliest(&self) -> Moment {
        Moment(self.earliest.load(Relaxed))
    }

    #[inline]
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut TimerHeap<Target>) -> T) -> T {
        let mut heap = self.heap.lock();
        let result = change(&mut heap);
        self.earliest.store(heap.earliest().0, Relaxed);
        result
    }
}
