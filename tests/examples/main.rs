//! The examples, run as their users run them.

#[path = "../support/mod.rs"]
mod support;

mod c10k;
mod chat;
mod echo;
#[cfg(feature = "http")]
mod http_server;
mod launch;
mod pipeline;
mod proxy;
mod udp_echo;
#[cfg(feature = "http")]
mod websocket_chat;
