//! The port to macOS and FreeBSD. What the two do not share is in `kernel`.

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod kernel;
mod kqueue;

pub(super) use kernel::{SENT_SIGNALS_LOOK_LIKE_FAULTS, suppress_sigpipe};
pub(crate) use kernel::{ThreadProbe, resident_bytes, thread_count};
pub(crate) use kqueue::{Events, Selector};

use super::check;
use super::descriptor::close_on_exec;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, ptr};

/// Pages are committed on touch anyway, and FreeBSD's `MAP_STACK` asks for a mapping that grows.
pub(super) const MAP_FOR_STACKS: i32 = 0;
/// `MADV_DONTNEED` keeps the contents here, and so the memory.
pub(super) const MADV_DISCARD: i32 = libc::MADV_FREE;
pub(super) const OUT_OF_GUARDS: &str = "the system refuses to protect another guard page";

/// No stack's first touch is given a huge page here, and there is no way to lock pages only once they are touched.
///
/// # Safety
/// Nothing has used the mapping yet.
pub(super) unsafe fn commit_page_by_page(_pages: Range<usize>) {}

/// There is no limit on mappings to keep clear of.
pub(super) fn most_protected_guards() -> usize {
    usize::MAX
}

pub(super) fn address_space_left() -> Option<usize> {
    None
}

pub(super) fn mapping_count() -> Option<usize> {
    None
}

/// There are no markers, so every guard is made with `mprotect`.
///
/// # Safety
/// As on Linux.
pub(super) unsafe fn install_guard_marker(_pages: Range<usize>) -> bool {
    false
}

/// Whether a signal is known to come from `kill` or the like, and not from a fault.
pub(super) fn was_sent(info: &libc::siginfo_t) -> bool {
    const SI_USER: i32 = 0x10001;
    !(1..SI_USER).contains(&info.si_code)
}

/// The hard limit may be infinite, and older versions of macOS refuse a soft one that is.
pub(super) fn most_open_files() -> libc::rlim_t {
    let (name, mut most, mut size) = (c"kern.maxfilesperproc", libc::c_int::MAX, size_of::<libc::c_int>());
    // SAFETY: `most` has room for `size` bytes, and nothing is set. After a failure it is unchanged.
    unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut most).cast(), &mut size, ptr::null_mut(), 0) };
    most as libc::rlim_t
}

/// A stream socket that is connected to nothing, for want of `O_PATH`.
pub(super) fn open_placeholder() -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor, which nothing else owns.
    let socket = unsafe { OwnedFd::from_raw_fd(check(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0))?) };
    close_on_exec(socket.as_raw_fd()).map(|()| socket)
}

/// macOS has no `dup3`. A child that starts between the two calls inherits `new`, which is only a placeholder.
pub(super) fn duplicate_over(new: BorrowedFd<'_>, old: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the number stays open throughout, so whoever names it reaches no stranger's file.
    check(unsafe { libc::dup2(new.as_raw_fd(), old.as_raw_fd()) }).and_then(close_on_exec)
}

/// Thread-locals are on the heap here, where they cannot be made to fault when their thread ends.
pub(crate) fn reserve_quarantine() -> io::Result<()> {
    Err(no_quarantine())
}

pub(crate) fn is_quarantined(_address: usize) -> bool {
    false
}

/// There is never one, since there is no quarantine.
#[derive(Debug)]
pub(crate) enum MortalThread {}

impl MortalThread {
    pub(crate) fn spawn(_body: Box<dyn FnOnce() + Send>) -> io::Result<MortalThread> {
        Err(no_quarantine())
    }
}

fn no_quarantine() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "this check works only on Linux")
}

/// There is no quota here for it to differ from.
pub(crate) fn allowed_processors() -> Option<usize> {
    None
}
