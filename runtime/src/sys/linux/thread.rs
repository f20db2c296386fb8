//! How sysmon tells a thread that computes from one that sleeps.

use super::process::field;
use crate::sys::cpu_clock::CpuClock;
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

    /// Sends the thread SIGURG, as Go does to preempt, and says whether it could.
    pub(crate) fn poke(self) -> bool {
        // SAFETY: the call takes numbers, and reaches no thread outside this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread_id, libc::SIGURG) == 0 }
    }

    /// Whether the thread is known to be running or waiting for a processor.
    pub(crate) fn is_runnable(self) -> bool {
        field(&format!("/proc/self/task/{}/stat", self.thread_id), 0) == Some('R')
    }
}
