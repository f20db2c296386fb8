//! sysmon's judgement of each P: leave it, ask its goroutine to yield, or take it away.
//!
//! Asking is cheap, and enough for a goroutine that calls the runtime now and then. Retaking costs a
//! thread, so it is for one that does not answer. How long sysmon waits depends on what the thread
//! is doing: asleep, it will not answer; computing, it has had its chance once it has used some
//! processor time; and waiting for a processor, it is not at fault, and another thread would only
//! make the wait longer.

use crate::clock::Moment;
use crate::observe;
use crate::sched::Sched;
use crate::sched::m::M;
use crate::trace::{Event, Fault};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// After this long, a goroutine is asked to yield.
const TIME_SLICE: Duration = Duration::from_millis(3);
/// After this long without a switch, it loses its P.
const LONGEST_RUN: Duration = Duration::from_millis(10);
/// A timer this late is overdue.
pub(super) const TIMER_SLACK: Duration = Duration::from_micros(200);
/// The processor time that a goroutine gets to answer in, when a timer is overdue behind it.
const TIME_TO_ANSWER: Duration = Duration::from_micros(500);
/// How much longer a thread may wait for a processor, for each thread that it shares them with.
const PATIENCE_PER_THREAD: Duration = Duration::from_micros(250);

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
        *self = Unchanged { value, since: now };
        None
    }
}

/// How a look at a P ended, from the least to the most pressing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Fine,
    /// Another look soon would tell whether the thread is blocked.
    LookAgain,
    Retaken,
}

/// Looks at the P numbered `id`, which is lent to `m`.
pub(super) fn retake(sched: &Sched, id: usize, m: &M, watch: &mut Watch, now: Moment) -> Verdict {
    let p = &sched.ps[id];
    let timer_overdue = p.timers.earliest() + TIMER_SLACK < now;
    let slice_over = watch.slice.observe(p.slices.get(), now).is_some_and(|age| age >= TIME_SLICE);
    if (slice_over || timer_overdue) && !m.must_yield.load(Relaxed) {
        sched.record(|| Event::AskToYield { p: id, m: m.id.get() });
        m.ask_to_yield();
    }

    let is_out_of_reach = sched.config.debug.no_steal && p.runq.len() > 0;
    let others_are_free = !is_out_of_reach && sched.idle.idle_ps() + sched.idle.spinners() > 0;
    let is_needed = !others_are_free && (timer_overdue || p.runq.len() > 0 || !sched.global.is_empty());
    let in_same_syscall = watch.syscall.observe(m.syscall_tick.get(), now).is_some() && m.in_syscall();
    let Some(age) = watch.run.observe(p.runs.get(), now) else {
        watch.cpu = None;
        return if is_needed && m.in_syscall() { Verdict::LookAgain } else { Verdict::Fine };
    };

    // No M is coming by soon from this P, so an idle one must watch the network and the timers.
    if !sched.idle.has_poller() {
        sched.wake_p();
    }
    if !is_needed && age < LONGEST_RUN {
        return Verdict::Fine;
    }
    let is_first_sample = watch.cpu.is_none();
    let fault = if in_same_syscall {
        Some(Fault::Syscall)
    } else {
        match watch.sample(m) {
            Activity::Asleep => Some(Fault::Asleep),
            Activity::Awake { .. } if others_are_free => {
                // It has kept nobody waiting so far, so its time counts from now.
                watch.count_from(now);
                None
            }
            Activity::Awake { used } => {
                let patience = 2 * LONGEST_RUN + PATIENCE_PER_THREAD * busy_threads(sched);
                let allowed = if timer_overdue { TIME_TO_ANSWER } else { LONGEST_RUN };
                (used >= allowed || age.min(now.since(watch.excused_until)) >= patience).then_some(Fault::Computing)
            }
        }
    };
    if fault.is_some_and(|fault| hand_off_for(sched, fault, id, m)) {
        Verdict::Retaken
    } else if is_first_sample || m.in_syscall() {
        Verdict::LookAgain
    } else {
        Verdict::Fine
    }
}

fn hand_off_for(sched: &Sched, fault: Fault, id: usize, m: &M) -> bool {
    // With no M to give it to, the P is as well off where it is.
    if !(sched.idle.has_resting_m() || sched.is_below_thread_cap()) || sched.config.debug.no_retake {
        return false;
    }
    let culprit = m.record().filter(|_| sched.config.report_retakes && !m.in_syscall());
    let Some(held) = sched.take_p_from(id, m, fault) else { return false };
    sched.sysmon.counters.retakes.add(1);
    sched.handoff_p_from(m, held);
    if let Some(record) = culprit {
        let mut name = None;
        observe::inspect(sched).visit(record, |subject| name = Some(subject.identity().to_string()));
        let advice = "it blocked its thread outside `blocking`, or computed without a call that parks";
        name.inspect(|name| crate::report(format_args!("{name}, lost its P: {advice}")));
    }
    true
}

fn busy_threads(sched: &Sched) -> u32 {
    let resting = sched.threads.locked.load(Relaxed) + sched.idle.sleepers();
    sched.threads.started.load(Relaxed).saturating_sub(resting) as u32
}

enum Activity {
    Asleep,
    Awake { used: Duration },
}

impl Watch {
    fn count_from(&mut self, now: Moment) {
        self.cpu = self.cpu.map(|(_, latest)| (latest, latest));
        self.excused_until = now;
    }

    fn sample(&mut self, m: &M) -> Activity {
        let probe = m.probe.lock().ok().and_then(|probe| *probe).expect("an M sets its probe before it takes a P");
        let now = probe.cpu_time();
        let (first, previous) = self.cpu.map_or((now, None), |(first, previous)| (first, Some(previous)));
        self.cpu = Some((first, now));
        // A thread that naps in a loop uses a little time between looks, but far less than one that computes.
        let is_quiet = previous.is_some_and(|previous| now.saturating_sub(previous) < Duration::from_micros(40));
        if is_quiet && !probe.is_runnable() {
            Activity::Asleep
        } else {
            Activity::Awake { used: now.saturating_sub(first) }
        }
    }
}
