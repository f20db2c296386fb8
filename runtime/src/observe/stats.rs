//! A runtime's counters, as users see them.

use crate::sched::p::counters::{Counter, PCounters};
use crate::sched::{Goroutine, Sched, Status};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A snapshot of a runtime's counters, from [`Runtime::stats`](crate::Runtime::stats).
///
/// The runtime is not stopped for it, so the figures may be from slightly different moments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Goroutines that have been spawned and have not ended. One that has been joined is never counted.
    pub goroutines: usize,
    /// The number of Ps.
    pub procs: usize,
    /// Ps that no M has.
    pub idle_procs: usize,
    /// The number of Ms. sysmon is one thread more.
    pub threads: usize,
    /// Ms that are inside a goroutine which has lost its P, because it blocks or computes.
    pub threads_without_proc: usize,
    /// The length of the global run queue, with the backlog that there is under overload.
    pub global_queue: usize,
    /// The lengths of the Ps' run queues, added up.
    pub local_queues: usize,
    /// How often a P has taken work from another.
    pub steals: u64,
    /// How often sysmon has taken a P from a goroutine that blocked or ran too long.
    pub retakes: u64,
    /// How often an M has polled the network for a P.
    pub polls: u64,
    /// How many goroutines sysmon's own poll has woken, because no M was polling.
    pub woken_by_sysmon: u64,
    /// How many stacks have been made. They are kept for reuse, so this is about the most that were in use at once.
    pub stacks: usize,
    /// The address space of those stacks. Only the pages that are in use take memory.
    pub stack_bytes: usize,
    /// How many file calls have gone through the runtime's io_uring, or `None` if it has none.
    pub io_uring_calls: Option<u64>,
}

pub(crate) fn stats(sched: &Sched) -> Stats {
    let all = || sched.ps.iter().map(|p| &p.counters).chain([&*sched.world.counters]);
    let sum = |counter: fn(&PCounters) -> &Counter| all().map(|counters| counter(counters).get()).sum::<u64>();
    let finished = sum(|counters| &counters.finished);
    let (stacks, stack_bytes) = sched.stacks.made();
    // First, because such an M takes a P or queues its goroutine before it leaves this count.
    let threads_without_proc = sched.threads.without_p.load(SeqCst).max(0) as usize;
    Stats {
        threads_without_proc,
        stacks,
        stack_bytes,
        goroutines: sum(|counters| &counters.spawned).saturating_sub(finished) as usize,
        procs: sched.ps.len(),
        idle_procs: sched.idle.idle_ps(),
        threads: sched.threads.started.load(Relaxed),
        global_queue: sched.global.len() + sched.congestion.backlog(),
        local_queues: sched.ps.iter().map(|p| p.runq.len()).sum(),
        steals: sum(|counters| &counters.steals),
        retakes: sched.sysmon.counters.retakes.get(),
        polls: sum(|counters| &counters.polls),
        woken_by_sysmon: sched.sysmon.counters.polled_goroutines.get(),
        io_uring_calls: sched.poller.uring().map(|uring| uring.calls()),
    }
}

/// The count leaves out a goroutine that has told of its end, and is dropping its result. This does not.
pub(crate) fn has_goroutines(sched: &Sched) -> bool {
    let is_counted = || stats(sched).goroutines > 0;
    let is_alive = |block: &Arc<[Goroutine]>| block.iter().any(|g| g.status() != Status::Dead);
    is_counted() || sched.gs.blocks(0, usize::MAX).iter().any(is_alive) || is_counted()
}
