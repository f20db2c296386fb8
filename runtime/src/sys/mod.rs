//! All that differs by operating system. Nothing outside this folder calls `libc`.
//!
//! A port supplies the names that are re-exported below. The poller's seam is `Selector`, which
//! speaks in [`Event`]s.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
compile_error!("gopark runs on Linux only");

mod limit;
mod linux;
mod prefetch;

pub use limit::RaisedLimit;
pub(crate) use linux::descriptor::{bury, prepare_to_bury, raise_open_file_limit};
pub(crate) use linux::epoll::{Events, Selector};
pub(crate) use linux::fault::{RawStderr, SignalStack, explain_faults};
pub(crate) use linux::memory::{Mapping, discard_pages, install_guard, page_size};
pub(crate) use linux::process::{OnQuit, resident_bytes, thread_count};
pub(crate) use linux::quarantine::{MortalThread, is_quarantined, reserve_quarantine};
pub(crate) use linux::thread::ThreadProbe;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
pub(crate) use linux::uring;
pub(crate) use prefetch::prefetch;

use std::io;

/// An edge that the kernel reported for one descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    /// What the descriptor was registered with.
    pub(crate) token: u64,
    pub(crate) readable: bool,
    pub(crate) writable: bool,
    /// An end of file, an error or an urgent mark: a read may stop short of it and no edge follow.
    pub(crate) exceptional: bool,
}

/// Turns a system call's -1 into its error.
///
/// Never inlined, because the compiler takes errno's address to be constant, and would keep the
/// previous thread's across a park.
#[inline(never)]
fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
