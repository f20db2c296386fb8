//! The Linux port.

pub(super) mod descriptor;
pub(super) mod epoll;
pub(super) mod fault;
pub(super) mod memory;
pub(super) mod process;
pub(super) mod quarantine;
pub(super) mod thread;
#[cfg(feature = "io-uring")]
pub(crate) mod uring;
