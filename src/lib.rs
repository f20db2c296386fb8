#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(inline)]
pub use gopark_fs::{fs, process, signal};
#[cfg(feature = "http")]
#[doc(inline)]
pub use gopark_http as http;
#[doc(inline)]
pub use gopark_net as net;
pub use gopark_runtime::{
    Builder, Chan, GoBuilder, Handle, JoinHandle, LocalKey, OsThreadLock, Receiver, Runtime, Scope, ScopedJoinHandle,
    Sender, Stats, block_on, blocking, chan, context, debug, defer, go, goroutine_id, goroutine_local, lock_os_thread,
    scope, select, sync, time, yield_now,
};

#[cfg(doctest)]
#[path = "../tests/concurrency/compile_fail.rs"]
mod compile_fail;

#[cfg(doctest)]
#[doc = include_str!("../docs/concurrency.md")]
mod concurrency_manual {}

#[cfg(doctest)]
#[doc = include_str!("../docs/fs.md")]
mod fs_manual {}

#[cfg(doctest)]
#[doc = include_str!("../docs/net.md")]
mod net_manual {}

#[cfg(doctest)]
#[doc = include_str!("../docs/safety.md")]
mod safety_manual {}

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
mod porting_manual {}
