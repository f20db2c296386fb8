//! Making long reports on a thread of their own.
//!
//! A dump takes the locks of the unwinder and of the loader, and standard error may be a pipe that nobody reads. So
//! user code can hold a report up for as long as it likes, and sysmon must not wait for one.

use super::{THREAD_STACK_SIZE, thread_builder};
use crate::shim::Lock;
use crate::sys::RawStderr;
use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Later reports are dropped.
const MOST_WAITING: usize = 1000;
/// How long the end of a runtime waits for its last reports. Reading symbols can take seconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) type Report = Box<dyn FnOnce() + Send>;

/// The reports to be made. It is `None` unless a thread is making them.
type Queue = Arc<Lock<Option<VecDeque<Report>>>>;

#[derive(Default)]
pub(super) struct Reporter {
    queue: Queue,
    /// Closes when the latest thread has made its last report.
    is_busy: Option<mpsc::Receiver<()>>,
}

impl Reporter {
    /// Returns false if the report is dropped. With no thread to be had, a report of ours is worth the risk of making
    /// it here.
    pub(super) fn send(&mut self, report: Report) -> bool {
        let Err(report) = self.send_to_thread(report) else { return true };
        (!RawStderr::is_stalled()).then(report).is_some()
    }

    /// Gives the report back if there is no thread for it.
    pub(super) fn send_to_thread(&mut self, report: Report) -> Result<(), Report> {
        // Held throughout, so that a new thread finds its first report.
        let mut queue = self.queue.lock();
        if queue.is_none() {
            let (queue, (busy, is_busy)) = (self.queue.clone(), mpsc::channel());
            let started = thread_builder("gopark-report".into(), THREAD_STACK_SIZE)
                .and_then(|(builder, room)| builder.spawn(move || (make_all(&queue), drop((busy, room)))));
            if started.is_err() {
                return Err(report);
            }
            self.is_busy = Some(is_busy);
        }
        let waiting = queue.get_or_insert_default();
        if waiting.len() < MOST_WAITING {
            waiting.push_back(report);
        }
        Ok(())
    }

    pub(super) fn finish(self) {
        let _ = self.is_busy.filter(|_| !RawStderr::is_stalled()).map(|is_busy| is_busy.recv_timeout(PATIENCE));
    }
}

/// The thread ends when there is no more to do, since one that stayed would hide a deadlock.
fn make_all(queue: &Queue) {
    loop {
        let mut waiting = queue.lock();
        let Some(report) = waiting.as_mut().and_then(VecDeque::pop_front) else {
            *waiting = None;
            return;
        };
        drop(waiting);
        report();
    }
}
