//! Letting a goroutine be its M's thread for the length of a call.
#![allow(unsafe_code)]

use crate::sched::m::CurrentM;
use crate::sys;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;

/// Runs `f` on the M's stack and with the M's thread-locals. Call it inside `enter_syscall`.
///
/// The stack is part of being the thread: `stacker`, for one, keeps its bounds in a thread-local.
#[inline]
pub(crate) fn as_os_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    let Some(m) = CurrentM::get().filter(|m| !m.is_lent_out.load(Relaxed)) else { return f() };
    // A simulated goroutine may park even now, so it stays on its own stack. It has the thread to itself.
    let Some(g) = m.g().filter(|_| !m.allows_parking()) else { return f() };
    m.is_lent_out.store(true, Relaxed);
    // A panic is counted in a thread-local, so it has to end on the block where it began.
    // SAFETY: `g` is the caller, which cannot park now. `f`, its result and a panic's payload are `Send`.
    let outcome = unsafe { g.on_m_stack(|| sys::at_home(|| panic::catch_unwind(AssertUnwindSafe(f)))) };
    m.is_lent_out.store(false, Relaxed);
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Whether the caller is inside [`as_os_thread`].
pub(crate) fn is_os_thread() -> bool {
    CurrentM::get().is_some_and(|m| m.is_lent_out.load(Relaxed))
}
