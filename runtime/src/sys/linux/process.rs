//! What the kernel says of the whole process.

use crate::sys::page_size;
use std::fs;
use std::str::FromStr;

/// A field of a file in `/proc`, counted from 0. A name in brackets, which may itself hold one, is skipped with all
/// that comes before it.
pub(super) fn field<T: FromStr>(file: &str, index: usize) -> Option<T> {
    let bytes = fs::read(file).ok()?;
    let after_name = bytes.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(index)?.parse().ok()
}

pub(crate) fn thread_count() -> Option<usize> {
    // qemu-user leaves the field at zero, which would pass for a process with every thread asleep.
    field("/proc/self/stat", 17).filter(|&count| count > 0)
}

pub(crate) fn resident_bytes() -> Option<usize> {
    field("/proc/self/statm", 1).map(|pages: usize| pages * page_size())
}

/// How many processors the caller's affinity allows, whatever its cgroup's quota.
pub(crate) fn allowed_processors() -> Option<usize> {
    // SAFETY: all zeros is a valid set, and the size is that of the set.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then(|| libc::CPU_COUNT(&set) as usize)
    }
}
