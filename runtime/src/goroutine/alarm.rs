//! Starting a goroutine at a given time.

use super::{Handle, background};
use crate::clock::Moment;
use crate::sched::{self, Sched};
use crate::timer::{Action, Alarm};
use std::mem;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};

impl Handle {
    /// Starts a goroutine at `when`, unless this runtime has been dropped by then.
    pub(crate) fn go_at(&self, when: Moment, site: &'static Location<'static>, action: Action) -> Alarm {
        let alarm = Alarm::new(when, site, sched::current_boot(), None, action);
        self.sched().set_alarm(&alarm);
        alarm
    }
}

/// Starts a goroutine at `when`: on the caller's runtime if there is one and it lasts, and else in the background.
#[track_caller]
pub(crate) fn go_anywhere_at(when: Moment, action: Action) -> Alarm {
    go_anywhere_from(Location::caller(), when, action)
}

/// [`go_anywhere_at`], with the place that dumps give for the goroutine.
pub(crate) fn go_anywhere_from(site: &'static Location<'static>, when: Moment, action: Action) -> Alarm {
    let alarm = Alarm::new(when, site, sched::current_boot(), Some(arm_among_survivors), action);
    if !sched::with_current_sched(|sched| sched.is_some_and(|sched| sched.set_alarm(&alarm))) {
        arm_in_background(&alarm);
    }
    alarm
}

/// Starts a goroutine in the background, from where nothing of the caller's runtime may be touched.
pub(crate) fn go_in_background(action: Action) {
    arm_in_background(&Alarm::new(Moment::default(), Location::caller(), None, None, action));
}

/// Starts a goroutine from the hook of one that has been abandoned.
pub(crate) fn go_among_survivors(action: Action) {
    arm_among_survivors(&Alarm::new(Moment::default(), Location::caller(), None, Some(arm_in_background), action));
}

/// A simulation goes on after a host's crash, and must not wait for the background.
fn arm_among_survivors(alarm: &Alarm) {
    let goes_on = |sched: &&Arc<Sched>| sched.director.is_some() && !sched.world.is_stopping();
    if !sched::with_current_sched(|sched| sched.filter(goes_on).is_some_and(|sched| sched.set_alarm(alarm))) {
        arm_in_background(alarm);
    }
}

fn arm_in_background(alarm: &Alarm) {
    /// Those that were set while the background runtime could not start.
    static UNARMED: Mutex<Vec<Alarm>> = Mutex::new(Vec::new());
    let unarmed = || UNARMED.lock().unwrap_or_else(PoisonError::into_inner);
    match background() {
        Ok(background) => {
            let earlier = mem::take(&mut *unarmed());
            earlier.iter().chain([alarm]).for_each(|alarm| _ = background.set_alarm(alarm));
        }
        Err(error) => {
            unarmed().push(alarm.clone());
            crate::report(format_args!("a deadline will be late: no thread to wait for it: {error}"));
        }
    }
}
