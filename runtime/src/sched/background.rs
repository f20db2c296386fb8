//! The process-wide runtime, for work that belongs to no caller's. It starts at first need, and is never dropped.
//!
//! Its poller and its timers serve plain threads. Its goroutines run the HTTP client's connections, name look-ups,
//! signal subscriptions and the reaping of children.

use super::{Reports, Sched};
use crate::config::Config;
use crate::sys::PerProcess;
use once_cell::sync::OnceCell;
use std::io;
use std::sync::Arc;

static BACKGROUND: PerProcess<OnceCell<Arc<Sched>>> = PerProcess::new();

/// It answers no signal, and having nothing to do is no deadlock.
const SILENT: Reports = Reports { sigquit: |_| {}, deadlock: || {}, stuck: |_, _| {} };

/// The runtime, which is started if need be. Never parks.
pub(crate) fn background() -> io::Result<&'static Arc<Sched>> {
    BACKGROUND.get().get_or_try_init(|| {
        // A new thread takes after the one that starts it, and a goroutine is none.
        let _stays_on_thread = super::enter_syscall();
        super::as_os_thread(|| Sched::start(Config::of_background()?, SILENT).map(|(sched, _sysmon)| sched))
    })
}

/// The runtime, if it has started.
pub(crate) fn background_if_started() -> Option<&'static Arc<Sched>> {
    BACKGROUND.get().get()
}
