//! What containers take away or hold back: `cargo test --test containers --features io-uring`.
//!
//! Each test confines a child process of its own. They need root, and fail without it.
#![cfg(target_os = "linux")]

#[path = "../fs/filter.rs"]
#[allow(dead_code, reason = "only refusals are needed here")]
mod filter;
#[path = "../support/mod.rs"]
mod support;
#[path = "../teach/trace.rs"]
#[allow(dead_code, reason = "only the events are needed here")]
mod trace;

mod confine;
mod first_process;
mod locked_memory;
mod missing_files;
mod quota;
mod seccomp;
mod work;
