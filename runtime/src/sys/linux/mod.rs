//! The Linux port.

pub(super) mod descriptor;
pub(super) mod epoll;
pub(super) mod memory;
pub(super) mod thread;
