//! `gopark::net` beyond TCP's own behaviour. Only loopback is used, and no name but `localhost` is really looked up.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod accept;
mod conformance;
mod conn;
mod copy;
mod dial;
mod fixtures;
mod handover;
mod like_std;
mod listen;
mod messages;
mod pipe;
#[cfg(target_os = "linux")]
mod polled;
mod resolver;
mod sockets;
