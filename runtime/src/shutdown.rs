//! Dropping a runtime. sysmon does the work, in this order:
//!
//! 1. It collects every P, so that no goroutine can be started or resumed.
//! 2. It stops the world, which shuts out the threads that work without a P.
//! 3. It abandons each goroutine that is not running. A running one is abandoned by its M at its
//!    next switch, unless it ends first.
//! 4. It drops the closures of those that never started, and the free stacks give up their thread-locals.
//! 5. The Ms end. If no goroutine that had started was abandoned, the stacks are unmapped. Otherwise they stay,
//!    since anything may point into an abandoned one. So does the memory of each M whose thread-locals an
//!    abandoned stack may point into. In the lean mode that is all of them. A simulation keeps only the sizes of stack
//!    that it has abandoned, without their guards.
#![allow(unsafe_code)]

use crate::clock::Moment;
use crate::sched::m::{CurrentM, M, Message};
use crate::sched::{Goroutine, Sched, Status, Task};
use crate::timer::Target;
use crate::trace::Fault;
use crate::wait::{Slot, WaitReason, park_on};
use crate::{netpoll, observe, sys};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{mem, ptr, thread};

/// How long a drop waits for running goroutines, which are usually on their last instructions.
const GRACE: Duration = Duration::from_millis(50);
/// How long to wait for a destructor, when it may need a lock that an unfinished goroutine holds.
const DESTRUCTOR_PATIENCE: Duration = Duration::from_secs(1);

/// What sysmon tells the runtime's owner, in this order.
#[derive(PartialEq)]
pub(crate) enum Progress {
    WorldStopped,
    ClosuresDropped,
    /// All has been done that does not depend on a goroutine which is still running.
    Settled {
        some_are_running: bool,
    },
}

/// Parks until the runtime has no goroutine, or until `deadline`.
pub(crate) fn wait_for_goroutines(sched: &Sched, deadline: Moment) {
    let slot = sched.world.owner.get_or_init(Slot::new);
    if slot.prepare() {
        sched.sysmon.wake();
        park_on(slot, WaitReason::Join, deadline);
    }
}

/// sysmon's side of [`wait_for_goroutines`]. It calls this at each look, and before it sleeps.
pub(crate) fn tell_owner_if_empty(sched: &Sched) {
    if let Some(slot) = sched.world.owner.get()
        && !observe::has_goroutines(sched)
    {
        slot.notify();
    }
}

pub(crate) fn shut_down(sched: &Sched, sysmon: SysmonThread) {
    sched.world.is_stopping.store(true, Relaxed);
    sched.sysmon.wake();
    let is_one_of_them = CurrentM::get().is_some_and(|m| ptr::eq(&*m.sched, sched)) || sys::is_leaving();
    if sysmon.is_about_to_end(is_one_of_them) && sysmon.thread.join().is_err() {
        crate::fatal(format_args!("sysmon panicked"));
    }
    sched.finish_trace();
    sched.tracer.iter().for_each(netpoll::stop_watching_for);
}

/// Whether some goroutine is running, and whether one that had started has been abandoned.
fn survivors(sched: &Sched) -> (bool, bool) {
    let (mut is_running, mut has_stack) = (false, false);
    sched.gs.for_each(|g| match g.status() {
        Status::Running => is_running = true,
        Status::Runnable | Status::Waiting => has_stack = true,
        Status::Dead | Status::New => {}
    });
    (is_running, has_stack)
}

