//! Looking at a runtime from outside: its goroutines, its counters, and whether anything can still run.

pub(crate) mod census;
mod inspect;
mod schedtrace;
mod stats;

pub(crate) use inspect::{Subject, inspect, try_inspect};
pub(crate) use schedtrace::SchedTrace;
pub use stats::Stats;
pub(crate) use stats::{has_goroutines, stats};
