#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(inline)]
pub use gopark_net as net;
pub use gopark_runtime::{
    Builder, GoBuilder, Handle, JoinHandle, OsThreadLock, Runtime, Stats, blocking, go, goroutine_id, lock_os_thread,
    sync, time, yield_now,
};
