//! Starting Ms, ending those that are no longer needed, and trying again for what has run out.
//!
//! sysmon starts every M. So no M inherits a locked thread's state, nobody waits for a new thread while
//! holding a P, and a thread that fails to start has had no work entrusted to it.

use super::thread_builder;
use crate::clock::Moment;
use crate::config::Kind;
use crate::report::try_report;
use crate::sched::Sched;
use crate::sched::g::stacks::SHORTAGE_WATCHERS;
use crate::sched::m::{M, Message};
use crate::sched::worker::{self, Worker};
use crate::sys::SignalStack;
use crate::trace::Event;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem};

/// How often to try again for a thread or a stack. The system does not say when it has one to spare.
const RETRY_PERIOD: Duration = Duration::from_millis(10);
/// An M that nothing has needed for this long ends.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const DISMISSALS_PER_STEP: usize = 64;
/// Sleeping Ms that stay, beyond one for each P.
const SPARE_MS: usize = 2;

#[derive(Default)]
pub(super) struct Supply {
    /// Every M, in the order of their ids. One that has ended has no handle, so that its stack is freed.
    pub(super) ms: Vec<(Arc<M>, Option<JoinHandle<()>>)>,
    /// Why the system gave no thread when it was last asked.
    pub(super) refusal: Option<io::Error>,
    next_retry: Moment,
    /// Whether goroutines that lack only a thread are among those that wait for stacks.
    has_set_aside: bool,
    has_reported_threads: bool,
    has_reported_stacks: bool,
    /// The fewest Ms that have been asleep at once in the period that ends at the moment.
    fewest_asleep: (usize, Moment),
    to_dismiss: usize,
}

impl Supply {
    pub(super) fn all(&self) -> impl Iterator<Item = &M> {
        self.ms.iter().map(|(m, _)| &**m)
    }

    /// Gets the thread or the stack that is wanted. `keeps_spares` asks for an M beyond those that the Ps need.
    /// Returns when to try again.
    pub(super) fn step(&mut self, sched: &Arc<Sched>, keeps_spares: bool, now: Moment) -> Moment {
        let threads = &sched.threads;
        let lacks_spare = keeps_spares && threads.available() <= sched.ps.len();
        let needs_thread = threads.starting.load(SeqCst) == 0
            && (lacks_spare || sched.idle.wants_thread())
            && sched.is_below_thread_cap();
        self.refusal = needs_thread.then(|| self.new_m(sched)).and_then(Result::err);
        let has_new_m = needs_thread && self.refusal.is_none();
        if threads.available() > 0 || has_new_m {
            // Where each goroutine keeps a thread, one that has come free is enough for only one of them.
            if (has_new_m || sched.config.kind != Kind::ThreadPerGoroutine) && mem::take(&mut self.has_set_aside) {
                (0..sched.stackless_count()).for_each(|_| sched.retry_stackless());
            }
        } else if self.refusal.is_some() && threads.locked.load(SeqCst) > 0 && sched.director.is_none() {
            Worker::new(&Arc::new(M::new(NonZeroUsize::MAX, sched.clone()))).resume_locked();
            self.has_set_aside = true;
        }
        let has_reported = self.report_shortages(sched);
        if self.refusal.is_none() && !sched.has_stackless() && has_reported {
            return Moment::NEVER;
        }
        if now >= self.next_retry {
            self.next_retry = now + RETRY_PERIOD;
            if let Some(Ok(mut watchers)) = sched.has_stackless().then(|| SHORTAGE_WATCHERS.get().try_lock()) {
                watchers.drain(..).for_each(Waker::wake);
            }
            sched.retry_stackless();
        }
        self.next_retry
    }

    /// Names each limit once. Returns false if that has to wait.
    fn report_shortages(&mut self, sched: &Sched) -> bool {
        let mut is_done = true;
        if let Some(cause) = sched.stack_shortage().filter(|_| !self.has_reported_stacks) {
            self.has_reported_stacks = try_report(format_args!("new goroutines are waiting for stacks: {cause}"));
            is_done = self.has_reported_stacks;
        }
        // Threads run short of address space or mappings when stacks do, and the limit has been named.
        let is_news = |cause: &&io::Error| cause.kind() != io::ErrorKind::OutOfMemory || !self.has_reported_stacks;
        if let Some(cause) = self.refusal.as_ref().filter(is_news).filter(|_| !self.has_reported_threads) {
            let is_at_count = cause.kind() == io::ErrorKind::WouldBlock;
            let advice =
                if is_at_count { ": raise `ulimit -u`, the cgroup's pids.max or kernel.threads-max" } else { "" };
            self.has_reported_threads = try_report(format_args!("goroutines are waiting for threads: {cause}{advice}"));
        }
        is_done
    }

    pub(super) fn new_m(&mut self, sched: &Arc<Sched>) -> io::Result<()> {
        let threads = &sched.threads;
        let vacant = threads.vacant.pop();
        let id = vacant.unwrap_or(NonZeroUsize::MIN.saturating_add(self.ms.len()));
        let m = Arc::new(M::new(id, sched.clone()));
        let start = || {
            let (builder, room) = thread_builder(format!("gopark-m{id}"), sched.config.stack_size)?;
            let (on_thread, signal_stack) = (m.clone(), SignalStack::new()?);
            sched.record(|| Event::NewM { m: id.get() });
            builder.spawn(move || (worker::run_m(on_thread, signal_stack), drop(room)).0)
        };
        threads.starting.fetch_add(1, SeqCst);
        threads.started.fetch_add(1, SeqCst);
        let thread = start().inspect_err(|_| {
            threads.starting.fetch_sub(1, SeqCst);
            threads.started.fetch_sub(1, SeqCst);
            vacant.into_iter().for_each(|id| threads.vacant.push(id));
        })?;
        match vacant {
            Some(id) => self.ms[id.get() - 1] = (m, Some(thread)),
            None => self.ms.push((m, Some(thread))),
        }
        Ok(())
    }

    /// Ends some of the Ms that have been asleep for a whole period. Returns when there is more to do.
    pub(super) fn dismiss_surplus(&mut self, sched: &Sched, now: Moment) -> Moment {
        // In the lean mode a parked goroutine may point into the thread-locals of any M that it has run on.
        if sched.config.kind == Kind::SharedThreadLocals {
            return Moment::NEVER;
        }
        let (kept, asleep) = (sched.ps.len() + SPARE_MS, sched.idle.sleepers());
        let (fewest, period_end) = &mut self.fewest_asleep;
        *fewest = asleep.min(*fewest);
        if now >= *period_end {
            self.to_dismiss = fewest.saturating_sub(kept);
            (*fewest, *period_end) = (asleep, now + LONGEST_SLEEP);
            self.ms.iter_mut().filter(|(m, _)| m.has_left.load(Relaxed)).for_each(|(_, thread)| *thread = None);
        }
        if self.to_dismiss > 0 {
            let count = self.to_dismiss.min(DISMISSALS_PER_STEP);
            self.to_dismiss -= count;
            for m in sched.idle.dismiss(count, kept) {
                self.ms[m.id.get() - 1].1 = None;
                m.send(Message::Leave);
            }
            return now;
        }
        // Ms come to rest without telling sysmon, so any that could be surplus are reason to look again.
        if sched.threads.available() > kept + 1 { self.fewest_asleep.1 } else { Moment::NEVER }
    }
}
