//! How the other threads reach sysmon, which is in `monitor`.

use super::Sched;
use super::p::counters::SysmonCounters;
use crate::clock::Moment;
use crossbeam_queue::SegQueue;
use once_cell::sync::OnceCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::thread::Thread;

/// How the other threads reach sysmon.
#[derive(Default)]
pub(crate) struct Bell {
    pub(crate) thread: OnceCell<Thread>,
    pub(crate) is_asleep: AtomicBool,
    pub(crate) errands: SegQueue<Box<dyn FnOnce() + Send>>,
    pub(crate) counters: SysmonCounters,
}

impl Bell {
    pub(crate) fn wake(&self) {
        self.thread.wait().unpark();
    }

    /// Has sysmon call `errand`, which is short and is not user code.
    pub(crate) fn ask(&self, errand: impl FnOnce() + Send + 'static) {
        self.errands.push(Box::new(errand));
        self.wake();
    }
}

impl Sched {
    /// Call after taking an idle P. The fence pairs with the one in `sleep_while_idle`.
    pub(crate) fn wake_sysmon(&self) {
        fence(SeqCst);
        if self.sysmon.is_asleep.load(Relaxed) && self.sysmon.is_asleep.swap(false, Relaxed) {
            self.set_coarse_clock(Moment::now());
            self.sysmon.wake();
        }
    }
}
