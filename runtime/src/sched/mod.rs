//! The scheduler. It is Go's, with Go's words:
//!
//! - A **G** is a goroutine ([`g`]).
//! - An **M** is an OS thread ([`m`]).
//! - A **P** is the right to run goroutines, with a queue of them and a heap of timers ([`p`]). An
//!   M needs a P to start or resume a G.
//!
//! Each M runs [`worker`]'s loop on its own stack: [`find_runnable`], run that G until it calls
//! [`gopark`], and again. A waker passes the G to [`goready`], which queues it ([`ready`]).
//!
//! The largest difference from Go is that nothing can stop Rust code in mid-flight. So sysmon, which is in `monitor`,
//! takes the P from a goroutine that will not give way, and leaves it the M ([`p::loan`]). When many do that,
//! [`congestion`] lets the others go first. `docs/lessons/differences.md` lists the smaller differences.
//!
//! | A call that...              | stops the G | holds the M | holds the P                  |
//! |-----------------------------|-------------|-------------|------------------------------|
//! | parks                       | yes         | no          | no                           |
//! | parks while locked to an M  | yes         | yes         | no: `handoff_p`              |
//! | blocks inside `blocking`    | yes         | yes         | until sysmon's second look   |
//! | blocks unannounced          | yes         | yes         | until sysmon sees it asleep  |
//! | computes                    | no          | yes         | for 10 ms, if it is wanted   |
//!
//! Every move between run queues is in [`queues`], and [`record`] traces them and each other decision.
//!
//! The racy protocols each have a file, a write-up and a loom test: [`p::runq`], [`p::loan`], [`idle`], [`bell`],
//! [`world`] and [`g::freeze`].

mod bell;
pub(crate) mod congestion;
mod find_runnable;
pub(crate) mod g;
mod idle;
pub(crate) mod m;
pub(crate) mod p;
mod park;
mod queues;
mod ready;
mod record;
mod spawn;
mod steal;
mod syscall;
pub(crate) mod worker;
mod world;

#[cfg(all(test, loom))]
mod loom_tests;

pub(crate) use find_runnable::Director;
pub(crate) use g::hooks::{FirstHook, Hook, Lifeline, on_abandon};
pub(crate) use g::locals::Locals;
pub(crate) use g::task::Task;
pub(crate) use g::{G, Goroutine, Status};
pub(crate) use m::os_thread::{as_os_thread, is_os_thread};
pub(crate) use m::{SchedRef, current_sched_ref, with_current_g, with_current_sched};
pub(crate) use p::runq::Word;
pub(crate) use p::timers::SlotTimer;
pub(crate) use park::{can_park, can_spin, checkpoint, gopark, gosched, reluctant_checkpoint, without_yielding};
pub(crate) use ready::goready;
pub(crate) use spawn::{Options, Spawn, count_as_finished, current_boot};
pub(crate) use syscall::{Syscall, enter_syscall, enter_syscall_block, exit_syscall};

use crate::clock::Moment;
use crate::config::Config;
use crate::netpoll::Poller;
use crate::report::Panics;
use crate::stack::StackPool;
use crate::trace::Tracer;
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

/// What the Ms of one runtime share.
pub(crate) struct Sched {
    pub(crate) config: Config,
    pub(crate) poller: Arc<Poller>,
    pub(crate) tracer: Option<Arc<Tracer>>,
    /// There in a simulation alone.
    pub(crate) director: Option<Arc<dyn Director>>,
    /// What a goroutine does with its task: it also catches a panic, and drops its locals.
    run_task: fn(Task),
    pub(crate) panics: Panics,
    pub(crate) ps: Box<[CachePadded<p::SharedP>]>,
    /// The global run queue: overflow, and goroutines readied by a thread with no P.
    pub(crate) global: SegQueue<G>,
    pub(crate) congestion: congestion::Congestion,
    pub(crate) idle: CachePadded<idle::Idle<p::HeldP, Arc<m::M>>>,
    pub(crate) threads: m::ThreadCount,
    pub(crate) sysmon: bell::Bell,
    pub(crate) gs: g::pool::GPool,
    pub(crate) stacks: StackPool,
    stackless: g::stacks::Stackless,
    pub(crate) world: world::World,
    pub(crate) inspection: g::freeze::Inspection,
    /// The time that parks are stamped with.
    coarse_clock: AtomicU32,
}

impl Sched {
    /// A runtime whose Ps are all idle, and that has no thread yet.
    pub(crate) fn new(
        config: Config,
        run_task: fn(Task),
        director: Option<Arc<dyn Director>>,
    ) -> io::Result<Arc<Sched>> {
        let poller = Arc::new(Poller::new()?);
        let (shared, held): (Vec<_>, Vec<_>) = (0..config.procs).map(|id| p::new(id, poller.selector())).unzip();
        let idle = idle::Idle::new(held.into_iter().rev().collect());
        let sched = Arc::new(Sched {
            tracer: Tracer::new(&config, director.as_ref().map(|director| director.clock().clone()), record::acting_m)?,
            director,
            run_task,
            poller,
            panics: Panics::default(),
            ps: shared.into_iter().map(CachePadded::new).collect(),
            global: SegQueue::new(),
            congestion: congestion::Congestion::default(),
            idle: CachePadded::new(idle.relying_on_spinners(!config.debug.no_spinning)),
            threads: m::ThreadCount::default(),
            sysmon: bell::Bell::default(),
            gs: g::pool::GPool::default(),
            stacks: StackPool::new(!config.debug.no_guard_markers, config.blocks),
            stackless: g::stacks::Stackless::default(),
            world: world::World::default(),
            inspection: g::freeze::Inspection::default(),
            coarse_clock: AtomicU32::new(0),
            config,
        });
        crate::shim::count_writes_inside(&*sched);
        sched.set_coarse_clock(Moment::now());
        Ok(sched)
    }

    /// How many times a goroutine has been started or resumed.
    pub(crate) fn runs(&self) -> u64 {
        self.ps.iter().map(|p| p.runs.get()).sum()
    }
}
