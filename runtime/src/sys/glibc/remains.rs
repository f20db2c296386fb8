//! Ending a thread whose thread-locals must stay, at the least cost in mappings.
//!
//! Linux gives a process some 65,000 mappings, and a thread has four: its stack, std's signal stack, and a guard for
//! each. Here std first frees its two, and the stack loses its guard, so that the kernel can join it to its neighbours.

use super::donor;
use super::layout::{self, optional_symbol};
use crate::sys::note_remains;
use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;

/// Registers the destructor of a thread-local, given its value and an address in its module. The last runs first.
type AtThreadExit = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, *mut c_void) -> c_int;

/// Has the calling thread [vanish](donor::vanish) once its function has returned, or else now. No destructor of its
/// thread-locals runs. Returns false if it cannot.
pub(crate) fn vanish_on_return() -> bool {
    extern "C" fn leave(_: *mut c_void) {
        protect_guard(libc::PROT_READ | libc::PROT_WRITE);
        note_remains(2);
        donor::vanish();
    }
    let address = optional_symbol!("__cxa_thread_atexit_impl");
    // SAFETY: the symbol has this type, or is null.
    let at_exit = unsafe { mem::transmute::<usize, Option<AtThreadExit>>(address) };
    // SAFETY: `leave` ignores its argument, and its address is one in this module.
    let register = |at_exit: AtThreadExit| unsafe { at_exit(leave, ptr::null_mut(), leave as *mut c_void) } == 0;
    let is_registered = layout::learn().is_ok() && at_exit.is_some_and(register);
    if !is_registered {
        donor::vanish();
    }
    is_registered
}

/// For a new thread that is likely to vanish. Linux joins mappings only if they share its record of their pages, which
/// a new one takes from its neighbour. This gives the guard that of the stack, to pass on to the next stack below.
pub(crate) fn prepare_to_vanish() {
    protect_guard(libc::PROT_READ | libc::PROT_WRITE);
    protect_guard(libc::PROT_NONE);
}

/// Changes the access to the calling thread's guard, if glibc has given it one and says where.
fn protect_guard(access: c_int) {
    let (mut attributes, mut bottom, mut size, mut guard) = (MaybeUninit::uninit(), ptr::null_mut(), 0, 0);
    // SAFETY: the attributes are read only once they are filled. The guard lies just below the stack, and holds nothing.
    unsafe {
        if guard_is_below_stack() && libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
            libc::pthread_attr_getguardsize(attributes.as_ptr(), &mut guard);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            libc::mprotect(bottom.wrapping_byte_sub(guard), guard, access);
        }
    }
}

/// Before glibc 2.27, a guard was counted as a part of its stack.
fn guard_is_below_stack() -> bool {
    // SAFETY: it returns a constant C string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').map(|part| part.parse().unwrap_or(0)).ge([2u32, 27])
}
