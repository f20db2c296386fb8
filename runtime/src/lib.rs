//! The core of gopark. Programs depend on the `gopark` crate, which re-exports what is stable here.
//!
//! The modules are in layers, from the bottom:
//!
//! 1. `sys`, `stack`, `clock`, `config` and `trace`: the operating system, stacks, time, settings, and traces as data.
//! 2. `sched`, `netpoll` and `wait`: the scheduler with its timers, the poller, and the one way to wait.
//!    `local` and `panic` are parts of a goroutine.
//! 3. `api` and `debug`: runtimes and goroutines as users see them, and reports on them.
//! 4. `fd`, `chan`, `sync`, `time` and `context`: what parks.
//! 5. `sim`: repeatable tests.
#![deny(unsafe_code)]
// On any other system the first of these gives the error, and the second keeps it from being buried under more.
#![cfg_attr(
    not(any(target_os = "linux", all(any(target_os = "macos", target_os = "freebsd"), target_pointer_width = "64"))),
    doc = compile_error!("gopark runs on Linux, and on 64-bit macOS and FreeBSD. On Windows, build it under WSL 2.")
)]
#![cfg(any(target_os = "linux", all(any(target_os = "macos", target_os = "freebsd"), target_pointer_width = "64")))]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod alloc;
mod api;
pub mod chan;
mod clock;
mod config;
pub mod context;
pub mod debug;
#[doc(hidden)]
pub mod fd;
mod local;
mod netpoll;
mod panic;
mod sched;
mod shim;
pub mod sim;
mod stack;
pub mod sync;
mod sys;
pub mod time;
mod trace;
mod wait;

#[doc(hidden)]
pub use api::background;
pub use api::block_on::block_on;
pub use api::builder::Builder;
pub use api::current::{OsThreadLock, blocking, goroutine_id, lock_os_thread, with_os_thread, yield_now};
pub use api::join::JoinHandle;
pub use api::runtime::{Handle, Runtime, run};
pub use api::spawn::{GoBuilder, go};
pub use chan::{Chan, Receiver, Sender};
pub use config::Kind;
pub use local::LocalKey;
pub use sched::Stats;
pub use sync::scope::{Scope, ScopedJoinHandle, scope};

/// What the macros expand to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::defer::Deferred;
    pub use crate::chan::arms::*;
}

use std::fmt::Arguments;
use std::io::Write;

/// Writes a line to standard error in one piece. It goes round std's lock, which a parked goroutine may hold.
fn report(message: Arguments<'_>) {
    let _ = sys::RawStderr.write_all(format!("gopark: {message}\n").as_bytes());
}

/// For a broken invariant, after which nothing can be trusted.
#[cold]
fn fatal(message: Arguments<'_>) -> ! {
    report(format_args!("fatal error: {message}"));
    std::process::abort()
}
