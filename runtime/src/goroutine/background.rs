//! The process-wide runtime, for work that belongs to no caller's. It starts at first need, and is never dropped.
//!
//! Its poller and its timers serve plain threads. Its goroutines run the HTTP client's connections, name look-ups,
//! signal subscriptions and the reaping of children. One, which sysmon wakes, frees stacks for an HTTP server that has
//! run out. They are in the dumps that cover all runtimes.

use crate::config::Config;
use crate::monitor::{self, Reports};
use crate::netpoll::Poller;
use crate::sched::{self, Sched};
use crate::sys::PerProcess;
use once_cell::sync::OnceCell;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

static BACKGROUND: PerProcess<OnceCell<Arc<Sched>>> = PerProcess::new();

/// It answers no signal, and having nothing to do is no deadlock.
const SILENT: Reports = Reports { sigquit: |_| {}, deadlock: |_| {}, stuck: |_, _| {}, retake: |_, _| None };

/// The runtime, which is started if need be. Never parks.
pub(crate) fn background() -> io::Result<&'static Arc<Sched>> {
    background_if_started().map_or_else(start, Ok)
}

/// A new thread takes after the one that starts it. A goroutine is none, and one that has a thread to itself may
/// have moved that to another namespace or processor. So that one asks its sysmon.
#[cold]
fn start() -> io::Result<&'static Arc<Sched>> {
    const SYSMON_PATIENCE: Duration = Duration::from_secs(1);
    let start_here = || {
        BACKGROUND.get().get_or_try_init(|| {
            let sched = Sched::new(Config::of_background()?, super::panic::run_task, None)?;
            monitor::start(&sched, SILENT).map(|_sysmon| sched)
        })
    };
    let _stays_on_thread = sched::enter_syscall();
    let (report, started) = mpsc::channel();
    sched::with_current_g(move |g| {
        if let Some(g) = g.filter(|g| g.is_locked()) {
            g.sched().sysmon.ask(move || drop(report.send(start_here())));
        }
    });
    started.recv_timeout(SYSMON_PATIENCE).unwrap_or_else(|_| sched::as_os_thread(start_here))
}

/// The runtime, if it has started.
pub(crate) fn background_if_started() -> Option<&'static Arc<Sched>> {
    BACKGROUND.get().get()
}

/// Calls `f` with the poller that serves the caller's waits.
#[inline]
pub(crate) fn with_poller<T>(f: impl FnOnce(&Arc<Poller>) -> io::Result<T>) -> io::Result<T> {
    sched::with_current_sched(|current| match current {
        Some(current) if sched::can_park() => f(&current.poller),
        _ => f(&background()?.poller),
    })
}
