//! Finding out what goroutines are doing.
//!
//! The reports that come by themselves, for a stack overflow, a deadlock or a thread-local that was
//! used after a move, are shown in `docs/debugging.md`. Counters are in [`Stats`](crate::Stats).

mod dump;
mod fault;
mod frames;
mod retakes;

pub(crate) use dump::Dump;
pub use dump::dump;
pub(crate) use fault::explain_fault;

use crate::monitor::Reports;

pub(crate) const REPORTS: Reports = Reports {
    sigquit: dump::answer_sigquit,
    deadlock: dump::report_deadlock,
    stuck: dump::report_stuck,
    retake: retakes::prepare_report,
};
