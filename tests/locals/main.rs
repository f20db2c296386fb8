//! Thread-locals that follow their goroutine, and the places where the C library could notice.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "../support/mod.rs"]
mod support;

mod destructors;
mod fixtures;
mod identity;
mod mutexes;
mod os_thread;
mod process;
