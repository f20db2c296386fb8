//! A timer that starts a goroutine.

use crate::clock::Moment;
use crate::goroutine::Handle;
use crate::shim::Lock;
use crate::timer::{Action, Alarm};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

/// Runs `f` on a new goroutine after `duration`. Until then there is no goroutine. Never parks.
///
/// ```
/// use gopark::{Chan, time};
///
/// # gopark::run(|| {
/// let rang = Chan::<()>::new(0);
/// let bell = rang.sender();
/// time::after_func(time::Duration::from_millis(1), move || bell.close());
/// rang.recv();
/// # });
/// ```
///
/// # Panics
/// If the caller is not a goroutine.
#[track_caller]
#[doc(alias = "AfterFunc")]
pub fn after_func(duration: Duration, f: impl FnOnce() + Send + 'static) -> AfterFunc {
    let timer = AfterFunc {
        runtime: Handle::expect_current(),
        site: Location::caller(),
        function: Arc::new(Lock::new(Some(Box::new(f)))),
        alarm: Lock::new(None),
    };
    timer.reset(duration);
    timer
}

/// The timer of [`after_func`]. Dropping it does not stop it.
pub struct AfterFunc {
    runtime: Handle,
    site: &'static Location<'static>,
    function: Arc<Lock<Option<Action>>>,
    /// `None` while it is stopped. An alarm that has rung stays here, so that no other is ever set.
    alarm: Lock<Option<Alarm>>,
}

impl AfterFunc {
    /// Returns true if that kept the function from starting, and false if it had started or been
    /// stopped. Never parks.
    pub fn stop(&self) -> bool {
        self.alarm.lock().take_if(|alarm| alarm.cancel()).is_some()
    }

    /// Sets it to `duration` from now, and returns what [`AfterFunc::stop`] would have. Unlike Go's,
    /// it never runs the function a second time. Never parks.
    pub fn reset(&self, duration: Duration) -> bool {
        let mut alarm = self.alarm.lock();
        let was_pending = alarm.take_if(|alarm| alarm.cancel()).is_some();
        if alarm.is_none() {
            let function = self.function.clone();
            let run = move || {
                let function = function.lock().take();
                function.into_iter().for_each(|function| function());
            };
            *alarm = Some(self.runtime.go_at(Moment::after(duration), self.site, Box::new(run)));
        }
        was_pending
    }
}

impl fmt::Debug for AfterFunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AfterFunc").field("set_at", &self.site).finish_non_exhaustive()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Chan, Runtime};

    #[test]
    fn a_reset_just_after_the_alarm_has_rung_leaves_nothing_to_stop() {
        let (runtime, ran) = (Runtime::thread_per_goroutine().unwrap(), Chan::<()>::new(0));
        let bell = ran.sender();
        let timer = runtime.run(|| after_func(Duration::MAX, move || bell.close()));
        // This holds the alarm's goroutine just short of taking the function.
        let function = timer.function.lock();
        while timer.reset(Duration::ZERO) {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(!timer.stop());
        drop(function);
        ran.recv();
    }
}
