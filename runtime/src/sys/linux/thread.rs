//! How sysmon tells a thread that computes from one that sleeps.

use std::fs;
use std::mem::MaybeUninit;
use std::time::Duration;

/// A way to watch one thread from another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe {
    thread_id: libc::pid_t,
    cpu_clock: libc::clockid_t,
}

impl ThreadProbe {
    pub(crate) fn of_this_thread() -> ThreadProbe {
        let mut cpu_clock = 0;
        // SAFETY: the thread is this one, so it is alive, and `cpu_clock` outlives the call.
        let thread_id = unsafe {
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock);
            libc::syscall(libc::SYS_gettid) as libc::pid_t
        };
        ThreadProbe { thread_id, cpu_clock }
    }

    /// The processor time that the thread has used, or zero if it has ended.
    pub(crate) fn cpu_time(self) -> Duration {
        let mut time = MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: `time` outlives the call, and all zeros is a valid `timespec`.
        let time = unsafe {
            libc::clock_gettime(self.cpu_clock, time.as_mut_ptr());
            time.assume_init()
        };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// Whether the thread is known to be running or waiting for a processor.
    pub(crate) fn is_runnable(self) -> bool {
        // The state follows the name, which is in brackets and may itself hold one.
        let stat = fs::read(format!("/proc/self/task/{}/stat", self.thread_id)).unwrap_or_default();
        stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" R"))
    }
}
