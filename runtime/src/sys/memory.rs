//! Address space for stacks: reserving it, guarding it and giving its pages back.

use super::{check, os};
use once_cell::sync::Lazy;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

static PROTECTED_GUARDS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no precondition.
    static PAGE_SIZE: Lazy<usize> = Lazy::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
    *PAGE_SIZE
}

/// Private zeroed memory that costs nothing until it is touched. Dropping it unmaps it.
#[derive(Debug)]
pub(crate) struct Mapping {
    addresses: Range<usize>,
    protected_guards: AtomicUsize,
}

impl Mapping {
    pub(crate) fn reserve(bytes: usize) -> io::Result<Mapping> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | os::MAP_FOR_STACKS;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        let start = check(start.expose_provenance() as isize)? as usize;
        os::forbid_huge_pages(start..start + bytes);
        Ok(Mapping { addresses: start..start + bytes, protected_guards: AtomicUsize::new(0) })
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and its owner has done with it.
        unsafe { libc::munmap(self.addresses.start as *mut _, self.addresses.len()) };
        PROTECTED_GUARDS.fetch_sub(*self.protected_guards.get_mut(), Relaxed);
    }
}

/// Makes any touch of `pages` fault, by a marker if `use_marker` and the kernel has them.
///
/// # Safety
/// `pages` is a page-aligned part of `mapping` that nothing uses.
pub(crate) unsafe fn install_guard(mapping: &Mapping, pages: Range<usize>, use_marker: bool) -> io::Result<()> {
    // SAFETY: the caller gives the pages up.
    if use_marker && unsafe { os::install_guard_marker(pages.clone()) } {
        return Ok(());
    }
    // SAFETY: as above.
    let protect = || unsafe { libc::mprotect(pages.start as *mut _, pages.len(), libc::PROT_NONE) } == 0;
    if PROTECTED_GUARDS.load(Relaxed) >= os::most_protected_guards() || !protect() {
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, os::OUT_OF_GUARDS));
    }
    PROTECTED_GUARDS.fetch_add(1, Relaxed);
    mapping.protected_guards.fetch_add(1, Relaxed);
    Ok(())
}

/// Installs one marker, so that the proof that markers work is made now, before descriptors can run out.
pub(crate) fn try_guard_markers() {
    if let Ok(trial) = Mapping::reserve(page_size()) {
        // SAFETY: the mapping is new.
        unsafe { os::install_guard_marker(trial.addresses()) };
    }
}

/// Gives `pages` back to the system. Their contents are lost, and guards among them stay.
///
/// # Safety
/// `pages` is a page-aligned part of a [`Mapping`] whose contents nothing needs.
pub(crate) unsafe fn discard_pages(pages: Range<usize>) {
    // SAFETY: the caller gives the contents up. Locked memory refuses, and then simply stays.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), os::MADV_DISCARD) };
}
