//! Holding back the report of a retake until its goroutine is seen to be at fault.
//!
//! A thread that the kernel keeps waiting, behind others or for a cgroup's quota, loses its P in the end. If that was
//! all, its goroutine switches out as soon as it has a processor again.

use super::Report;
use super::retake::LONGEST_RUN;
use crate::sched::m::M;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A goroutine that has not switched out by now is reported, whatever its thread does. No quota's period is longer.
const LONGEST_DOUBT: Duration = Duration::from_secs(1);
/// Nothing says when a thread has used some time or fallen asleep, and this is a debugging aid.
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// Makes `report` only if the goroutine on `m` goes on to compute or block. `returns` is from before the retake.
pub(super) fn if_at_fault(m: Arc<M>, returns: u64, report: Report) -> Report {
    let probe = m.probe();
    let (enough, end) = (probe.cpu_time() + LONGEST_RUN, Instant::now() + LONGEST_DOUBT);
    Box::new(move || {
        loop {
            // First, since a thread may do any of this once the goroutine has left it.
            let is_at_fault = probe.cpu_time() >= enough || probe.is_runnable() == Some(false) || Instant::now() >= end;
            if m.returns.get() != returns {
                return;
            } else if is_at_fault {
                return report();
            }
            thread::sleep(LOOK_EVERY);
        }
    })
}
