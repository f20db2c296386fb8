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
mod conformance;
mod connections;
mod crowds;
mod files;
mod fixtures;
mod forms;
mod framing;
#[cfg(feature = "gzip")]
mod gzip;
mod http2;
mod idle;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod middleware;
mod mishaps;
mod mux;
mod reverse_proxy;
mod serving;
mod spelling;
#[cfg(feature = "tls")]
mod tls;
