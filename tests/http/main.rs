//! `gopark::http`.

#[cfg(feature = "tls")]
#[path = "../support/certs.rs"]
mod certs;
#[path = "../support/mod.rs"]
mod support;

mod client;
mod connections;
mod fixtures;
mod http2;
mod limits;
mod mux;
mod serving;
#[cfg(feature = "tls")]
mod tls;
