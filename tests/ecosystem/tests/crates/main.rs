//! Crates that keep state in thread-locals, used as their documentation shows.

#[path = "../../../locals/fixtures.rs"]
mod fixtures;
#[path = "../../../support/mod.rs"]
mod support;

#[forbid(unsafe_code)]
mod spans;
#[forbid(unsafe_code)]
mod state;
