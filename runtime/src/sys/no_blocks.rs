//! The names of `glibc/`, for systems where a goroutine cannot have thread-locals of its own.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;
use std::{io, ptr};

/// There is never one.
#[derive(Debug)]
pub(crate) struct Blocks {
    pub(crate) room: usize,
    pub(crate) multiplies_heaps: bool,
    never: Block,
}

impl Blocks {
    pub(crate) fn get() -> io::Result<Result<&'static Blocks, &'static str>> {
        Ok(Err("goroutines have thread-locals of their own only on Linux with glibc, on x86-64 and 64-bit Arm"))
    }

    pub(crate) unsafe fn make(&self, _stack: Range<usize>) -> io::Result<Block> {
        match self.never {}
    }
}

#[derive(Debug)]
pub(crate) enum Block {}

impl Block {
    pub(crate) unsafe fn enter<T>(&mut self, _f: impl FnOnce() -> T) -> T {
        match *self {}
    }

    pub(crate) fn is_pinned(&self) -> bool {
        match *self {}
    }

    pub(crate) fn unpin(&mut self) {
        match *self {}
    }

    pub(crate) unsafe fn give_up(self) -> Result<Leaving, (Block, io::Error)> {
        match self {}
    }
}

#[derive(Debug)]
pub(crate) struct Leaving(Block);

impl Leaving {
    pub(crate) fn join(self, _limit: Option<Duration>) -> Result<(), Leaving> {
        match self.0 {}
    }
}

thread_local! {
    static CURRENT_M: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

#[inline]
pub(crate) fn current_m() -> *const () {
    CURRENT_M.get()
}

pub(crate) fn set_current_m(m: *const ()) {
    CURRENT_M.set(m);
}

pub(crate) fn before_spawn() {}

pub(crate) fn is_leaving() -> bool {
    false
}

/// Never inlined, so that no thread-local's address is shared with a caller that may park.
#[inline(never)]
pub(crate) unsafe fn at_home<T>(f: impl FnOnce() -> T) -> T {
    f()
}

/// These systems cannot end a thread and keep its thread-locals.
pub(crate) fn vanish_on_return() -> bool {
    false
}

pub(crate) fn prepare_to_vanish() {}

pub(crate) fn avoid_fsgsbase() {}

pub(crate) fn avoid_copies() {}

/// These systems keep thread-locals apart from a thread's stack.
pub(crate) fn thread_local_bytes() -> usize {
    0
}
