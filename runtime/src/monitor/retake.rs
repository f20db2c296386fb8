//! sysmon's judgement of each P: leave it, ask its goroutine to yield, or take it away.
//!
//! Asking is cheap, and enough for a goroutine that calls the runtime now and then. Retaking costs a
//! thread, so it is for one that does not answer. How long sysmon waits depends on what the thread
//! is doing: asleep, it will not answer; computing, it has had its chance once it has used some
//! processor time; and waiting for a processor, it is not at fault, and another thread would only
//! make the wait longer. In a [congestion](super::congestion) it waits less.
//!
//! Some systems do not say whether a thread that uses no processor time sleeps or waits for a processor. It then gets
//! the longer wait, unless the queues have stalled behind sleepers.

use super::congestion::CongestionWatch;
use crate::clock::Moment;
use crate::sched::m::{Finding, M};
use crate::sched::{Goroutine, Sched};
use crate::trace::{Event, Fault};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// After this long, a goroutine is asked to yield.
const TIME_SLICE: Duration = Duration::from_millis(3);
/// After this long without a switch, it loses its P.
pub(super) const LONGEST_RUN: Duration = Duration::from_millis(10);
/// A timer this late is overdue.
pub(super) const TIMER_SLACK: Duration = Duration::from_micros(200);
/// The processor time that a goroutine gets to answer in, when something urgent waits behind it.
const TIME_TO_ANSWER: Duration = Duration::from_micros(500);
/// How much longer a thread may wait for a processor, for each thread that it shares them with.
const PATIENCE_PER_THREAD: Duration = Duration::from_micros(250);
/// In a flood a thread would take seconds to get that processor time, so these are by the clock on the wall.
const TIME_TO_ANSWER_IN_FLOOD: Duration = Duration::from_millis(1);
const PATIENCE_PER_THREAD_IN_FLOOD: Duration = Duration::from_micros(20);

/// What sysmon saw of one P, and since when.
#[derive(Clone, Copy, Default)]
pub(super) struct Watch {
    slice: Unchanged,
    run: Unchanged,
    syscall: Unchanged,
    /// The thread's processor time at the first and the latest look that found the same run.
    cpu: Option<(Duration, Duration)>,
    /// When another P was last seen to be free while this one computed.
    excused_until: Moment,
}

#[derive(Clone, Copy, Default)]
struct Unchanged {
    value: u64,
    since: Moment,
}

impl Unchanged {
    /// For how long `value` has been seen, or `None` if it is new.
    fn observe(&mut self, value: u64, now: Moment) -> Option<Duration> {
        if value == self.value {
            return Some(now.since(self.since));
        }
        // Not `now`, which is long past if sysmon has waited for a processor since it was read.
        *self = Unchanged { value, since: Moment::now() };
        None
    }
}

/// How a look at a P ended, from the least to the most pressing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Fine,
    /// Another look soon would tell whether the thread is blocked.
    LookAgain,
    RetakenFromComputer,
    /// It was blocked, and the next goroutine may well block too.
    RetakenFromSleeper,
}

/// Who waits for a P that is lent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Demand {
    Nobody,
    /// Runnable goroutines, for which no other P is free.
    Queue,
    /// An overdue timer, or in a congestion a goroutine that may be prompt.
    Urgent,
}

