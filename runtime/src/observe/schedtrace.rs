//! `GOPARK_DEBUG=schedtrace=MS`: Go's `SCHED` line, with Go's names for the fields.

use crate::clock::Moment;
use crate::sched::Sched;
use crate::sched::p::SharedP;
use crate::sys::RawStderr;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct SchedTrace {
    start: Moment,
    next_line: Moment,
}

impl SchedTrace {
    pub(crate) fn new() -> SchedTrace {
        SchedTrace { start: Moment::now(), next_line: Moment::default() }
    }

    /// Prints a line if one is due, and returns when the next is.
    pub(crate) fn step(&mut self, sched: &Sched, now: Moment) -> Moment {
        let Some(period) = sched.config.debug.sched_trace else { return Moment::NEVER };
        if now >= self.next_line {
            self.next_line = now + period;
            // sysmon must not wait, and the next line will say as much.
            if !RawStderr::is_stalled() {
                let _ = RawStderr.write_all(line(sched, now.since(self.start).as_millis()).as_bytes());
            }
        }
        self.next_line
    }
}

fn line(sched: &Sched, millis: u128) -> String {
    let each_p = |figure: fn(&SharedP) -> u64| sched.ps.iter().map(|p| format!("{} ", figure(p))).collect::<String>();
    format!(
        "SCHED {millis}ms: gomaxprocs={} idleprocs={} threads={} spinningthreads={} needspinning={} idlethreads={} \
         runqueue={} [ {}] schedticks=[ {}]\n",
        sched.ps.len(),
        sched.idle.idle_ps(),
        // Go counts sysmon.
        sched.threads.started.load(Relaxed) + 1,
        sched.idle.spinners(),
        u8::from(sched.idle.is_short_of_ms()),
        sched.idle.sleepers(),
        sched.global.len() + sched.congestion.backlog(),
        each_p(|p| p.runq.len() as u64),
        each_p(|p| p.slices.get()),
    )
}
