//! Those who wait for a goroutine's end without parking in `join`: a future, and selects.
//!
//! The goroutine makes its slot ready and then looks for watchers. A watcher is put in place and then reads the slot,
//! with a read-modify-write. Both change the slot, so whichever comes second sees what the other did first.

use crate::shim::Lock;
use once_cell::sync::OnceCell;
use std::any::Any;
use std::task::Waker;

/// What a layer above is told of the end with. Raising it twice is harmless.
pub(crate) trait EndSignal: Any + Send + Sync {
    fn raise(&self);
}

#[derive(Default)]
pub(super) struct Watchers {
    pub(super) waker: Lock<Option<Waker>>,
    pub(super) signal: OnceCell<Box<dyn EndSignal>>,
}

impl Watchers {
    /// Raises the signal, and returns the waker, whose `wake` is user code.
    #[cold]
    pub(super) fn tell(&self) -> Option<Waker> {
        self.signal.get().inspect(|signal| signal.raise());
        self.waker.lock().take()
    }
}
