//! Linux's part in mapping stacks: its flags, its guard markers and its limit on mappings.

use super::process::field;
use crate::sys::check;
use once_cell::race::OnceBool;
use once_cell::sync::Lazy;
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

pub(crate) const MAP_FOR_STACKS: i32 = libc::MAP_NORESERVE | libc::MAP_STACK;
pub(crate) const MADV_DISCARD: i32 = libc::MADV_DONTNEED;
pub(crate) const OUT_OF_GUARDS: &str =
    "each guard page takes two memory mappings here, and they have run out: raise vm.max_map_count";

/// From Linux 6.13: a guard that lives in the page table and splits no mapping.
const MADV_GUARD_INSTALL: i32 = 102;

/// Has each page of a new mapping become resident only when it is touched.
///
/// # Safety
/// Nothing has used the mapping yet.
pub(crate) unsafe fn commit_page_by_page(pages: Range<usize>) {
    let (start, len) = (pages.start as *mut c_void, pages.len());
    // SAFETY: the caller's promise, so there are no contents to lose.
    unsafe {
        // Before Linux 6.7 MAP_STACK does not rule out huge pages. A kernel without them refuses, which is as good.
        libc::madvise(start, len, libc::MADV_NOHUGEPAGE);
        // This fails only for locked memory. It stays locked, since the program may keep secrets on a stack.
        if check(libc::madvise(start, len, libc::MADV_DONTNEED))
            .is_err_and(|it| it.raw_os_error() == Some(libc::EINVAL))
        {
            libc::syscall(libc::SYS_mlock2, start, len, libc::MLOCK_ONFAULT);
        }
    }
}

/// How many `mprotect` guards the process may have. Each costs two mappings, and an eighth of the
/// limit is left for the allocator and for threads, which would abort without one.
pub(crate) fn most_protected_guards() -> usize {
    static MAPPINGS: Lazy<Option<usize>> = Lazy::new(|| field("/proc/sys/vm/max_map_count", 0));
    MAPPINGS.unwrap_or(65_530) / 16 * 7
}

/// What `ulimit -v` leaves, if it is set and `/proc` tells.
pub(crate) fn address_space_left() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    let pages: usize = (limit.rlim_cur != libc::RLIM_INFINITY).then(|| field("/proc/self/statm", 0))??;
    Some((limit.rlim_cur as usize).saturating_sub(pages * crate::sys::page_size()))
}

pub(crate) fn mapping_count() -> Option<usize> {
    let maps = io::BufReader::new(std::fs::File::open("/proc/self/maps").ok()?);
    io::BufRead::split(maps, b'\n').try_fold(0, |count, line| line.ok().map(|_| count + 1))
}

/// Says whether `pages` are now sure to fault.
///
/// qemu-user accepts a marker and ignores it, so none is trusted until one has been seen to guard.
///
/// # Safety
/// `pages` is a page-aligned part of a mapping, and nothing uses it.
pub(crate) unsafe fn install_guard_marker(pages: Range<usize>) -> bool {
    static MARKERS_GUARD: OnceBool = OnceBool::new();
    // Tried each time, since `mlockall` makes even a new kernel refuse.
    // SAFETY: the caller gives the pages up.
    let is_accepted = unsafe { libc::madvise(pages.start as *mut c_void, pages.len(), MADV_GUARD_INSTALL) } == 0;
    // With no descriptors for the proof, this marker does not count, and the next one tries again.
    is_accepted && MARKERS_GUARD.get_or_try_init(|| is_unreadable(pages.start)).unwrap_or(false)
}

/// Has the kernel read `address` into a pipe, since it gives an error where we would get a signal.
fn is_unreadable(address: usize) -> io::Result<bool> {
    let (_reader, writer) = io::pipe()?;
    // SAFETY: only the kernel reads the address, and it checks it.
    match check(unsafe { libc::write(writer.as_raw_fd(), address as *const c_void, 1) }) {
        Err(error) if error.raw_os_error() == Some(libc::EFAULT) => Ok(true),
        result => result.map(|_| false),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::sys::{Mapping, install_guard, page_size};

    #[test]
    fn a_guard_of_either_kind_covers_its_page_and_no_more() {
        for use_marker in [true, false] {
            let mapping = Mapping::reserve(3 * page_size()).unwrap();
            let guard = mapping.addresses().start + page_size()..mapping.addresses().end - page_size();
            // SAFETY: the mapping is new.
            unsafe { install_guard(&mapping, guard.clone(), use_marker) }.unwrap();
            let edges = [guard.start - 1, guard.start, guard.end - 1, guard.end];
            assert_eq!(edges.map(|address| is_unreadable(address).unwrap()), [false, true, true, false]);
        }
    }
}
