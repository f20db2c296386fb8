//! Goroutines for Rust: blocking-style code on Go's scheduler.
//!
//! Enter a runtime with [`run`], or build a [`Runtime`], and start goroutines with [`go`]. They talk
//! through [`Chan`] and [`select!`], and use [`net`], [`fs`], [`sync`], [`time`] and [`context`].
//!
//! ```
//! use gopark::{Chan, go};
//!
//! let sum: u64 = gopark::run(|| {
//!     let squares = Chan::new(0);
//!     for n in 1..=1000 {
//!         let squares = squares.sender();
//!         go(move || squares.send(n * n));
//!     }
//!     squares.iter().take(1000).sum()
//! });
//! assert_eq!(sum, 333_833_500);
//! ```
//!
//! Two rules hold everywhere:
//!
//! - A call that can wait parks a goroutine, and blocks a plain thread. Only what starts a goroutine
//!   needs a runtime.
//! - Only a call whose documentation says "parks" may switch goroutines, and so threads. A goroutine's
//!   thread-locals go with it, except in the [lean mode](Builder::share_thread_locals).
//!
//! These pages use Go's words. To *park* is to stop a goroutine and free its thread for others. An *M* is a thread that
//! runs goroutines, and a *P* is its right to do so, with a queue of them. *sysmon* is the thread that takes the P from
//! a goroutine which blocks or computes for too long.
//!
//! The optional features are `http`, `gzip`, `cookie-jar`, `tls`, `futures-io`, `tokio-io` and `io-uring`.
//! One more, `tracing`, is on by default, and lets that crate's subscriber serve any number of goroutines.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(inline)]
pub use gopark_fs::{fs, process, signal};
#[cfg(feature = "http")]
#[doc(inline)]
pub use gopark_http as http;
#[doc(inline)]
pub use gopark_net as net;
#[doc(inline)]
pub use gopark_runtime::fd::os_error;
pub use gopark_runtime::{
    Builder, Chan, GoBuilder, Handle, JoinError, JoinFuture, JoinHandle, Kind, LocalKey, OsThreadLock, Receiver,
    Runtime, Scope, ScopedJoinHandle, Sender, Stats, alloc, block_on, blocking, chan, context, debug, defer, go,
    goroutine_id, goroutine_local, lock_os_thread, run, scope, select, sim, sync, test, time, with_os_thread,
    yield_now,
};

#[cfg(doctest)]
#[path = "../tests/concurrency/compile_fail.rs"]
mod compile_fail;

/// The manual's examples are tests too.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[cfg(feature = "futures-io")]
    #[doc = include_str!("../docs/async.md")]
    mod async_code {}
    #[doc = include_str!("../docs/concurrency.md")]
    mod concurrency {}
    #[doc = include_str!("../docs/fs.md")]
    mod fs {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/http.md")]
    mod http {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/http-client.md")]
    mod http_client {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/http-services.md")]
    mod http_services {}
    #[doc = include_str!("../docs/lean.md")]
    mod lean {}
    #[doc = include_str!("../docs/limits.md")]
    mod limits {}
    #[doc = include_str!("../docs/net.md")]
    mod net {}
    #[doc = include_str!("../docs/porting.md")]
    mod porting {}
    #[doc = include_str!("../docs/safety.md")]
    mod safety {}
    #[doc = include_str!("../docs/simulation.md")]
    mod simulation {}
    #[cfg(feature = "tls")]
    #[doc = include_str!("../docs/tls.md")]
    mod tls {}
}
