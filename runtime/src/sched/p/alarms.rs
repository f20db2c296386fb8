//! Setting an [`Alarm`] on a P, and starting it when it is due.
//!
//! User code cannot run inside the scheduler, so an alarm that is due starts a goroutine.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::sched::m::CurrentM;
use crate::sched::{FirstHook, Hook, Options, Sched, Spawn, Task};
use crate::timer::Alarm;
use std::ptr;
use std::sync::Arc;

/// An alarm that has left its heap, and whose goroutine has yet to start.
#[repr(C)]
struct Due {
    hook: Hook,
    alarm: Alarm,
}

// SAFETY: an outermost hook's pointer is null.
unsafe impl Send for Due {}
// SAFETY: as above.
unsafe impl Sync for Due {}

impl Sched {
    /// Returns false if the runtime has been dropped.
    pub(crate) fn set_alarm(&self, alarm: &Alarm) -> bool {
        let arm_on = |p: usize| {
            self.record_timer(p, None, alarm.when());
            alarm.arm(&self.ps[p].timers);
        };
        let own_m = CurrentM::get().filter(|m| ptr::eq(&*m.sched, self));
        // While an M has its P in hand, the world cannot stop.
        if let Some((m, p)) = own_m.and_then(|m| Some((m, m.take_back_p()?))) {
            arm_on(p.id);
            m.lend(p);
        } else {
            let world = self.world.enter();
            if world.is_stopped() {
                return false;
            }
            arm_on(0);
        }
        self.wake_net_poller(alarm.when());
        true
    }

    /// Makes sure that some M will notice a timer that was set by someone who is not about to park.
    pub(crate) fn wake_net_poller(&self, when: Moment) {
        match self.idle.poller_wakes_at() {
            Some(wakes_at) if when < wakes_at => self.poller.interrupt(),
            Some(_) => {}
            None => self.wake_p(),
        }
    }
}

/// The goroutine that fires `alarm`.
pub(super) fn goroutine_for(alarm: Alarm) -> Spawn {
    let (site, options) = (alarm.site(), Options::of_boot(alarm.boot()));
    // SAFETY: the hook is the start of a `Due`, which the goroutine holds until the hook has run.
    let rescue = |hook: *const Hook| unsafe { &*hook.cast::<Due>() }.alarm.leave_runtime();
    let due = Arc::new(Due { hook: Hook::outermost(rescue), alarm });
    // SAFETY: the goroutine keeps `due` until it has disarmed the hook.
    let hook = unsafe { FirstHook::new(Arc::as_ptr(&due).cast()) };
    let task = Task::new(move || {
        Hook::disarm_all();
        due.alarm.fire();
    });
    Spawn { site, task, options, hook }
}
