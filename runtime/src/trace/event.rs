//! What a trace is made of. `docs/tracing.md` lists the same events under their JSON names.

use std::os::fd::RawFd;
use std::panic::Location;

/// One event, with who did it and when.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// Nanoseconds since the runtime started. No two records have the same.
    pub(crate) time: u64,
    pub(crate) by: Actor,
    pub(crate) event: Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    /// An M, in the goroutine `g` or else in the scheduler.
    M {
        m: usize,
        g: Option<u64>,
    },
    Sysmon,
    /// Any thread that is not this runtime's.
    Thread,
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Spawn {
        g: u64,
        name: Option<Box<str>>,
        site: &'static Location<'static>,
    },
    /// A parked goroutine became runnable. Its `Enqueue` comes next.
    Ready {
        g: u64,
        why: Why,
    },
    /// With no `from`, it was in the actor's hands. One that enters `runnext` puts the one that was
    /// there in the actor's hands.
    Enqueue {
        g: u64,
        from: Option<Queue>,
        to: Queue,
        why: Why,
    },
    /// The actor took `g` from a queue, to run it with `p`.
    Pick {
        g: u64,
        p: usize,
        from: Queue,
        source: Source,
    },
    /// No stack could be had for a new goroutine, which waits in no queue.
    NoStack {
        g: u64,
    },
    Run {
        g: u64,
        p: usize,
    },
    /// It has switched out. Its commit comes next.
    Park {
        g: u64,
        reason: &'static str,
    },
    /// The wait was over before the commit, so it is in the actor's hands again.
    ParkRefused {
        g: u64,
    },
    Yield {
        g: u64,
        was_asked: bool,
    },
    Exit {
        g: u64,
    },

    SyscallEnter {
        g: u64,
    },
    SyscallExit {
        g: u64,
    },
    AskToYield {
        p: usize,
        m: usize,
    },
    /// sysmon took `p` from `m`, which runs on.
    Retake {
        p: usize,
        m: usize,
        why: Fault,
    },
    /// `p` is passed on: to `m`, whose locked goroutine is runnable, or else to whichever M is woken.
    Handoff {
        p: usize,
        m: Option<usize>,
    },
    AcquireP {
        p: usize,
    },
    ReleaseP {
        p: usize,
    },
    MState(MState),
    /// The actor asked for a spinner: a sleeping M, or else the one in the poller.
    WakeM {
        m: Option<usize>,
    },
    NewM {
        m: usize,
    },
    Sysmon {
        is_asleep: bool,
    },

    /// A poll has ended, and found `ready` waiters.
    Netpoll {
        has_blocked: bool,
        ready: usize,
    },
    /// A descriptor has registered with the poller, at its first wait.
    PollOpen {
        desc: u64,
        fd: RawFd,
        states: [SlotState; 2],
    },
    /// `g` is the goroutine that enters or leaves the slot.
    PollDesc {
        desc: u64,
        slot: usize,
        from: SlotState,
        to: SlotState,
        cause: Cause,
        g: Option<u64>,
    },
    PollClose {
        desc: u64,
    },

    /// A timer on `p` that wakes `g` in `after` nanoseconds, or else starts a goroutine.
    TimerSet {
        p: usize,
        g: Option<u64>,
        after: u64,
    },
    /// `count` timers of `p` were due. What they wake or start comes next.
    TimersFire {
        p: usize,
        count: usize,
    },
    /// Nothing in a simulation could run, so its clock jumped by this many nanoseconds.
    ClockJump {
        by: u64,
    },
    /// What happened to a packet or a host of a simulation's network.
    Network {
        text: Box<str>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Runnext(usize),
    Local(usize),
    Global,
    Backlog,
}

/// Declares an enum whose variants have names in JSON.
macro_rules! named {
    ($(#[$doc:meta])* enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub(crate) fn name(self) -> &'static str {
                [$($text),*][self as usize]
            }
        }
    };
}

named! {
    /// Why a goroutine enters a queue.
    enum Why {
        Spawn = "spawn",
        /// A goroutine or a thread called `goready`.
        Woken = "woken",
        Netpoll = "netpoll",
        Timer = "timer",
        Yield = "yield",
        /// Its park was refused, and its time slice is over or its M has no P.
        ParkRefused = "park_refused",
        /// Another took its place in `runnext`.
        Displaced = "displaced",
        /// `runnext` has had its share of the P.
        SliceOver = "slice_over",
        /// The ring was full.
        Overflow = "overflow",
        /// It is part of a P's share of the global queue.
        Batch = "batch",
        Stolen = "stolen",
        /// There may be a stack for it now.
        Stack = "stack",
        /// It enters the backlog, or leaves it because the congestion is over.
        Congestion = "congestion",
    }
}

named! {
    /// The step of `find_runnable` that found a goroutine.
    enum Source {
        Runnext = "runnext",
        Local = "local",
        GlobalTick = "global_tick",
        Global = "global",
        Netpoll = "netpoll",
        Timer = "timer",
        Stolen = "stolen",
        Backlog = "backlog",
        /// A simulation drew it, from any place in the ring.
        Seed = "seed",
    }
}

named! {
    /// Why a goroutine lost its P.
    enum Fault {
        /// It stayed inside `blocking` for two of sysmon's looks.
        Syscall = "syscall",
        /// Its thread slept in the kernel, unannounced.
        Asleep = "asleep",
        /// It computed, and made no call that could yield.
        Computing = "computing",
        Shutdown = "shutdown",
    }
}

named! {
    enum MState {
        /// It has a P, and searches the other Ps for work.
        Spinning = "spinning",
        /// It has found work, or been sent its locked goroutine.
        Working = "working",
        /// It is blocked in the poller.
        Polling = "polling",
        Sleeping = "sleeping",
        /// It sleeps until the goroutine that is locked to it can run.
        Locked = "locked",
    }
}

named! {
    enum SlotState {
        Nil = "pdNil",
        Ready = "pdReady",
        Wait = "pdWait",
        Goroutine = "G",
        Thread = "thread",
    }
}

named! {
    /// What changed a PollDesc's slot.
    enum Cause {
        /// The waiter announces a wait, or consumes an edge instead.
        Prepare = "prepare",
        Commit = "commit",
        Edge = "edge",
        /// The waiter forgets an edge, just before its system call.
        Reset = "reset",
        /// The waiter found a close or an expired deadline after announcing its wait.
        Withdraw = "withdraw",
        Timer = "timer",
        SetDeadline = "set_deadline",
        Close = "close",
    }
}
