//! What FreeBSD says of threads and of the process, and its ways with signals.

pub(crate) use crate::sys::signal::mask_sigpipe as suppress_sigpipe;

use crate::sys::cpu_clock::CpuClock;
use crate::sys::page_size;
use std::time::Duration;
use std::{mem, process, ptr};

pub(crate) const SENT_SIGNALS_LOOK_LIKE_FAULTS: bool = false;

/// A way to watch one thread from another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe(CpuClock);

impl ThreadProbe {
    pub(crate) fn of_this_thread() -> ThreadProbe {
        ThreadProbe(CpuClock::of_this_thread())
    }

    /// The processor time that the thread has used, or zero if it has ended.
    pub(crate) fn cpu_time(self) -> Duration {
        self.0.read()
    }

    /// The kernel has no such setting.
    pub(crate) fn set_short_slice(self, _is_short: bool) {}

    /// Never can: a thread is signalled by its `pthread_t`, which must not be used once it has ended.
    pub(crate) fn poke(self) -> bool {
        false
    }

    /// Never known: the kernel gives the states of all threads or of none, which is too much for each look.
    pub(crate) fn is_runnable(self) -> Option<bool> {
        None
    }
}

fn this_process() -> Option<libc::kinfo_proc> {
    let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, process::id().cast_signed()];
    let mut size = size_of::<libc::kinfo_proc>();
    // SAFETY: all zeros is a valid record, which has room for `size` bytes, and nothing is set.
    unsafe {
        let mut info: libc::kinfo_proc = mem::zeroed();
        let status = libc::sysctl(name.as_ptr(), name.len() as _, (&raw mut info).cast(), &mut size, ptr::null(), 0);
        (status == 0).then_some(info)
    }
}

pub(crate) fn thread_count() -> Option<usize> {
    this_process().map(|info| info.ki_numthreads as usize)
}

pub(crate) fn resident_bytes() -> Option<usize> {
    this_process().map(|info| info.ki_rssize as usize * page_size())
}
