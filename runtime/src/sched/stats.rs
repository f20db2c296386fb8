//! Counters. Each has one writer at a time, so counting is a plain store.

use super::Sched;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Written by the holder of a P.
#[derive(Default)]
pub(super) struct PCounters {
    pub(super) spawned: Counter,
    pub(super) finished: Counter,
    pub(super) steals: Counter,
    pub(super) polls: Counter,
}

/// Written by sysmon.
#[derive(Default)]
pub(super) struct SysmonCounters {
    pub(super) retakes: Counter,
    pub(super) polled_goroutines: Counter,
}

/// A snapshot of a runtime's counters, from [`Runtime::stats`](crate::Runtime::stats).
///
/// The runtime is not stopped for it, so the figures may be from slightly different moments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Goroutines that have been spawned and have not ended.
    pub goroutines: usize,
    /// The number of Ps.
    pub procs: usize,
    /// Ps that no M has.
    pub idle_procs: usize,
    /// The number of Ms. sysmon is one thread more.
    pub threads: usize,
    /// Ms that are inside a goroutine which has lost its P, because it blocks or computes.
    pub threads_without_proc: usize,
    /// The length of the global run queue.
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

impl Sched {
    pub(crate) fn stats(&self) -> Stats {
        let all = || self.ps.iter().map(|p| &p.counters).chain([&*self.life.counters]);
        let sum = |counter: fn(&PCounters) -> &Counter| all().map(|counters| counter(counters).get()).sum::<u64>();
        let finished = sum(|counters| &counters.finished);
        let (stacks, stack_bytes) = self.stacks.made();
        // First, because such an M takes a P or queues its goroutine before it leaves this count.
        let threads_without_proc = self.threads.without_p.load(SeqCst).max(0) as usize;
        Stats {
            threads_without_proc,
            stacks,
            stack_bytes,
            goroutines: sum(|counters| &counters.spawned).saturating_sub(finished) as usize,
            procs: self.ps.len(),
            idle_procs: self.idle.idle_ps(),
            threads: self.threads.started.load(Relaxed),
            global_queue: self.global.len(),
            local_queues: self.ps.iter().map(|p| p.runq.len()).sum(),
            steals: sum(|counters| &counters.steals),
            retakes: self.sysmon.counters.retakes.get(),
            polls: sum(|counters| &counters.polls),
            woken_by_sysmon: self.sysmon.counters.polled_goroutines.get(),
            #[cfg(all(feature = "io-uring", target_os = "linux"))]
            io_uring_calls: self.poller.ring().map(|ring| ring.calls()),
            #[cfg(not(all(feature = "io-uring", target_os = "linux")))]
            io_uring_calls: None,
        }
    }
}
