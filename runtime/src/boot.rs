//! A boot: one life of a simulated host, from its start to its crash.
//!
//! Each goroutine of a simulation belongs to one, and passes it on to the goroutines and alarms that it starts.

use crate::shim::{AtomicBool, Lock};
use std::any::Any;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub(crate) struct Boot {
    /// No other boot of the process has it.
    pub(crate) id: u64,
    /// The network's number for the host. 0 is that of the main goroutine.
    pub(crate) host: usize,
    /// What reports call those of its goroutines that have no name.
    pub(crate) name: Option<String>,
    /// Once it is set, none of its goroutines is started or resumed.
    pub(crate) is_over: AtomicBool,
}

impl Boot {
    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }
}

/// The boots of one simulation, and what joins their hosts.
pub(crate) struct Boots {
    all: Lock<Vec<Arc<Boot>>>,
    /// Whether one has ended since the scheduler last asked.
    has_new_end: AtomicBool,
    /// Its type is that of a crate above this one.
    pub(crate) network: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Boots {
    pub(crate) fn new() -> Boots {
        let boots = Boots { all: Lock::default(), has_new_end: AtomicBool::new(false), network: OnceLock::new() };
        boots.begin(0, None);
        boots
    }

    pub(crate) fn begin(&self, host: usize, name: Option<String>) -> Arc<Boot> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let boot = Arc::new(Boot { id: NEXT_ID.fetch_add(1, Relaxed), host, name, is_over: AtomicBool::new(false) });
        self.all.lock().push(boot.clone());
        boot
    }

    pub(crate) fn of_main(&self) -> Arc<Boot> {
        self.all.lock()[0].clone()
    }

    pub(crate) fn end(&self, boot: &Boot) {
        boot.is_over.store(true, Relaxed);
        self.has_new_end.store(true, Relaxed);
    }

    pub(crate) fn take_new_end(&self) -> bool {
        self.has_new_end.swap(false, Relaxed)
    }

    pub(crate) fn end_all(&self) {
        self.all.lock().iter().for_each(|boot| self.end(boot));
    }
}
