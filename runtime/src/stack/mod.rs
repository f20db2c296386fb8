//! Goroutine stacks. They cannot move or grow, so each reserves its whole size, and the kernel
//! commits a page when it is first touched.
//!
//! Stacks are carved from arenas, and each has a guard page below it. Where goroutines have thread-locals
//! of their own, a block of them lies above each stack, and is reused with it:
//!
//! ```text
//!  low                                                                   high
//!  | guard |        <- stack 0 | block | guard |        <- stack 1 | block | ...
//!          ^ bottom       base ^
//! ```
#![allow(unsafe_code)]

mod pool;
mod shedding;

pub(crate) use pool::StackPool;

use crate::sys::{self, Block};
use corosensei::stack::StackPointer;
use std::io;
use std::ops::Range;

const SMALLEST: usize = 16 << 10;
/// Less than this would overflow while a panic prints its backtrace. Untouched pages cost nothing.
const SMALLEST_GIVEN: usize = 64 << 10;
const LARGEST: usize = 1 << 30;
const SHALLOW: usize = 4 << 10;
/// Every stack's base is a multiple of this.
const BASE_ALIGNMENT: usize = 64;

/// Checks a size that a user asked for, and rounds it up to whole pages.
pub fn checked_size(bytes: usize) -> io::Result<usize> {
    if !(SMALLEST..=LARGEST).contains(&bytes) {
        let problem = format!("stack_size is {bytes} bytes, but must be from 16 KiB to 1 GiB");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    Ok(bytes.max(SMALLEST_GIVEN).next_multiple_of(sys::page_size()))
}

fn start_of_page(address: usize) -> usize {
    address & !(sys::page_size() - 1)
}

/// The addresses of a stack of `size`, given one in its first few words.
pub(crate) fn addresses(near_base: usize, size: usize) -> Range<usize> {
    let base = near_base.next_multiple_of(BASE_ALIGNMENT);
    start_of_page(base).saturating_sub(size)..base
}

/// What a goroutine needs in order to start.
#[derive(Debug)]
pub(crate) struct Stack {
    pub(crate) memory: Memory,
    pub(crate) block: Option<Block>,
}

/// The sole right to use one guarded stack's memory, which belongs to the [`StackPool`] that made it.
#[derive(Debug)]
pub(crate) struct Memory {
    base: StackPointer,
    /// The whole pages below `base`. What a block leaves of its lowest page comes on top.
    size: usize,
}

impl Memory {
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    fn bottom(&self) -> usize {
        start_of_page(self.base.get()) - self.size
    }

    /// The stack, and the `room` for a block above it.
    fn with_room(&self, room: usize) -> Range<usize> {
        self.bottom()..self.base.get() + room
    }

    /// Leaves the pages that nearly every goroutine touches.
    fn discard_deep_pages(&mut self) {
        // SAFETY: no coroutine has this stack, or it would own the value.
        unsafe { sys::discard_pages(self.bottom()..start_of_page(self.base.get() - SHALLOW)) };
    }

    /// Leaves the block whole.
    fn discard_contents(&mut self) {
        // SAFETY: no coroutine has this stack, or it would own the value.
        unsafe { sys::discard_pages(self.bottom()..self.bottom() + self.size) };
    }
}

// SAFETY: the pool makes a `Memory` only with an aligned base, at least `SMALLEST`, with its guard
// in place, and unmaps it only when no goroutine is left on any stack.
unsafe impl corosensei::stack::Stack for Memory {
    #[inline]
    fn base(&self) -> StackPointer {
        self.base
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.bottom() - sys::page_size()).expect("address 0 is never mapped")
    }
}
