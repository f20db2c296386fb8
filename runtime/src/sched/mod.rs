//! The scheduler. It is Go's, with Go's words:
//!
//! - A **G** is a goroutine ([`g`]).
//! - An **M** is an OS thread ([`m`]).
//! - A **P** is the right to run goroutines, with a queue of them and a heap of timers ([`p`]). An
//!   M needs a P to start or resume a G, so the number of Ps is the parallelism.
//!
//! Each M runs [`worker`]'s loop on its own stack: [`find_runnable`], run that G until it calls
//! [`gopark`], and again. A waker passes the G to [`goready`], which queues it ([`ready`]).
//!
//! One thing differs from Go. Nothing can stop Rust code in mid-flight, so [`sysmon`] takes the P
//! from a goroutine that will not give way, and leaves it the M ([`retake`], [`loan`]).
//!
//! | A call that...              | stops the G | holds the M | holds the P                  |
//! |-----------------------------|-------------|-------------|------------------------------|
//! | parks                       | yes         | no          | no                           |
//! | parks while locked to an M  | yes         | yes         | no: `handoff_p`              |
//! | blocks inside `blocking`    | yes         | yes         | until sysmon's second look   |
//! | blocks unannounced          | yes         | yes         | until sysmon sees it asleep  |
//! | computes                    | no          | yes         | until its time slice is over |
//!
//! Every move between run queues is in [`queues`]. [`tracer`] records them and each other decision, and
//! a [`simulation`] replaces the order of `find_runnable` with a seeded one.
//!
//! The racy protocols each have a file, a write-up and a loom test: [`runq`], [`idle`] and [`loan`].

mod abandon;
mod alarm;
mod background;
mod carrier;
mod census;
mod find_runnable;
mod g;
mod g_pool;
mod idle;
mod inspect;
mod loan;
mod m;
mod os_thread;
mod p;
mod park;
mod queues;
mod random;
mod ready;
mod retake;
mod runq;
mod scavenge;
mod schedtrace;
mod shutdown;
mod simulation;
mod spawn;
mod stacks;
mod stats;
mod steal;
mod syscall;
mod sysmon;
mod task;
mod timer_heap;
mod timers;
mod tracer;
mod watch_deadlock;
mod watch_threads;
mod worker;

#[cfg(all(test, loom))]
mod loom_tests;

pub(crate) use abandon::{FirstHook, Hook, Lifeline, on_abandon};
pub(crate) use alarm::{Action, Alarm};
pub(crate) use background::{background, background_if_started};
pub(crate) use census::{count_dormant, runtimes};
pub(crate) use g::{G, Goroutine, Status};
pub(crate) use inspect::Subject;
pub(crate) use m::{with_current_g, with_current_sched};
pub(crate) use os_thread::{as_os_thread, is_os_thread};
pub(crate) use park::{can_park, can_spin, checkpoint, gopark, gosched, reluctant_checkpoint};
pub(crate) use random::random;
pub(crate) use ready::goready;
pub(crate) use runq::Word;
pub(crate) use simulation::{Ending, Simulation};
pub(crate) use spawn::{Options, Spawn};
pub use stats::Stats;
pub(crate) use syscall::{enter_syscall, enter_syscall_block, exit_syscall};
pub(crate) use sysmon::SysmonThread;
pub(crate) use task::Task;
pub(crate) use timers::SlotTimer;
pub(crate) use tracer::Tracer;

use crate::clock::Moment;
use crate::config::Config;
use crate::netpoll::Poller;
use crate::stack::StackPool;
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
    pub(crate) simulation: Option<Box<Simulation>>,
    pub(crate) panics: crate::panic::Panics,
    ps: Box<[CachePadded<p::SharedP>]>,
    /// The global run queue: overflow, and goroutines readied by a thread with no P.
    global: SegQueue<G>,
    idle: CachePadded<idle::Idle<p::HeldP, Arc<m::M>>>,
    threads: m::ThreadCount,
    sysmon: sysmon::Bell,
    gs: g_pool::GPool,
    stacks: StackPool,
    stackless: stacks::Stackless,
    life: shutdown::Life,
    inspection: inspect::Inspection,
    /// The time that parks are stamped with.
    coarse_clock: AtomicU32,
    reports: Reports,
}

/// What sysmon calls when it has something to report. The layer above knows how to write a dump.
pub(crate) struct Reports {
    pub(crate) sigquit: fn(&Arc<Sched>),
    /// Ends the process.
    pub(crate) deadlock: fn(),
    /// No goroutine can run for want of a thread, for the reason given.
    pub(crate) stuck: fn(&Sched, &str),
}

impl Sched {
    /// Starts a runtime: its Ps, all idle, sysmon and the first M.
    pub(crate) fn start(config: Config, reports: Reports) -> io::Result<(Arc<Sched>, SysmonThread)> {
        let (shared, held): (Vec<_>, Vec<_>) = (0..config.procs).map(p::new).unzip();
        let simulation = config.seed.map(Simulation::new).map(Box::new);
        let sched = Arc::new(Sched {
            tracer: Tracer::new(&config, simulation.as_ref().map(|simulation| simulation.clock.clone()))?,
            simulation,
            poller: Arc::new(Poller::new()?),
            panics: Default::default(),
            ps: shared.into_iter().map(CachePadded::new).collect(),
            global: SegQueue::new(),
            idle: CachePadded::new(idle::Idle::new(held.into_iter().rev().collect())),
            threads: m::ThreadCount::default(),
            sysmon: sysmon::Bell::default(),
            gs: g_pool::GPool::default(),
            stacks: StackPool::new(!config.debug.no_guard_markers, config.blocks),
            stackless: stacks::Stackless::default(),
            life: shutdown::Life::default(),
            inspection: inspect::Inspection::default(),
            coarse_clock: AtomicU32::new(0),
            reports,
            config,
        });
        sched.set_coarse_clock(Moment::now());
        let sysmon = SysmonThread::start(sched.clone())?;
        census::enrol(&sched);
        Ok((sched, sysmon))
    }
}
