//! How the other threads reach sysmon, which is in `monitor`, and how it sleeps while all Ps are idle.
//!
//! | sysmon                      | An M                         |
//! |-----------------------------|------------------------------|
//! | S1. say that it is asleep   | M1. take an idle P           |
//! | S2. fence                   | M2. fence                    |
//! | S3. sleep if all Ps are idle | M3. if it is asleep, wake it |
//!
//! The bad case is sysmon asleep while a goroutine holds a P for ever. Whichever fence comes second sees the other
//! side's first step. A wake-up that comes before the sleep is kept by the thread's token.

use super::Sched;
use super::p::counters::SysmonCounters;
use crate::clock::Moment;
use crate::shim::thread::{self, Thread};
use crate::shim::{AtomicBool, fence};
use crossbeam_queue::SegQueue;
use once_cell::sync::OnceCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

#[derive(Default)]
pub(crate) struct Bell {
    thread: OnceCell<Thread>,
    is_asleep: AtomicBool,
    pub(crate) errands: SegQueue<Box<dyn FnOnce() + Send>>,
    pub(crate) counters: SysmonCounters,
}

impl Bell {
    /// For sysmon to call first.
    pub(crate) fn attach(&self) {
        self.thread.get_or_init(thread::current);
    }

    pub(crate) fn wake(&self) {
        self.thread.wait().unpark();
    }

    /// Has sysmon call `errand`, which is short and is not user code.
    pub(crate) fn ask(&self, errand: impl FnOnce() + Send + 'static) {
        self.errands.push(Box::new(errand));
        self.wake();
    }

    /// S1 to S3. `sleep_if_idle` parks the thread if all Ps are idle.
    pub(crate) fn while_asleep<T>(&self, sleep_if_idle: impl FnOnce() -> T) -> T {
        self.is_asleep.store(true, Relaxed);
        fence(SeqCst);
        let outcome = sleep_if_idle();
        self.is_asleep.store(false, Relaxed);
        outcome
    }

    /// M2, and whether the caller owes sysmon a [`Bell::wake`].
    pub(super) fn must_wake(&self) -> bool {
        fence(SeqCst);
        self.is_asleep.load(Relaxed) && self.is_asleep.swap(false, Relaxed)
    }
}

impl Sched {
    /// Call after taking an idle P.
    pub(crate) fn wake_sysmon(&self) {
        if self.sysmon.must_wake() {
            self.set_coarse_clock(Moment::now());
            self.sysmon.wake();
        }
    }
}
