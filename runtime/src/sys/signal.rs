//! The signals, apart from faults, that the runtime has to do with.

use super::os;
use std::os::fd::BorrowedFd;
use std::{io, mem, ptr};

/// Calls a function at each SIGQUIT, until it is dropped.
#[derive(Debug)]
pub(crate) struct OnQuit(signal_hook_registry::SigId);

impl OnQuit {
    /// # Safety
    /// `action` does only what a signal handler may.
    pub(crate) unsafe fn new(action: impl Fn() + Send + Sync + 'static) -> io::Result<OnQuit> {
        // SAFETY: the caller's promise.
        unsafe { signal_hook_registry::register(libc::SIGQUIT, action) }.map(OnQuit)
    }
}

impl Drop for OnQuit {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.0);
    }
}

/// Makes `write`, a call on `fd` that must not park, give `BrokenPipe` where it would raise SIGPIPE.
pub fn without_sigpipe(fd: BorrowedFd<'_>, write: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    let is_ignored = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    };
    // A Rust program ignores it unless it has chosen not to.
    if is_ignored { write() } else { os::suppress_sigpipe(fd, write) }
}

/// For a system that sends SIGPIPE to the thread that wrote: blocks it for the call, and then discards it.
#[cfg(not(target_os = "macos"))]
pub(crate) fn mask_sigpipe(_fd: BorrowedFd<'_>, write: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    // SAFETY: all zeros is a valid set and a valid time, and each outlives the calls that are given it.
    unsafe {
        let (mut sigpipe, mut before, no_wait) = mem::zeroed();
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        let result = write();
        // Whatever the result: a write that the reader leaves halfway gives a count, and the signal too.
        libc::sigtimedwait(&sigpipe, ptr::null_mut(), &no_wait);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Has `action` called on each thread that is [poked](super::ThreadProbe::poke), from now on.
///
/// # Safety
/// `action` does only what a signal handler may.
pub(crate) unsafe fn on_poke(action: fn()) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { signal_hook_registry::register(libc::SIGURG, action) }.map(drop)
}
