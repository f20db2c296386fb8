//! Dropping a runtime. sysmon does the work, in this order:
//!
//! 1. It collects every P, so that no goroutine can be started or resumed.
//! 2. It stops the world, which shuts out the threads that work without a P.
//! 3. It abandons each goroutine that is not running. A running one is abandoned by its M at its
//!    next switch, unless it ends first.
//! 4. It drops the closures of those that never started, and the free stacks give up their thread-locals.
//! 5. The Ms end. If no goroutine that had started was abandoned, the stacks are unmapped. Otherwise they stay,
//!    since anything may point into an abandoned one. So does the memory of each M whose thread-locals an
//!    abandoned stack may point into. In the lean mode that is all of them.
#![allow(unsafe_code)]

use super::g::Status;
use super::m::{CurrentM, Message};
use super::stats::PCounters;
use super::sysmon::{Sysmon, SysmonThread};
use super::{Sched, Task, count_dormant};
use crate::trace::Fault;
use crate::{netpoll, sys};
use once_cell::sync::OnceCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, mpsc};
use std::time::Duration;
use std::{mem, ptr, thread};

/// How long a drop waits for running goroutines, which are usually on their last instructions.
const GRACE: Duration = Duration::from_millis(50);
/// How long to wait for a destructor, when it may need a lock that an unfinished goroutine holds.
const DESTRUCTOR_PATIENCE: Duration = Duration::from_secs(1);

/// What sysmon tells the runtime's owner, in this order.
#[derive(PartialEq)]
pub(super) enum Progress {
    WorldStopped,
    ClosuresDropped,
    /// All has been done that does not depend on a goroutine which is still running.
    Settled {
        some_are_running: bool,
    },
}

#[derive(Default)]
pub(super) struct Life {
    is_stopping: AtomicBool,
    is_stopped: crossbeam_utils::CachePadded<RwLock<bool>>,
    retired_ms: AtomicUsize,
    /// Whether a goroutine that had started was abandoned, once that is known.
    keeps_stacks: OnceCell<bool>,
    /// For the threads with no P, under the lock of their G cache.
    pub(super) counters: crossbeam_utils::CachePadded<PCounters>,
}

/// Held by a thread with no P while it changes a goroutine's status. The world cannot stop meanwhile.
pub(super) struct World<'a>(RwLockReadGuard<'a, bool>);

impl World<'_> {
    pub(super) fn is_stopped(&self) -> bool {
        *self.0
    }
}

impl Life {
    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Returns once every thread that had entered has left. Later ones see the caller's earlier writes.
    pub(super) fn wait_for_entrants(&self) {
        drop(self.is_stopped.write());
    }

