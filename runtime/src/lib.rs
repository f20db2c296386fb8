//! The core of gopark. Programs depend on the `gopark` crate, which re-exports what is stable here.
//!
//! The modules are in layers, from the bottom:
//!
//! 1. `sys`, `stack` and `clock`: the operating system, stacks and time.
//! 2. `sched`, `netpoll` and `wait`: the scheduler with its timers, the poller, and the one way to wait.
//! 3. `fd`, `sync` and `time`: what parks.
//! 4. `api`: runtimes and goroutines as users see them.
#![deny(unsafe_code)]

mod api;
mod clock;
mod config;
#[doc(hidden)]
pub mod fd;
mod netpoll;
mod panic;
mod sched;
mod shim;
mod stack;
pub mod sync;
mod sys;
pub mod time;
mod wait;

pub use api::builder::Builder;
pub use api::current::{OsThreadLock, blocking, goroutine_id, lock_os_thread, yield_now};
pub use api::join::JoinHandle;
pub use api::runtime::{Handle, Runtime};
pub use api::spawn::{GoBuilder, go};
pub use sched::Stats;

use std::fmt::Arguments;
use std::io::Write;

/// Writes a line to standard error in one piece. Unlike `eprintln!`, it cannot panic.
fn report(message: Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("gopark: {message}\n").as_bytes());
}

/// For a broken invariant, after which nothing can be trusted.
#[cold]
fn fatal(message: Arguments<'_>) -> ! {
    report(format_args!("fatal error: {message}"));
    std::process::abort()
}
