//! What the kernel says of the whole process.

use crate::sys::page_size;
use std::fs;

/// A numeric field of a file in `/proc/self`, counted from 0 and from after the name, if there is one.
fn field(file: &str, index: usize) -> Option<usize> {
    let bytes = fs::read(file).ok()?;
    let after_name = bytes.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(index)?.parse().ok()
}

pub(crate) fn thread_count() -> Option<usize> {
    // qemu-user leaves the field at zero, which would pass for a process with every thread asleep.
    field("/proc/self/stat", 17).filter(|&count| count > 0)
}

pub(crate) fn resident_bytes() -> Option<usize> {
    field("/proc/self/statm", 1).map(|pages| pages * page_size())
}
