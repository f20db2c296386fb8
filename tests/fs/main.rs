//! Files, pipes, the standard descriptors, child processes and signals.
#![allow(clippy::incompatible_msrv, reason = "the file locks need Rust 1.89, as gopark-fs says")]

#[path = "../support/mod.rs"]
mod support;

mod fixtures;
mod parity;
mod pipes;
mod processes;
mod regular;
mod signals;
mod stdio;