/// Looks at the P numbered `id`, which is lent to `m`. `blame` is called if that is taken from a goroutine that is
/// not inside `blocking`, and is told whether the kernel may merely have kept its thread waiting.
pub(super) fn retake(
    sched: &Sched,
    (id, m): (usize, &M),
    watch: &mut Watch,
    congestion: &mut CongestionWatch,
    now: Moment,
    blame: impl FnOnce(&Goroutine, bool),
) -> Verdict {
    let (p, is_flood) = (&sched.ps[id], congestion.is_flood(sched));
    let timer_overdue = p.timers.earliest() + TIMER_SLACK < now;
    let is_out_of_reach = sched.config.debug.no_steal && p.runq.len() > 0;
    let others_are_free = !is_out_of_reach && sched.idle.idle_ps() + sched.idle.spinners() > 0;
    let has_queue = p.runq.len() > 0 || !sched.global.is_empty();
    let demand = match others_are_free {
        false if timer_overdue || has_queue && sched.congestion.is_on() => Demand::Urgent,
        false if has_queue => Demand::Queue,
        // In a flood, the P that is free does not serve the backlog.
        _ if (is_flood || !others_are_free) && sched.congestion.backlog() > 0 => Demand::Queue,
        _ => Demand::Nobody,
    };
    let slice_over = watch.slice.observe(p.slices.get(), now).is_some_and(|age| age >= TIME_SLICE);
    if (slice_over || timer_overdue || demand == Demand::Urgent) && !m.must_yield.load(Relaxed) {
        sched.record(|| Event::AskToYield { p: id, m: m.id.get() });
        m.ask_to_yield();
    }

    let in_same_syscall = watch.syscall.observe(m.syscall_tick.get(), now).is_some() && m.in_syscall();
    let run = (id, p.runs.get());
    let Some(age) = watch.run.observe(run.1, now) else {
        // In a flood the next look may be the last, and it takes two to tell a goroutine's habit.
        watch.cpu = is_flood.then(|| m.probe().cpu_time()).map(|now| (now, now));
        return if demand > Demand::Nobody && m.in_syscall() { Verdict::LookAgain } else { Verdict::Fine };
    };
    // No M is coming by soon from this P, so an idle one must watch the network and the timers.
    if !sched.idle.has_poller() {
        sched.wake_p();
    }
    if demand == Demand::Nobody && age < LONGEST_RUN {
        return Verdict::Fine;
    }
    let is_first_sample = watch.cpu.is_none();
    let (mut is_in_doubt, expects_sleepers) = (false, demand > Demand::Nobody && congestion.is_of_sleepers(sched));
    let fault = match watch.sample(m, run, in_same_syscall, is_flood) {
        Activity::Asleep => Some(if in_same_syscall { Fault::Syscall } else { Fault::Asleep }),
        Activity::Unknown { used } if expects_sleepers && used < TIME_TO_ANSWER => {
            is_in_doubt = true;
            Some(Fault::Asleep)
        }
        _ if others_are_free && demand == Demand::Nobody => {
            // It has kept nobody waiting so far, so its time counts from now.
            watch.count_from(now);
            None
        }
        activity @ (Activity::Awake { used } | Activity::Unknown { used }) => {
            let (allowed, patience) = allowance(sched, demand, is_flood);
            let seems_asleep = matches!(activity, Activity::Unknown { .. }) && used < TIME_TO_ANSWER;
            is_in_doubt = used < allowed;
            (!is_in_doubt || age.min(now.since(watch.excused_until)) >= patience).then_some(if seems_asleep {
                Fault::Asleep
            } else {
                Fault::Computing
            })
        }
    };
    // With no M to give it to, the P is as well off where it is.
    let can_retake = || (sched.idle.has_resting_m() || sched.is_below_thread_cap()) && !sched.config.debug.no_retake;
    let Some(fault) = fault.filter(|_| can_retake()) else {
        return if is_first_sample || m.in_syscall() { Verdict::LookAgain } else { Verdict::Fine };
    };
    let Some(held) = sched.take_p_from(id, m, fault) else { return Verdict::Fine };
    sched.sysmon.counters.retakes.add(1);
    // Only now, since until the P was taken the goroutine could have started, or entered `blocking`.
    let culprit = m.record().filter(|_| !m.in_syscall());
    if sched.congestion.is_on() {
        sched.congestion.learn(&held, m.habit_in((id, p.runs.get())));
    }
    congestion.note_retake(
        sched,
        fault == Fault::Computing,
        demand == Demand::Urgent && held.last_pick.is_from_backlog(),
        now,
    );
    sched.handoff_p_from(m, held);
    if let Some(culprit) = culprit {
        blame(culprit, is_in_doubt);
    }
    if fault == Fault::Computing { Verdict::RetakenFromComputer } else { Verdict::RetakenFromSleeper }
}

/// How much processor time a goroutine may use, and how long it may take in all, before it loses its P.
fn allowance(sched: &Sched, demand: Demand, is_flood: bool) -> (Duration, Duration) {
    let patience = match (is_flood, demand) {
        (true, Demand::Urgent) => TIME_TO_ANSWER_IN_FLOOD,
        (true, _) => LONGEST_RUN + PATIENCE_PER_THREAD_IN_FLOOD * busy_threads(sched),
        (false, _) => 2 * LONGEST_RUN + PATIENCE_PER_THREAD * busy_threads(sched),
    };
    (if demand == Demand::Urgent { TIME_TO_ANSWER } else { LONGEST_RUN }, patience)
}

fn busy_threads(sched: &Sched) -> u32 {
    let resting = sched.threads.locked.load(Relaxed) + sched.idle.sleepers();
    sched.threads.started.load(Relaxed).saturating_sub(resting) as u32
}

#[derive(Clone, Copy)]
enum Activity {
    Asleep,
    Awake {
        used: Duration,
    },
    /// It has used next to no time since the last look, and the system does not say why.
    Unknown {
        used: Duration,
    },
}

impl Watch {
    fn count_from(&mut self, now: Moment) {
        self.cpu = self.cpu.map(|(_, latest)| (latest, latest));
        self.excused_until = now;
    }

    /// Also leaves the M what it needs to tell the goroutine's habit.
    fn sample(&mut self, m: &M, run: (usize, u64), is_in_syscall: bool, is_flood: bool) -> Activity {
        let probe = m.probe();
        let now = probe.cpu_time();
        let (first, previous) = self.cpu.map_or((now, None), |(first, previous)| (first, Some(previous)));
        self.cpu = Some((first, now));
        // A thread that naps in a loop uses a little time between looks, but far less than one that computes.
        let is_quiet = previous.is_some_and(|previous| now.saturating_sub(previous) < Duration::from_micros(40));
        let used = now.saturating_sub(first);
        // A sleeper that was taken to be computing would keep up a flood that is not there.
        let is_runnable =
            if is_in_syscall || !(is_quiet || is_flood) { Some(!is_in_syscall) } else { probe.is_runnable() };
        let activity = match is_runnable {
            Some(false) => Activity::Asleep,
            None if is_quiet => Activity::Unknown { used },
            _ => Activity::Awake { used },
        };
        let has_blocked = !matches!(activity, Activity::Awake { .. });
        *m.finding.lock() = Some(Finding { run, cpu_time: first, has_blocked });
        activity
    }
}
