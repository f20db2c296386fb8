//! Timers that run code, with nobody parked on them.
//!
//! User code cannot run inside the scheduler, so an alarm that is due starts a goroutine. One that is
//! set with no runtime, or outlives its runtime, goes to the background runtime.
#![allow(unsafe_code)]

use super::m::CurrentM;
use super::timer_heap::Key;
use super::timers::Target;
use super::{FirstHook, Hook, Sched, Spawn, Task};
use crate::clock::Moment;
use crate::shim::Lock;
use std::mem;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) type Action = Box<dyn FnOnce() + Send>;

/// A handle to one alarm. Dropping it does not cancel it.
#[derive(Clone)]
pub(crate) struct Alarm(Arc<Shared>);

struct Shared {
    when: Moment,
    site: &'static Location<'static>,
    /// Whether it still rings if its runtime is dropped.
    outlives_runtime: bool,
    /// `None` once it has rung or been cancelled.
    pending: Lock<Option<Pending>>,
}

struct Pending {
    action: Action,
    /// The runtime and the P in whose heap it is.
    place: Option<(Arc<Sched>, usize, Key)>,
}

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

impl Alarm {
    /// Starts a goroutine on `sched` at `when`, unless the runtime has been dropped by then.
    pub(crate) fn on_runtime(
        sched: &Arc<Sched>,
        when: Moment,
        site: &'static Location<'static>,
        action: Action,
    ) -> Alarm {
        let alarm = Alarm::new(when, site, false, action);
        alarm.arm_on(sched);
        alarm
    }

    /// Calls `action` at `when`, on whatever can run it. It must not wait for long.
    #[track_caller]
    pub(crate) fn anywhere(when: Moment, action: Action) -> Alarm {
        let alarm = Alarm::new(when, Location::caller(), true, action);
        if !CurrentM::get().is_some_and(|m| alarm.arm_on(&m.sched)) {
            alarm.arm_in_background();
        }
        alarm
    }

    fn new(when: Moment, site: &'static Location<'static>, outlives: bool, action: Action) -> Alarm {
        let pending = Lock::new(Some(Pending { action, place: None }));
        Alarm(Arc::new(Shared { when, site, outlives_runtime: outlives, pending }))
    }

    fn arm(&self, sched: &Arc<Sched>, p: usize) {
        sched.record_timer(p, None, self.0.when);
        if let Some(pending) = &mut *self.0.pending.lock() {
            let key = sched.ps[p].timers.change(|heap| heap.insert(self.0.when, Target::Alarm(self.clone())));
            pending.place = Some((sched.clone(), p, key));
        }
    }

    /// Returns false if the runtime has been dropped.
    fn arm_on(&self, sched: &Arc<Sched>) -> bool {
        let own_m = CurrentM::get().filter(|m| Arc::ptr_eq(&m.sched, sched));
        // While an M has its P in hand, the world cannot stop.
        if let Some((m, p)) = own_m.and_then(|m| Some((m, m.claim()?))) {
            self.arm(sched, p.id);
            m.lend(p);
        } else {
            let world = sched.life.enter();
            if world.is_stopped() {
                return false;
            }
            self.arm(sched, 0);
        }
        sched.wake_net_poller(self.0.when);
        true
    }

    fn arm_in_background(&self) {
        /// Those that were set while the background runtime could not start.
        static UNARMED: Mutex<Vec<Alarm>> = Mutex::new(Vec::new());
        let unarmed = || UNARMED.lock().unwrap_or_else(PoisonError::into_inner);
        match super::background() {
            Ok(background) => {
                let earlier = mem::take(&mut *unarmed());
                earlier.iter().chain([self]).for_each(|alarm| _ = alarm.arm_on(background));
            }
            Err(error) => {
                unarmed().push(self.clone());
                crate::report(format_args!("a deadline will be late: no thread to wait for it: {error}"));
            }
        }
    }

    /// Returns whether that was in time to stop it.
    pub(crate) fn cancel(&self) -> bool {
        let Some(pending) = self.0.pending.lock().take() else { return false };
        if let Some((sched, p, key)) = &pending.place {
            sched.ps[*p].timers.change(|heap| heap.remove(*key));
        }
        true
    }

    fn ring(&self) {
        let pending = self.0.pending.lock().take();
        pending.into_iter().for_each(|pending| (pending.action)());
    }

    pub(super) fn into_spawn(self) -> Spawn {
        let site = self.0.site;
        // SAFETY: the hook is the start of a `Due`, which the goroutine holds until the hook has run.
        let rescue = |hook: *const Hook| unsafe { &*hook.cast::<Due>() }.alarm.leave_runtime();
        let due = Arc::new(Due { hook: Hook::outermost(rescue), alarm: self });
        // SAFETY: the goroutine keeps `due` until it has disarmed the hook.
        let hook = unsafe { FirstHook::new(Arc::as_ptr(&due).cast()) };
        let task = Task::new(move || {
            Hook::disarm_all();
            due.alarm.ring();
        });
        Spawn { site, task, options: None, hook }
    }

    /// Its runtime has stopped before it rang.
    fn leave_runtime(&self) {
        if self.0.outlives_runtime {
            self.arm_in_background();
        }
    }
}

impl Sched {
    /// Makes sure that some M will notice a timer that was set by someone who is not about to park.
    fn wake_net_poller(&self, when: Moment) {
        match self.idle.poller_wakes_at() {
            Some(wakes_at) if when < wakes_at => self.poller.interrupt(),
            Some(_) => {}
            None => self.wake_p(),
        }
    }

    /// Empties the heaps of a runtime that has stopped. Returns the actions that will never run.
    pub(super) fn release_alarms(&self) -> Vec<Task> {
        let mut unrun = Vec::new();
        for p in &self.ps {
            while let Some(target) = p.timers.change(|heap| heap.pop()) {
                if let Target::Alarm(alarm) = target {
                    alarm.leave_runtime();
                    let pending = alarm.0.pending.lock().take_if(|_| !alarm.0.outlives_runtime);
                    unrun.extend(pending.map(|pending| Task::new(pending.action)));
                }
            }
        }
        unrun
    }
}
