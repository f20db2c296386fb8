//! `Once`.

use super::RawMutex;
use crate::shim::const_fn;
use crate::wait::WaitReason;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Runs one function, once. Unlike with std's `Once`, that function may park.
///
/// ```
/// use gopark::sync::Once;
///
/// static SET_UP: Once = Once::new();
/// SET_UP.call_once(|| println!("first"));
/// SET_UP.call_once(|| unreachable!());
/// ```
pub struct Once {
    is_completed: AtomicBool,
    running: RawMutex,
}

impl Once {
    const_fn! {
        /// A `Once` that has not run.
        pub fn new() -> Once {
            Once { is_completed: AtomicBool::new(false), running: RawMutex::new() }
        }
    }

    /// Calls `f` unless an earlier function has returned, and parks while another is running. One that panics
    /// does not count, unlike in Go: the next caller runs its own.
    #[doc(alias = "Do")]
    #[inline]
    pub fn call_once(&self, f: impl FnOnce()) {
        if self.is_completed() {
            return;
        }
        self.running.lock(WaitReason::Once);
        let _running = self.running.unlock_on_drop();
        if !self.is_completed() {
            f();
            self.is_completed.store(true, Release);
        }
    }

    /// Whether a function has returned.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.is_completed.load(Acquire)
    }
}

impl Default for Once {
    fn default() -> Once {
        Once::new()
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").field("is_completed", &self.is_completed()).finish()
    }
}
