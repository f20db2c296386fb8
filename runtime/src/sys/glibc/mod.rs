//! Thread-locals that follow a goroutine.
//!
//! Rust and C reach every thread-local through one register, the thread pointer. It points into a *block*,
//! which glibc puts at the top of a thread's stack. Here each goroutine's stack has a block too, and an M
//! loads the register as it resumes the goroutine:
//!
//! ```text
//!  low                                                                          high
//!  | guard |       <- the goroutine's frames | donor's frames | thread-locals | glibc's |
//!                                            `---------------- the block --------------'
//! ```
//!
//! A thread that is on its own block is *at home*. `docs/safety.md` lists all that this assumes of glibc.
//!
//! - [`donor`] has glibc build a block, and take it down again.
//! - [`mould`] copies such a block, which is how most are made.
//! - [`check`] tries the whole method once, before any goroutine depends on it.
//! - [`interpose`] mends the calls that would notice that a block has no thread.
//! - [`variables`] finds where other code keeps its thread-locals.
//! - `spans` and `shard` let `tracing` serve more goroutines than it could threads.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[macro_use]
mod arch;

mod check;
mod donor;
mod interpose;
mod layout;
mod mould;
mod remains;
#[cfg(feature = "tracing")]
mod shard;
#[cfg(feature = "tracing")]
mod spans;
mod variables;

pub(crate) use arch::avoid_fsgsbase;
pub(crate) use check::Blocks;
pub(crate) use donor::Leaving;
pub(crate) use mould::avoid_copies;
pub(crate) use remains::{prepare_to_vanish, vanish_on_return};
pub(crate) use variables::thread_local_bytes;

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

/// What we keep in each block, and in each real thread's. Only whoever may use the block touches it.
#[repr(C, align(32))]
struct Record {
    /// The scheduler's M, on whose thread the block is in use.
    m: Cell<*const ()>,
    /// That thread's own pointer, or 0 if this is its own block.
    home: Cell<usize>,
    /// The thread pointer that selects this block.
    pointer: Cell<usize>,
    /// How many reasons its goroutine has to stay on its thread.
    pins: Cell<u32>,
    /// What glibc takes for its thread's id.
    id: Cell<i32>,
    /// The lowest address of the stack below it.
    bottom: Cell<usize>,
    /// Where the donor's frames end.
    donor_stack_pointer: Cell<usize>,
}

thread_local! {
    static HERE: Record = const {
        Record {
            m: Cell::new(ptr::null()),
            home: Cell::new(0),
            pointer: Cell::new(0),
            pins: Cell::new(0),
            id: Cell::new(0),
            bottom: Cell::new(0),
            donor_stack_pointer: Cell::new(0),
        }
    };
}

/// The M that was last set on this thread, whichever block the thread is on.
#[inline]
pub(crate) fn current_m() -> *const () {
    HERE.with(|here| here.m.get())
}

/// Call at home.
pub(crate) fn set_current_m(m: *const ()) {
    HERE.with(|here| here.m.set(m));
}

/// The sole right to use one block. Its memory must stay mapped until [`Block::give_up`] has ended.
#[derive(Debug)]
#[must_use]
pub(crate) struct Block(NonNull<Record>);

// SAFETY: a block's thread-locals see one line of control, as a thread's do. Which thread carries it is all that changes.
unsafe impl Send for Block {}

impl Block {
    #[inline]
    fn record(&self) -> &Record {
        // SAFETY: the record is in the block.
        unsafe { self.0.as_ref() }
    }

    /// Calls `f` with this block's thread-locals. A panic that leaves `f` aborts.
    ///
    /// # Safety
    /// `f` takes no value in or out that is tied to a thread, and does not park the caller.
    #[inline]
    pub(crate) unsafe fn enter<T>(&mut self, f: impl FnOnce() -> T) -> T {
        #[cfg(feature = "tracing")]
        spans::adopt_subscriber();
        let record = self.record();
        HERE.with(|here| {
            record.m.set(here.m.get());
            record.home.set(if here.home.get() == 0 { arch::thread_pointer() } else { here.home.get() });
        });
        // SAFETY: nobody else has the block, and the rest is the caller's promise.
        unsafe { call_on(record.pointer.get(), f) }
    }

    /// Whether its goroutine must stay on the thread that it has just run on.
    #[inline]
    pub(crate) fn is_pinned(&self) -> bool {
        self.record().pins.get() > 0
    }

    /// For a new goroutine, which does not answer for what the last one left locked.
    #[inline]
    pub(crate) fn unpin(&mut self) {
        self.record().pins.set(0);
    }
}

/// Whether the caller is on a goroutine's block.
#[inline]
pub(crate) fn is_away() -> bool {
    HERE.with(|here| here.home.get()) != 0
}

/// Call before starting a goroutine.
#[inline]
pub(crate) fn before_spawn() {
    #[cfg(feature = "tracing")]
    if spans::is_unsettled() && is_away() {
        spans::adopt_subscriber();
    }
}

/// Whether the caller is the thread that runs a block's destructors.
pub(crate) fn is_leaving() -> bool {
    HERE.with(|here| here.home.get() == 0 && here.pointer.get() != 0)
}

/// Calls `f` with the thread's own thread-locals. A panic that leaves `f` aborts.
///
/// # Safety
/// `f` takes no value in or out that is tied to a thread, and does not park.
#[inline]
pub(crate) unsafe fn at_home<T>(f: impl FnOnce() -> T) -> T {
    match HERE.with(|here| here.home.get()) {
        0 => call_apart(f),
        // SAFETY: the thread's own block is idle while the thread is on another. The rest is the caller's promise.
        home => unsafe { call_on(home, f) },
    }
}

/// Never inlined, so that no thread-local's address is shared with a caller that may park.
#[inline(never)]
fn call_apart<T>(f: impl FnOnce() -> T) -> T {
    f()
}

/// # Safety
/// As for [`at_home`], and `pointer` is that of a block which nothing else is using.
#[inline]
unsafe fn call_on<T, F: FnOnce() -> T>(pointer: usize, f: F) -> T {
    type Call<F, T> = (ManuallyDrop<F>, MaybeUninit<T>);

    unsafe extern "C" fn trampoline<T, F: FnOnce() -> T>(call: *mut c_void) {
        // SAFETY: it is given the `Call` below, once.
        let (f, result) = unsafe { &mut *call.cast::<Call<F, T>>() };
        // SAFETY: as above.
        result.write(unsafe { ManuallyDrop::take(f) }());
    }

    let mut call: Call<F, T> = (ManuallyDrop::new(f), MaybeUninit::uninit());
    // SAFETY: the caller's promise. The trampoline writes the result, or aborts.
    unsafe {
        arch::call_on(pointer, trampoline::<T, F>, (&raw mut call).cast());
        call.1.assume_init()
    }
}

/// Keeps the calling goroutine on its thread until a matching [`unpin`].
fn pin() {
    HERE.with(|here| here.pins.set(here.pins.get() + 1));
}

fn unpin() {
    HERE.with(|here| here.pins.set(here.pins.get().saturating_sub(1)));
}
