//! Goroutine stacks. They cannot move or grow, so each reserves its whole size, and the kernel
//! commits a page when it is first touched.
//!
//! Stacks are carved from arenas, and each has a guard page below it:
//!
//! ```text
//!  low                                                               high
//!  | guard |        <- stack 0 | guard |        <- stack 1 | guard | ...
//!          ^ bottom        top ^
//! ```
#![allow(unsafe_code)]

mod pool;

pub(crate) use pool::StackPool;

use crate::sys;
use corosensei::stack::StackPointer;
use std::io;

const SMALLEST: usize = 16 << 10;
/// Less than this would overflow while a panic prints its backtrace. Untouched pages cost nothing.
const SMALLEST_GIVEN: usize = 64 << 10;
const LARGEST: usize = 1 << 30;

/// Checks a size that a user asked for, and rounds it up to whole pages.
pub(crate) fn checked_size(bytes: usize) -> io::Result<usize> {
    if !(SMALLEST..=LARGEST).contains(&bytes) {
        let problem = format!("stack_size is {bytes} bytes, but must be from 16 KiB to 1 GiB");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    Ok(bytes.max(SMALLEST_GIVEN).next_multiple_of(sys::page_size()))
}

/// The sole right to use one guarded stack. Its memory belongs to the [`StackPool`] that made it.
#[derive(Debug)]
pub(crate) struct Stack {
    top: StackPointer,
    size: usize,
}

impl Stack {
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    fn bottom(&self) -> usize {
        self.top.get() - self.size
    }

    fn discard_contents(&mut self) {
        // SAFETY: no coroutine has this stack, or it would own the value.
        unsafe { sys::discard_pages(self.bottom()..self.top.get()) };
    }
}

// SAFETY: the pool makes a `Stack` only of page-aligned memory, at least `SMALLEST`, with its guard
// in place, and unmaps it only when no goroutine is left on any stack.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        self.top
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.bottom() - sys::page_size()).expect("address 0 is never mapped")
    }
}
