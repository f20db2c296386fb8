//! Finding out what goroutines are doing.
//!
//! The reports that come by themselves, for a stack overflow, a deadlock or a thread-local that was
//! used after a move, are shown in `docs/debugging.md`. Counters are in [`Stats`](crate::Stats).

mod dump;
mod fault;
mod frames;

pub use dump::dump;
pub(crate) use dump::{Dump, answer_sigquit, report_deadlock};
pub(crate) use fault::explain_fault;