/// The runtime's owner's hold on sysmon.
pub(crate) struct SysmonThread {
    pub(crate) thread: JoinHandle<()>,
    /// How far the shutdown has got. It closes when no goroutine is awaited.
    pub(crate) stopped: mpsc::Receiver<Progress>,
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

/// The rest of sysmon's side, after [`collect_ps`]. `ms` are the runtime's Ms, in the order of their ids.
pub(crate) fn carry_out(sched: &Arc<Sched>, ms: Vec<(Arc<M>, Option<JoinHandle<()>>)>, report: mpsc::Sender<Progress>) {
    let mut unstarted = stop_world(sched);
    sched.idle.for_each_p(|p| p.selector = None);
    sched.poller.close();
    unstarted.extend(release_alarms(sched));
    if survivors(sched).1 {
        // Now, in case a destructor never returns.
        sched.world.keeps_stacks.get_or_init(|| true);
    }
    // The owner may be gone, if it was itself abandoned.
    let _ = report.send(Progress::WorldStopped);
    if sched.poller.has_descriptors() {
        // A task of another executor may have been counting on this poller.
        netpoll::wake_all_futures();
    }
    unstarted.into_iter().for_each(Task::discard);
    let _ = report.send(Progress::ClosuresDropped);
    let (some_are_running, _) = survivors(sched);
    sched.pool_idle_stacks();
    if some_are_running {
        // The owner will not wait for those, and the process may end with it.
        sched.stacks.empty(Some(DESTRUCTOR_PATIENCE));
    }
    let _ = report.send(Progress::Settled { some_are_running });
    while sched.world.retired_ms.load(SeqCst) < sched.threads.started.load(SeqCst) && !survivors(sched).1 {
        thread::park();
    }
    // From here nothing waits for a goroutine, so the owner may wait for the rest.
    drop(report);
    if *sched.world.keeps_stacks.get_or_init(|| survivors(sched).1) {
        // Channels and locks may still name the abandoned goroutines.
        mem::forget(sched.clone());
        sched.stacks.empty(Some(DESTRUCTOR_PATIENCE));
        if sched.director.is_some() && !some_are_running {
            // SAFETY: none was running when the world had stopped. A process may run many thousands of simulations.
            unsafe { sched.stacks.keep_only_abandoned() };
        }
        return;
    }
    for thread in ms.into_iter().filter(|(m, _)| !m.has_left.load(Relaxed)).filter_map(|(_, thread)| thread) {
        thread.join().unwrap_or_else(|_| crate::fatal(format_args!("an M panicked")));
    }
    // SAFETY: every goroutine that had a stack has ended, and no M is left to start another.
    unsafe { sched.stacks.unmap_all() };
}

/// sysmon's first step.
pub(crate) fn collect_ps(sched: &Sched, ms: &[(Arc<M>, Option<JoinHandle<()>>)]) {
    sched.idle.close().iter().for_each(|sleeper| sleeper.send(Message::Stop));
    sched.poller.interrupt();
    // A P that is neither lent nor idle is in the scheduler's hands, and soon will be one or the other.
    while sched.idle.idle_ps() < sched.ps.len() {
        for (id, p) in sched.ps.iter().enumerate() {
            if let Some(m) = p.loan.borrower().map(|borrower| &ms[borrower.get() - 1].0)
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
fn stop_world(sched: &Sched) -> Vec<Task> {
    let mut unstarted = Vec::new();
    let abandon = |g: &Goroutine| {
        if !matches!(g.status(), Status::Dead | Status::Running) {
            // SAFETY: it is not running, and there is no P to run it with.
            unsafe {
                g.run_hooks();
                unstarted.extend(g.take_task());
            }
            // An M that is kept for it is on no list of sleepers, and must retire like the rest.
            g.locked_m.take().inspect(|m| m.send(Message::Stop));
        }
    };
    sched.world.stop(|| sched.gs.for_each(abandon));
    unstarted
}

/// Empties the heaps of a runtime that has stopped. Returns the actions that will never run.
fn release_alarms(sched: &Sched) -> Vec<Task> {
    let mut unrun = Vec::new();
    for p in &sched.ps {
        while let Some(target) = p.timers.change(|heap| heap.pop()) {
            if let Target::Alarm(alarm) = target {
                alarm.leave_runtime();
                unrun.extend(alarm.take_unless_rescued().map(Task::new));
            }
        }
    }
    unrun
}
