//! Files, pipes, the standard descriptors, child processes and signals.

#[path = "../support/mod.rs"]
mod support;

mod ending;
mod errors;
#[cfg(target_os = "linux")]
mod filter;
mod fixtures;
mod parity;
mod pipes;
mod processes;
mod regular;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
mod ring;
mod sharing;
mod signals;
mod starting;
mod stdio;
