//! Each P's timers. They have a lock of their own, so that any M can set, cancel or run them.
//!
//! Most timers interrupt the [`Slot`] that a goroutine is parked on. That one action is a sleep, a
//! time-out, a socket's deadline and a tick. The rest are [`Alarm`]s, which start a goroutine.
//!
//! Setting the first kind wakes nobody, because its goroutine parks next. Its M then either stays busy and
//! keeps looking at its timers, or comes to rest and makes sure that the poller wakes in time.
#![allow(unsafe_code)]

use super::Sched;
use super::alarm::Alarm;
use super::m::CurrentM;
use super::p::P;
use super::runq::CAPACITY;
use super::timer_heap::TimerHeap;
use super::worker::Worker;
use crate::clock::Moment;
use crate::shim::Lock;
use crate::wait::Slot;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The most that fire at a time. The rest wait in the heap, in order, and not in the global queue.
const BATCH: usize = CAPACITY as usize / 2;

#[repr(align(64))]
pub(super) struct Timers {
    /// A copy of the heap's earliest time, to be read without the lock.
    earliest: AtomicU64,
    heap: Lock<TimerHeap<Target>>,
}

pub(super) enum Target {
    /// A slot that stays in place for as long as this is in a heap.
    Slot(*const Slot),
    Alarm(Alarm),
}

// SAFETY: `Slot` is `Sync`.
unsafe impl Send for Target {}

impl Timers {
    pub(super) fn new() -> Timers {
        Timers { earliest: AtomicU64::new(Moment::NEVER.0), heap: Lock::new(TimerHeap::new()) }
    }

    #[inline]
    pub(super) fn earliest(&self) -> Moment {
        Moment(self.earliest.load(Relaxed))
    }

    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut TimerHeap<Target>) -> T) -> T {
        let mut heap = self.heap.lock();
        let result = change(&mut heap);
        self.earliest.store(heap.earliest().0, Relaxed);
        result
    }
}

/// Calls `park` with a timer set to interrupt `slot` at `deadline`.
#[inline]
pub(crate) fn with_timer(slot: &Slot, deadline: Moment, park: impl FnOnce()) {
    let m = CurrentM::get().expect("only a goroutine parks");
    let timers = &m.sched.ps[m.last_p()].timers;
    let key = timers.change(|heap| heap.insert(deadline, Target::Slot(slot)));
    crate::defer!(timers.change(|heap| heap.remove(key)));
    park();
}

impl Sched {
    pub(super) fn next_timer(&self) -> Moment {
        self.ps.iter().map(|p| p.timers.earliest()).min().unwrap_or(Moment::NEVER)
    }
}

impl Worker<'_> {
    /// Fires the due timers of the P numbered `owner` into `p`'s queue, and returns how many.
    #[inline]
    pub(super) fn run_timers(&mut self, p: &mut P, owner: usize) -> usize {
        let timers = &self.sched.ps[owner].timers;
        if timers.earliest() == Moment::NEVER { 0 } else { self.fire_due(p, timers) }
    }

    fn fire_due(&mut self, p: &mut P, timers: &Timers) -> usize {
        let now = Moment::now();
        if timers.earliest() > now {
            return 0;
        }
        let mut alarms = Vec::new();
        timers.change(|heap| {
            for target in (0..BATCH).map_while(|_| heap.pop_due(now)) {
                match target {
                    // SAFETY: `with_timer` takes this lock before it lets the slot go.
                    Target::Slot(slot) => self.ready.extend(unsafe { &*slot }.interrupt()),
                    Target::Alarm(alarm) => alarms.push(alarm),
                }
            }
        });
        let (sched, fired) = (self.sched, self.ready.len() + alarms.len());
        for alarm in alarms {
            let g = sched.new_g(p, alarm.into_spawn());
            sched.runq_put(p, g);
        }
        let mut gs = self.ready.drain(..).filter_map(|waiter| sched.keep_or_wake(waiter));
        // The earliest goes first, even past a full queue.
        gs.next().into_iter().for_each(|g| sched.runq_put_next(p, g));
        gs.for_each(|g| sched.runq_put(p, g));
        if p.runq.len() > 0 {
            sched.wake_p();
        }
        fired
    }
}
