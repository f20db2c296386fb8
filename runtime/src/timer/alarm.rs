//! Timers that run code, with nobody parked on them.
//!
//! The action is taken out under the alarm's lock, so it is either run or cancelled, and never both.

use super::{Key, Target, Timers};
use crate::boot::Boot;
use crate::clock::Moment;
use crate::shim::Lock;
use std::panic::Location;
use std::sync::Arc;

pub(crate) type Action = Box<dyn FnOnce() + Send>;

/// A handle to one alarm. Dropping it does not cancel it.
#[derive(Clone)]
pub(crate) struct Alarm(Arc<Shared>);

struct Shared {
    when: Moment,
    site: &'static Location<'static>,
    /// What its goroutine will belong to.
    boot: Option<Arc<Boot>>,
    /// Arms it elsewhere if its runtime is dropped. An alarm with none ends with its runtime.
    rescue: Option<fn(&Alarm)>,
    /// `None` once it has fired or been cancelled.
    pending: Lock<Option<Pending>>,
}

struct Pending {
    action: Action,
    /// The heap that it was last put in.
    place: Option<(Arc<Timers>, Key)>,
}

impl Alarm {
    /// One that is not armed yet.
    pub(crate) fn new(
        when: Moment,
        site: &'static Location<'static>,
        boot: Option<Arc<Boot>>,
        rescue: Option<fn(&Alarm)>,
        action: Action,
    ) -> Alarm {
        Alarm(Arc::new(Shared { when, site, boot, rescue, pending: Lock::new(Some(Pending { action, place: None })) }))
    }

    pub(crate) fn when(&self) -> Moment {
        self.0.when
    }

    pub(crate) fn site(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// One that outlasts its runtime serves others too, and so it outlasts its host.
    pub(crate) fn boot(&self) -> Option<Arc<Boot>> {
        self.0.boot.clone().filter(|boot| self.0.rescue.is_none() || !boot.is_over())
    }

    /// Puts it in `timers`, unless it has been cancelled.
    pub(crate) fn arm(&self, timers: &Arc<Timers>) {
        if let Some(pending) = &mut *self.0.pending.lock() {
            let key = timers.change(|heap| heap.insert(self.0.when, Target::Alarm(self.clone())));
            pending.place = Some((timers.clone(), key));
        }
    }

    /// Returns whether that was in time to stop it.
    pub(crate) fn cancel(&self) -> bool {
        let Some(pending) = self.0.pending.lock().take() else { return false };
        if let Some((timers, key)) = &pending.place {
            timers.change(|heap| heap.remove(*key));
        }
        true
    }

    /// Runs the action of an alarm that has left its heap, unless it has been cancelled since.
    pub(crate) fn fire(&self) {
        let pending = self.0.pending.lock().take();
        pending.into_iter().for_each(|pending| (pending.action)());
    }

    /// Call when its runtime has stopped before it fired, or its goroutine has been abandoned.
    pub(crate) fn leave_runtime(&self) {
        self.0.rescue.into_iter().for_each(|rescue| rescue(self));
    }

    /// The action of an alarm that ends with its runtime. Dropping it runs user code.
    pub(crate) fn take_unless_rescued(&self) -> Option<Action> {
        Some(self.0.pending.lock().take_if(|_| self.0.rescue.is_none())?.action)
    }
}
