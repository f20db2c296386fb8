//! What the kernel says of the whole process.

use super::memory::page_size;
use std::fs;

/// A numeric field of a file in `/proc/self`, counted from 0 and from after the name, if there is one.
fn field(file: &str, index: usize) -> Option<usize> {
    let bytes = fs::read(file).ok()?;
    let after_name = bytes.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(index)?.parse().ok()
}

pub(crate) fn thread_count() -> Option<usize> {
    field("/proc/self/stat", 17)
}

pub(crate) fn resident_bytes() -> Option<usize> {
    field("/proc/self/statm", 1).map(|pages| pages * page_size())
}

/// Calls a function at each SIGQUIT, until it is dropped.
#[derive(Debug)]
pub(crate) struct OnQuit(signal_hook_registry::SigId);

impl OnQuit {
    /// # Safety
    /// `action` does only what a signal handler may.
    pub(crate) unsafe fn new(action: impl Fn() + Send + Sync + 'static) -> std::io::Result<OnQuit> {
        // SAFETY: the caller's promise.
        unsafe { signal_hook_registry::register(libc::SIGQUIT, action) }.map(OnQuit)
    }
}

impl Drop for OnQuit {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.0);
    }
}
