//! Traces, the switches that turn policies off, and the simulator.

#[path = "../support/mod.rs"]
mod support;

mod model;
mod outputs;
mod replay;
mod sim;
mod trace;
mod tracing;
