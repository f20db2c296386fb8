//! Announcing that the thread may block: Go's `entersyscall` and `exitsyscall`.
//!
//! The P stays with the M, on loan as for any user code. The announcement only lets sysmon retake it
//! without first finding out whether the thread sleeps. So a short call costs two stores.

use super::checkpoint;
use super::m::CurrentM;
use crate::trace::Event;

/// The time between `enter_syscall` and `exit_syscall`. Dropping it, as a panic does, ends that time
/// without parking.
#[must_use]
pub(crate) struct Syscall(Option<CurrentM>);

/// From here the goroutine stays on its thread, and its waits block that thread.
#[inline]
pub(crate) fn enter_syscall() -> Syscall {
    let outermost = CurrentM::get().filter(|m| !m.in_syscall());
    Syscall(outermost.inspect(|m| tick(m, |g| Event::SyscallEnter { g })))
}

#[inline]
fn tick(m: &CurrentM, event: impl FnOnce(u64) -> Event) {
    m.sched.record(|| event(m.g().map_or(0, |g| g.id())));
    m.syscall_tick.add(1);
}

/// Parks if the P was retaken, until there is one again.
#[inline]
pub(crate) fn exit_syscall(syscall: Syscall) {
    drop(syscall);
    checkpoint();
}

impl Drop for Syscall {
    #[inline]
    fn drop(&mut self) {
        if let Some(m) = &self.0 {
            tick(m, |g| Event::SyscallExit { g });
        }
    }
}

/// Gives the P away at once, because the thread is certain to block. Does nothing on a plain thread.
pub(crate) fn enter_syscall_block() {
    if let Some(m) = CurrentM::get()
        && let Some(p) = m.take_back_p()
    {
        m.sched.handoff_p_from(&m, p);
    }
}
