//! Synchronisation that parks a goroutine, and blocks a plain thread.

mod raw_mutex;
mod wait_group;

#[cfg(all(test, loom))]
mod loom_tests;

pub(crate) use raw_mutex::RawMutex;
pub use wait_group::WaitGroup;
