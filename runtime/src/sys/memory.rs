//! Address space for stacks: reserving it, guarding it and giving its pages back.

use super::{check, os};
use once_cell::sync::Lazy;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

static PROTECTED_GUARDS: AtomicUsize = AtomicUsize::new(0);
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// At least as many as the mappings that abandoned goroutines have left.
static REMAINS: AtomicUsize = AtomicUsize::new(0);
/// A thread has as many mappings as this many guards do: its stack, and two for signals, each with a guard.
const GUARDS_PER_THREAD: usize = 3;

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
        // With no access at first, since after `mlockall` the kernel would make all of it resident at once.
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) };
        let start = check(start.expose_provenance() as isize)? as usize;
        let mapping = Mapping { addresses: start..start + bytes, protected_guards: AtomicUsize::new(0) };
        // SAFETY: the range is the new mapping.
        unsafe { os::commit_page_by_page(mapping.addresses()) };
        // SAFETY: as above.
        check(unsafe { libc::mprotect(start as *mut _, bytes, libc::PROT_READ | libc::PROT_WRITE) })?;
        Ok(mapping)
    }

    /// Shows that there is room for `bytes`. One that only just fitted would fail other threads' allocations meanwhile.
    pub(crate) fn trial(bytes: usize) -> io::Result<Mapping> {
        const MARGIN: usize = 4 << 20;
        if os::address_space_left().is_some_and(|left| left < bytes + MARGIN) {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        Mapping::reserve(bytes)
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }

    /// Call before there is a guard. Linux joins the pieces again only if the mapping had been written to as a whole.
    ///
    /// # Safety
    /// Nothing uses the mapping yet.
    pub(crate) unsafe fn prepare_to_lift_guards(&self) {
        // SAFETY: the byte is in the mapping, and is zero already.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(self.addresses.end - 1).write_volatile(0) };
    }

    /// Undoes the guards that have split it.
    ///
    /// # Safety
    /// No stack in it will grow again.
    pub(crate) unsafe fn lift_guards(&self) {
        let (start, len) = (self.addresses.start as *mut _, self.addresses.len());
        // SAFETY: the range is this mapping, and the caller needs no guard in it.
        if unsafe { libc::mprotect(start, len, libc::PROT_READ | libc::PROT_WRITE) } == 0 {
            PROTECTED_GUARDS.fetch_sub(self.protected_guards.swap(0, Relaxed), Relaxed);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and its owner has done with it.
        unsafe { libc::munmap(self.addresses.start as *mut _, self.addresses.len()) };
        PROTECTED_GUARDS.fetch_sub(*self.protected_guards.get_mut(), Relaxed);
    }
}

/// Says what to do about `error`, from [`Mapping::reserve`]. The usual cause is given by the caller.
pub(crate) fn explain_no_mapping(error: io::Error, usual: &'static str) -> io::Error {
    let problem = match error.raw_os_error() {
        Some(libc::EAGAIN) => "after `mlockall`, address space counts as locked memory: raise `ulimit -l`",
        _ => usual,
    };
    io::Error::new(io::ErrorKind::OutOfMemory, problem)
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
    if PROTECTED_GUARDS.load(Relaxed) >= os::most_protected_guards() || !has_mappings_to_spare() || !protect() {
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, os::OUT_OF_GUARDS));
    }
    PROTECTED_GUARDS.fetch_add(1, Relaxed);
    mapping.protected_guards.fetch_add(1, Relaxed);
    Ok(())
}

/// Threads may go a little past the limit on guards. What is then left is for the allocator and the program.
fn has_mappings_to_spare() -> bool {
    let has_spare = || {
        let in_use = PROTECTED_GUARDS.load(Relaxed) + GUARDS_PER_THREAD * THREADS.load(Relaxed);
        in_use + REMAINS.load(Relaxed) / 2
            < os::most_protected_guards().saturating_add(os::most_protected_guards() / 14)
    };
    has_spare() || {
        correct_remains();
        has_spare()
    }
}

/// Counts mappings that stay for the life of the process.
pub(crate) fn note_remains(most_mappings: usize) {
    REMAINS.fetch_add(most_mappings, Relaxed);
}

/// The kernel joins most of them. Asking it is slow, so that is left until the estimate is in the way.
#[cold]
fn correct_remains() {
    static CORRECTED: Mutex<usize> = Mutex::new(0);
    let mut corrected = CORRECTED.lock().unwrap_or_else(PoisonError::into_inner);
    let estimate = REMAINS.load(Relaxed);
    if estimate != *corrected {
        *corrected = os::mapping_count().map_or(estimate, |all| all.min(estimate));
        REMAINS.fetch_sub(estimate - *corrected, Relaxed);
    }
}

/// The share of the process's mappings that one thread takes, until it is dropped.
///
/// std maps a signal stack from inside each new thread, and aborts if it cannot. So the room is tried first.
#[derive(Debug)]
pub(crate) struct ThreadRoom(());

impl ThreadRoom {
    pub(crate) fn reserve(stack_size: usize) -> io::Result<ThreadRoom> {
        /// Address space that threads leave to the heap.
        const HEADROOM: usize = 32 << 20;
        let trial = Mapping::trial(stack_size + HEADROOM).map_err(|error| {
            let usual = match Mapping::reserve(page_size()) {
                Ok(_) => "address space has run out: raise `ulimit -v`",
                Err(_) => "address space or mappings have run out: raise `ulimit -v` or vm.max_map_count",
            };
            explain_no_mapping(error, usual)
        })?;
        let split = |nth: usize| {
            let page = trial.addresses.start + (2 * nth + 1) * page_size();
            // SAFETY: the page is in the trial mapping, which nothing uses.
            unsafe { libc::mprotect(page as *mut _, page_size(), libc::PROT_NONE) == 0 }
        };
        if !has_mappings_to_spare() || !(0..GUARDS_PER_THREAD + 2).all(split) {
            let problem = "memory mappings have run out: raise vm.max_map_count";
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, problem));
        }
        THREADS.fetch_add(1, Relaxed);
        Ok(ThreadRoom(()))
    }
}

impl Drop for ThreadRoom {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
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
