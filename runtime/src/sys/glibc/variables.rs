//! Other code's thread-locals, seen as plain words of memory.

use super::HERE;
use crate::sys::Mapping;
use std::ffi::c_void;
use std::ops::Range;
use std::{io, ptr, slice};

pub(super) const WORD: usize = size_of::<usize>();
/// How many of the program's modules are compared. The program itself comes first.
const MOST_MODULES: usize = 64;

/// Calls `visit` for each module that has thread-locals, with the caller's copy of them if it has one yet.
fn for_each_module(mut visit: impl FnMut(&libc::Elf64_Phdr, Option<usize>)) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::Elf64_Phdr, Option<usize>);

    unsafe extern "C" fn each(module: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> i32 {
        // SAFETY: glibc passes a valid module, with that many headers, and the pointer that it was given.
        unsafe {
            let (module, visit) = (&*module, &mut *visit.cast::<Visit<'_>>());
            for header in slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) {
                if header.p_type == libc::PT_TLS {
                    visit(header, Some(module.dlpi_tls_data as usize).filter(|&address| address != 0));
                }
            }
        }
        0
    }

    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// About how much glibc takes from the top of a new thread's stack for thread-locals.
pub(crate) fn thread_local_bytes() -> usize {
    let mut bytes = 0;
    for_each_module(|header, _| bytes += (header.p_memsz + 2 * header.p_align) as usize);
    bytes
}

pub(super) fn largest_alignment() -> usize {
    let mut largest = 0;
    for_each_module(|header, _| largest = largest.max(header.p_align as usize));
    largest
}

/// Where offsets are counted from. Those within our own module are the same in every block.
pub(super) fn origin() -> usize {
    HERE.with(|here| ptr::from_ref(here).expose_provenance())
}

/// One word of a thread-local.
pub(super) struct Word {
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    pub(super) offset: isize,
    pub(super) value: usize,
}

/// The words of the caller's thread-locals that differ after `f`, leaving out a shared C library's.
/// It allocates only afterwards.
pub(super) fn words_changed_by<T>(f: impl FnOnce() -> T) -> io::Result<Vec<Word>> {
    // SAFETY: the call has no precondition.
    let (errno, origin) = (unsafe { libc::__errno_location() }.addr(), origin());
    let mut modules = [const { 0..0 }; MOST_MODULES];
    let mut places = modules.iter_mut();
    for_each_module(|header, start| {
        let words = start.map(|start| start.next_multiple_of(WORD)..(start + header.p_memsz as usize) / WORD * WORD);
        let words = words.filter(|words| words.contains(&origin) || !words.contains(&errno));
        if let Some((words, place)) = words.and_then(|words| Some((words, places.next()?))) {
            *place = words;
        }
    });
    let addresses = || modules.iter().flat_map(|words: &Range<usize>| words.clone().step_by(WORD));
    let count = addresses().count();
    let copies = Mapping::reserve(2 * count * WORD)?;
    // SAFETY: the mapping is zeroed and that long, and outlives the slice.
    let pairs = unsafe { slice::from_raw_parts_mut(copies.addresses().start as *mut [usize; 2], count) };
    let mut copy = |side: usize| {
        for (address, pair) in addresses().zip(&mut *pairs) {
            // SAFETY: the word is in this thread's block. As a volatile read, it gives whatever the memory holds.
            pair[side] = unsafe { ptr::read_volatile(address as *const usize) };
        }
    };
    copy(0);
    let _result = f();
    copy(1);
    let changed = addresses().zip(&*pairs).filter(|(_, [before, after])| before != after);
    Ok(changed
        .map(|(address, &[_, value])| Word { offset: address.wrapping_sub(origin).cast_signed(), value })
        .collect())
}
