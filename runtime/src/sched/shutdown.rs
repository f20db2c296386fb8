//! Dropping a runtime. sysmon does the work, in this order:
//!
//! 1. It collects every P, so that no goroutine can be started or resumed.
//! 2. It stops the world, which shuts out the threads that work without a P.
//! 3. It abandons each goroutine that is not running. A running one is abandoned by its M at its
//!    next switch, unless it ends first.
//! 4. The free stacks give up their thread-locals, and so run their destructors.
//! 5. If no goroutine that had started was abandoned, the Ms end and the stacks are unmapped.
//!    Otherwise the stacks stay, since anything may point into an abandoned one. So does each M whose
//!    thread-locals an abandoned stack may point into, asleep. In the lean mode that is all of them.
#![allow(unsafe_code)]

use super::g::Status;
use super::m::{CurrentM, M, Message};
use super::stats::PCounters;
use super::sysmon::{Sysmon, SysmonThread};
use super::{Sched, count_dormant};
use crate::trace::Fault;
use crate::{Kind, sys};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, mpsc};
use std::time::Duration;
use std::{mem, ptr, thread};

/// How long a drop waits for running goroutines, which are usually on their last instructions.
const GRACE: Duration = Duration::from_millis(50);
/// How long to wait for a thread-local's destructor, when it may need a lock that an unfinished goroutine holds.
const DESTRUCTOR_PATIENCE: Option<Duration> = Some(Duration::from_secs(1));

#[derive(Default)]
pub(super) struct Life {
    is_stopping: AtomicBool,
    is_stopped: crossbeam_utils::CachePadded<RwLock<bool>>,
    retired_ms: AtomicUsize,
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
        let some_are_running = sysmon.stopped.recv().unwrap_or(false);
        let is_one_of_them = CurrentM::get().is_some_and(|m| ptr::eq(&*m.sched, self)) || sys::is_leaving();
        let is_ending = !some_are_running
            || !is_one_of_them && sysmon.stopped.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Disconnected);
        if is_ending && !is_one_of_them && sysmon.thread.join().is_err() {
            crate::fatal(format_args!("sysmon panicked"));
        }
        self.finish_trace();
    }

    /// The last thing that an M does. It may never return.
    pub(super) fn retire(&self, m: &M, has_locked_goroutine: bool) {
        let may_leave = self.config.kind != Kind::SharedThreadLocals && !has_locked_goroutine;
        m.has_left.store(may_leave, Relaxed);
        self.life.retired_ms.fetch_add(1, Release);
        self.sysmon.ring();
        if !may_leave {
            count_dormant(1);
            while !matches!(m.sleep(), Message::Exit) {}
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

impl Sysmon {
    pub(super) fn shut_down(self, report: mpsc::Sender<bool>) {
        let sched = &*self.sched;
        self.collect_ps();
        self.stop_world();
        sched.poller.close();
        sched.release_alarms();
        let (some_are_running, _) = sched.survivors();
        sched.pool_idle_stacks();
        if some_are_running {
            // The owner will not wait for those, and the process may end with it.
            sched.stacks.empty(DESTRUCTOR_PATIENCE);
        }
        // The owner may be gone, if it was itself abandoned.
        let _ = report.send(some_are_running);
        while sched.life.retired_ms.load(Acquire) < self.ms.len() && !sched.survivors().1 {
            thread::park();
        }
        // From here nothing waits for a goroutine, so the owner may wait for the rest.
        drop(report);
        if sched.survivors().1 {
            // Channels and locks may still name the abandoned goroutines.
            mem::forget(self.sched.clone());
            return sched.stacks.empty(DESTRUCTOR_PATIENCE);
        }
        for (m, _) in self.ms.iter().filter(|(m, _)| !m.has_left.load(Relaxed)) {
            count_dormant(-1);
            m.send(Message::Exit);
        }
        for (_, thread) in self.ms {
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

    fn stop_world(&self) {
        let mut is_stopped = self.sched.life.is_stopped.write().unwrap_or_else(PoisonError::into_inner);
        *is_stopped = true;
        self.sched.gs.for_each(|g| {
            if !matches!(g.status(), Status::Dead | Status::Running) {
                // SAFETY: it is not running, and there is no P to run it with.
                unsafe { g.run_hooks() };
                // An M that is kept for it is on no list of sleepers, and must retire like the rest.
                g.locked_m.take().inspect(|m| m.send(Message::Stop));
            }
        });
    }
}
