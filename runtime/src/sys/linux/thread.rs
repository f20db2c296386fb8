//! How sysmon tells a thread that computes from one that sleeps.

use super::process::field;
use crate::sys::cpu_clock::CpuClock;
use std::mem;
use std::time::Duration;

/// A way to watch one thread from another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe {
    thread_id: libc::pid_t,
    cpu_clock: CpuClock,
}

impl ThreadProbe {
    pub(crate) fn of_this_thread() -> ThreadProbe {
        // SAFETY: the call takes nothing and cannot fail.
        let thread_id = unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t;
        ThreadProbe { thread_id, cpu_clock: CpuClock::of_this_thread() }
    }

    /// The processor time that the thread has used, or zero if it has ended.
    pub(crate) fn cpu_time(self) -> Duration {
        self.cpu_clock.read()
    }

    /// Asks the kernel for its shortest time slice, or for the usual one. From Linux 6.12, a thread with a shorter slice
    /// gets a processor sooner, and no larger a share. It needs no privilege, and new threads inherit it.
    pub(crate) fn set_short_slice(self, is_short: bool) {
        const SHORTEST_NANOS: u64 = 100_000;
        // SAFETY: all zeros is a valid `sched_attr`, which outlives the calls, and the size is its own.
        unsafe {
            let mut settings: libc::sched_attr = mem::zeroed();
            let is_read =
                libc::syscall(libc::SYS_sched_getattr, self.thread_id, &raw mut settings, size_of_val(&settings), 0)
                    == 0;
            if is_read && settings.sched_policy == libc::SCHED_OTHER as u32 {
                settings.sched_runtime = if is_short { SHORTEST_NANOS } else { 0 };
                libc::syscall(libc::SYS_sched_setattr, self.thread_id, &raw const settings, 0);
            }
        }
    }

    /// Sends the thread SIGURG, as Go does to preempt, and says whether it could.
    pub(crate) fn poke(self) -> bool {
        // SAFETY: the call takes numbers, and reaches no thread outside this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread_id, libc::SIGURG) == 0 }
    }

    /// Whether the thread is running or waiting for a processor. Not known without `/proc` and a spare descriptor.
    pub(crate) fn is_runnable(self) -> Option<bool> {
        field(&format!("/proc/self/task/{}/stat", self.thread_id), 0).map(|state: char| state == 'R')
    }
}
