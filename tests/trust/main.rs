//! The runtime's reports and limits. Those that take long to reach are in `tests/limits`.

#[path = "../support/mod.rs"]
mod support;

mod child;
mod deadlock;
mod dump;
mod exhaustion;
mod faults;
mod tlscheck;
