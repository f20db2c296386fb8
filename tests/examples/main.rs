//! The examples, run as their users run them.

#[path = "../support/mod.rs"]
mod support;

mod c10k;
mod chat;
mod echo;
#[cfg(feature = "http")]
mod http_server;
mod kv;
mod launch;
mod pipeline;
mod proxy;
mod scaling;
mod socks5;
mod tickets;
mod udp_echo;
#[cfg(feature = "http")]
mod websocket_chat;
