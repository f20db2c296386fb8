//! `gopark::http`.

#[path = "../support/mod.rs"]
mod support;

mod connections;
mod fixtures;
mod http2;
mod limits;
mod mux;
mod serving;
