//! Synchronisation that parks a goroutine, and blocks a plain thread.

mod raw_mutex;
mod wait_group;

pub(crate) use raw_mutex::RawMutex;
pub use wait_group::WaitGroup;
