//! Address space for stacks: reserving it, guarding it and giving its pages back.

use crate::sys::check;
use once_cell::sync::Lazy;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io, ptr};

/// From Linux 6.13: a guard that lives in the page table and splits no mapping.
const MADV_GUARD_INSTALL: i32 = 102;

/// How many `mprotect` guards the process may have. Each costs two mappings, and an eighth of the
/// limit is left for the allocator and for threads, which would abort without one.
static PROTECTED_GUARD_LIMIT: Lazy<usize> = Lazy::new(|| {
    let mappings = fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
    mappings.unwrap_or(65_530usize) / 16 * 7
});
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
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        let start = check(start.expose_provenance() as isize)? as usize;
        // Before Linux 6.7 MAP_STACK does not rule out huge pages, and a touch would cost 2 MiB.
        // SAFETY: the range is the new mapping. A kernel without huge pages refuses, which is as good.
        unsafe { libc::madvise(start as *mut _, bytes, libc::MADV_NOHUGEPAGE) };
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
    let (start, len) = (pages.start as *mut libc::c_void, pages.len());
    // Tried each time, since `mlockall` makes even a new kernel refuse.
    // SAFETY: the caller gives the pages up.
    if use_marker && unsafe { libc::madvise(start, len, MADV_GUARD_INSTALL) } == 0 {
        return Ok(());
    }
    // SAFETY: as above.
    if PROTECTED_GUARDS.load(Relaxed) >= *PROTECTED_GUARD_LIMIT || unsafe { libc::mprotect(start, len, 0) } != 0 {
        let advice = "each guard page takes two memory mappings here, and they have run out: raise vm.max_map_count";
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, advice));
    }
    PROTECTED_GUARDS.fetch_add(1, Relaxed);
    mapping.protected_guards.fetch_add(1, Relaxed);
    Ok(())
}

/// Gives `pages` back to the system. They read as zeros afterwards, and guards among them stay.
///
/// # Safety
/// `pages` is a page-aligned part of a [`Mapping`] whose contents nothing needs.
pub(crate) unsafe fn discard_pages(pages: Range<usize>) {
    // SAFETY: the caller gives the contents up. Locked memory refuses, and then simply stays.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) };
}
