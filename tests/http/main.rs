//! `gopark::http`.

#[cfg(feature = "tls")]
#[path = "../support/certs.rs"]
mod certs;
#[path = "../support/heap.rs"]
mod heap;
#[path = "../support/mod.rs"]
mod support;

mod against_hyper;
mod client;
mod connections;
mod fixtures;
mod framing;
mod http2;
mod idle;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod mishaps;
mod mux;
mod serving;
mod spelling;
#[cfg(feature = "tls")]
mod tls;