    pub(super) fn enter(&self) -> World<'_> {
        World(self.is_stopped.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Sched {
    pub(crate) fn shut_down(&self, sysmon: SysmonThread) {
        self.life.is_stopping.store(true, Relaxed);
        self.sysmon.ring();
        let is_one_of_them = CurrentM::get().is_some_and(|m| ptr::eq(&*m.sched, self)) || sys::is_leaving();
        if sysmon.is_about_to_end(is_one_of_them) && sysmon.thread.join().is_err() {
            crate::fatal(format_args!("sysmon panicked"));
        }
        self.finish_trace();
    }

    /// The last thing that an M does. Returns whether its memory must stay, as it may if the M `is_pointed_into`.
    pub(super) fn retire(&self, is_pointed_into: bool) -> bool {
        self.life.retired_ms.fetch_add(1, SeqCst);
        self.sysmon.ring();
        is_pointed_into && {
            count_dormant(1);
            let keeps_stacks = *self.life.keeps_stacks.wait();
            count_dormant(-1);
            keeps_stacks
        }
    }

    /// Whether some goroutine is running, and whether one that had started has been abandoned.
    fn survivors(&self) -> (bool, bool) {
        let (mut is_running, mut has_stack) = (false, false);
        self.gs.for_each(|g| match g.status() {
            Status::Running => is_running = true,
            Status::Runnable | Status::Waiting => has_stack = true,
            Status::Dead | Status::New => {}
        });
        (is_running, has_stack)
    }
}

impl SysmonThread {
    /// Follows the shutdown, and gives up where it may take for ever.
    fn is_about_to_end(&self, is_waiting_for_caller: bool) -> bool {
        use mpsc::RecvTimeoutError::{Disconnected, Timeout};
        let _world_stopped = self.stopped.recv();
        if self.stopped.recv_timeout(DESTRUCTOR_PATIENCE) == Err(Timeout) {
            return false;
        }
        let some_are_running = self.stopped.recv() == Ok(Progress::Settled { some_are_running: true });
        !is_waiting_for_caller && (!some_are_running || self.stopped.recv_timeout(GRACE) == Err(Disconnected))
    }
}

impl Sysmon {
    pub(super) fn shut_down(self, report: mpsc::Sender<Progress>) {
        let sched = &*self.sched;
        self.collect_ps();
        let mut unstarted = self.stop_world();
        sched.poller.close();
        unstarted.extend(sched.release_alarms());
        if sched.survivors().1 {
            // Now, in case a destructor never returns.
            sched.life.keeps_stacks.get_or_init(|| true);
        }
        // The owner may be gone, if it was itself abandoned.
        let _ = report.send(Progress::WorldStopped);
        if sched.poller.has_descriptors() {
            // A task of another executor may have been counting on this poller.
            netpoll::wake_all_futures();
        }
        unstarted.into_iter().for_each(Task::discard);
        let _ = report.send(Progress::ClosuresDropped);
        let (some_are_running, _) = sched.survivors();
        sched.pool_idle_stacks();
        if some_are_running {
            // The owner will not wait for those, and the process may end with it.
            sched.stacks.empty(Some(DESTRUCTOR_PATIENCE));
        }
        let _ = report.send(Progress::Settled { some_are_running });
        while sched.life.retired_ms.load(SeqCst) < sched.threads.started.load(SeqCst) && !sched.survivors().1 {
            thread::park();
        }
        // From here nothing waits for a goroutine, so the owner may wait for the rest.
        drop(report);
        if *sched.life.keeps_stacks.get_or_init(|| sched.survivors().1) {
            // Channels and locks may still name the abandoned goroutines.
            mem::forget(self.sched.clone());
            return sched.stacks.empty(Some(DESTRUCTOR_PATIENCE));
        }
        for (_, thread) in self.ms.into_iter().filter(|(m, _)| !m.has_left.load(Relaxed)) {
            thread.join().unwrap_or_else(|_| crate::fatal(format_args!("an M panicked")));
        }
        // SAFETY: every goroutine that had a stack has ended, and no M is left to start another.
        unsafe { sched.stacks.unmap_all() };
    }

    fn collect_ps(&self) {
        let sched = &self.sched;
        sched.idle.close().iter().for_each(|sleeper| sleeper.send(Message::Stop));
        sched.poller.interrupt();
        // A P that is neither lent nor idle is in the scheduler's hands, and soon will be one or the other.
        while sched.idle.idle_ps() < sched.ps.len() {
            for (id, p) in sched.ps.iter().enumerate() {
                if let Some(m) = p.loan.borrower().map(|borrower| &self.ms[borrower.get() - 1].0)
                    && let Some(held) = sched.take_p_from(id, m, Fault::Shutdown)
                {
                    m.ask_to_yield();
                    sched.release_p(held, false);
                }
            }
            thread::yield_now();
        }
        // Taking the lock orders what the Ps' last holders did before what follows.
        sched.idle.close();
    }

    /// Returns the closures of the goroutines that never started.
    fn stop_world(&self) -> Vec<Task> {
        let mut unstarted = Vec::new();
        let mut is_stopped = self.sched.life.is_stopped.write().unwrap_or_else(PoisonError::into_inner);
        *is_stopped = true;
        self.sched.gs.for_each(|g| {
            if !matches!(g.status(), Status::Dead | Status::Running) {
                // SAFETY: it is not running, and there is no P to run it with.
                unsafe {
                    g.run_hooks();
                    unstarted.extend(g.take_task());
                }
                // An M that is kept for it is on no list of sleepers, and must retire like the rest.
                g.locked_m.take().inspect(|m| m.send(Message::Stop));
            }
        });
        unstarted
    }
}
