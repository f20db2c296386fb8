//! What macOS says of threads and of the process, and its ways with signals.

use crate::sys::check;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem};

/// The kernel fills in a fault's code even for a SIGSEGV that was sent.
pub(crate) const SENT_SIGNALS_LOOK_LIKE_FAULTS: bool = true;

/// SIGPIPE goes to the process here, so one thread's mask cannot stop it. A flag on the open file does.
/// The flag stays, since clearing it would race with a write through a duplicate.
pub(crate) fn suppress_sigpipe(fd: BorrowedFd<'_>, write: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    const F_SETNOSIGPIPE: i32 = 73;
    // SAFETY: this command takes an integer.
    match check(unsafe { libc::fcntl(fd.as_raw_fd(), F_SETNOSIGPIPE, 1) }) {
        // A socket that has ended in both directions takes no more options.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Err(io::Error::from_raw_os_error(libc::EPIPE)),
        result => result.and_then(|_| write()),
    }
}

/// A way to watch one thread from another: its Mach port.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe(libc::mach_port_t);

impl ThreadProbe {
    pub(crate) fn of_this_thread() -> ThreadProbe {
        // SAFETY: the thread is this one, so it is alive. The call adds no reference that we would have to release.
        ThreadProbe(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) })
    }

    /// The processor time that the thread has used, or zero if it has ended.
    pub(crate) fn cpu_time(self) -> Duration {
        let libc::thread_basic_info { user_time, system_time, .. } = self.info();
        let duration = |time: libc::time_value_t| Duration::new(time.seconds as u64, time.microseconds as u32 * 1000);
        duration(user_time) + duration(system_time)
    }

    /// The kernel has no such setting.
    pub(crate) fn set_short_slice(self, _is_short: bool) {}

    /// Never can: a thread is signalled by its `pthread_t`, which must not be used once it has ended.
    pub(crate) fn poke(self) -> bool {
        false
    }

    /// Whether the thread is running or waiting for a processor.
    pub(crate) fn is_runnable(self) -> Option<bool> {
        Some(self.info().run_state == libc::TH_STATE_RUNNING)
    }

    /// All zeros if the thread has ended.
    fn info(self) -> libc::thread_basic_info {
        let mut words = libc::THREAD_BASIC_INFO_COUNT;
        // SAFETY: all zeros is a valid record, which has room for `words`. The kernel checks the port.
        unsafe {
            let mut info: libc::thread_basic_info = mem::zeroed();
            libc::thread_info(self.0, libc::THREAD_BASIC_INFO as _, (&raw mut info).cast(), &mut words);
            info
        }
    }
}

fn this_process() -> Option<libc::proc_taskinfo> {
    let size = size_of::<libc::proc_taskinfo>() as i32;
    // SAFETY: all zeros is a valid record, which has room for `size` bytes.
    unsafe {
        let mut info: libc::proc_taskinfo = mem::zeroed();
        let filled = libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDTASKINFO, 0, (&raw mut info).cast(), size);
        (filled == size).then_some(info)
    }
}

pub(crate) fn thread_count() -> Option<usize> {
    this_process().map(|info| info.pti_threadnum as usize)
}

pub(crate) fn resident_bytes() -> Option<usize> {
    this_process().map(|info| info.pti_resident_size as usize)
}
