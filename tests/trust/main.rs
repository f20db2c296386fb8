//! The runtime's reports and limits. Those that take long to reach are in `tests/limits`.

#[path = "../support/mod.rs"]
mod support;

// It needs a process with no thread of the harness. See `support::child`.
#[cfg(target_os = "linux")]
mod deadlock;
mod dump;
mod exhaustion;
mod faults;
mod overload;
mod stuck;
mod testing;
#[cfg(target_os = "linux")]
mod tlscheck;
