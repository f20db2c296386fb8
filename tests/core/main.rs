//! The runtime core and TCP, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod close;
mod config;
mod deadlines;
mod dropping;
mod fixtures;
mod goroutines;
mod outliving;
mod panics;
mod poller;
mod scheduler;
mod shutdown;
mod tcp;
#[cfg(target_env = "gnu")]
mod thread_start;
mod threads;
mod timers;
