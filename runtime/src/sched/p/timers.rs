//! Setting timers on a P, and running them.
//!
//! Most timers interrupt the [`Slot`] that a goroutine is parked on. That one action is a sleep, a
//! time-out, a socket's deadline and a tick. The rest are [alarms](super::alarms), which start a goroutine.
//!
//! Setting the first kind wakes nobody, because its goroutine parks next. Its M then either stays busy and
//! keeps looking at its timers, or comes to rest and makes sure that the poller wakes in time.
#![allow(unsafe_code)]

use super::runq::CAPACITY;
use super::{P, alarms};
use crate::clock::Moment;
use crate::sched::Sched;
use crate::sched::m::CurrentM;
use crate::sched::worker::Worker;
use crate::timer::{Key, Target, Timers};
use crate::trace::{Cause, Event, Why};
use crate::wait::Slot;
use crate::{clock, netpoll, sys};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

/// The most that fire at a time. The rest wait in the heap, in order, and not in the global queue.
const BATCH: usize = CAPACITY as usize / 2;

/// A timer that interrupts a slot, until this is dropped.
pub(crate) struct SlotTimer<'a> {
    timers: NonNull<Timers>,
    key: Key,
    slot: PhantomData<&'a Slot>,
}

impl<'a> SlotTimer<'a> {
    /// # Safety
    /// The calling goroutine drops the result, and does not leak it.
    #[inline(never)]
    pub(crate) unsafe fn set(slot: &'a Slot, deadline: Moment) -> Self {
        let m = CurrentM::get().expect("only a goroutine parks");
        let timers = &*m.sched.ps[m.last_p()].timers;
        m.sched.record_timer(m.last_p(), m.g().map(|g| g.id()), deadline);
        let key = timers.change(|heap| heap.insert(deadline, Target::Slot(ptr::from_ref(slot).expose_provenance())));
        SlotTimer { timers: timers.into(), key, slot: PhantomData }
    }
}

impl Drop for SlotTimer<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: a runtime's memory lasts as long as any of its goroutines.
        unsafe { self.timers.as_ref() }.change(|heap| heap.remove(self.key));
    }
}

impl Sched {
    pub(crate) fn next_timer(&self) -> Moment {
        self.ps.iter().map(|p| p.timers.earliest()).min().unwrap_or(Moment::NEVER)
    }

    #[inline]
    pub(super) fn record_timer(&self, p: usize, g: Option<u64>, when: Moment) {
        self.record(|| Event::TimerSet { p, g, after: clock::nanos(when.since(Moment::now())) });
    }
}

impl Worker<'_> {
    /// Fires the due timers of the P numbered `owner` into `p`'s queue, and returns how many.
    #[inline]
    pub(crate) fn run_timers(&mut self, p: &mut P, owner: usize) -> usize {
        if self.sched.ps[owner].timers.earliest() == Moment::NEVER { 0 } else { self.fire_due(p, owner) }
    }

    fn fire_due(&mut self, p: &mut P, owner: usize) -> usize {
        let (sched, now) = (self.sched, Moment::now());
        let timers = &sched.ps[owner].timers;
        if timers.earliest() > now {
            return 0;
        }
        let mut alarms = Vec::new();
        timers.change(|heap| {
            let (mut slots, mut count) = ([ptr::null(); BATCH], 0);
            for target in (0..BATCH).map_while(|_| heap.pop_due(now)) {
                match target {
                    Target::Slot(slot) => {
                        // Each is on another stack, long out of the cache. This way they load side by side.
                        sys::prefetch(slot, 1);
                        slots[count] = ptr::with_exposed_provenance::<Slot>(slot);
                        count += 1;
                    }
                    Target::Alarm(alarm) => alarms.push(alarm),
                }
            }
            if count + alarms.len() > 0 {
                sched.record(|| Event::TimersFire { p: owner, count: count + alarms.len() });
            }
            // SAFETY: a `SlotTimer` takes this lock before it lets its slot go.
            let due = slots[..count].iter().map(|&slot| unsafe { &*slot });
            self.ready.extend(due.filter_map(|slot| netpoll::watched(slot, Cause::Timer, Slot::interrupt)));
        });
        let fired = self.ready.len() + alarms.len();
        for alarm in alarms {
            let g = sched.new_g(p, alarms::goroutine_for(alarm));
            g.is_prompt.set(true);
            sched.runq_put(p, g, Why::Spawn);
        }
        let mut gs = self.ready.drain(..).filter_map(|waiter| sched.keep_or_wake(waiter));
        // The earliest goes first, even past a full queue.
        gs.next().into_iter().for_each(|g| sched.runq_put_next(p, g, Why::Timer));
        gs.for_each(|g| sched.runq_put(p, g, Why::Timer));
        if p.runq.len() > 0 {
            sched.wake_p();
        }
        fired
    }
}
