//! The core of gopark. Programs depend on the `gopark` crate, which re-exports what is stable here.
//!
//! The modules are in layers, and none imports from a layer above it. `docs/architecture.md` lists them.
#![deny(unsafe_code)]
// On any other system the first of these gives the error, and the second keeps it from being buried under more.
#![cfg_attr(
    not(any(target_os = "linux", all(any(target_os = "macos", target_os = "freebsd"), target_pointer_width = "64"))),
    doc = compile_error!("gopark runs on Linux, and on 64-bit macOS and FreeBSD. On Windows, build it under WSL 2.")
)]
#![cfg(any(target_os = "linux", all(any(target_os = "macos", target_os = "freebsd"), target_pointer_width = "64")))]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod api;
mod boot;
pub mod chan;
mod clock;
mod config;
pub mod context;
pub mod debug;
mod defer;
#[doc(hidden)]
pub mod fd;
mod goroutine;
mod monitor;
mod netpoll;
mod observe;
mod random;
mod report;
mod sched;
mod shim;
mod shutdown;
pub mod sim;
mod stack;
pub mod sync;
mod sys;
pub mod time;
mod timer;
mod trace;
mod wait;

pub use api::alloc;
#[doc(hidden)]
pub use api::background;
pub use api::builder::Builder;
pub use api::runtime::{Runtime, run};
pub use api::test::test;
pub use chan::{Chan, Receiver, Sender};
pub use config::Kind;
pub use goroutine::Handle;
pub use goroutine::block_on::block_on;
pub use goroutine::current::{OsThreadLock, blocking, goroutine_id, lock_os_thread, with_os_thread, yield_now};
pub use goroutine::join::{JoinFuture, JoinHandle};
pub use goroutine::join_error::JoinError;
pub use goroutine::local::LocalKey;
pub use goroutine::spawn::{GoBuilder, go};
pub use observe::Stats;
use report::{fatal, report};
pub use sync::scope::{Scope, ScopedJoinHandle, scope};

/// What the macros expand to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::chan::arms::*;
    pub use crate::defer::Deferred;
}
