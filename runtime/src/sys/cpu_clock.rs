//! POSIX's clock of one thread's processor time.

use std::mem::MaybeUninit;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct CpuClock(libc::clockid_t);

impl CpuClock {
    pub(super) fn of_this_thread() -> CpuClock {
        let mut clock = 0;
        // SAFETY: the thread is this one, so it is alive, and `clock` outlives the call.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        CpuClock(clock)
    }

    /// Zero if the thread has ended.
    pub(super) fn read(self) -> Duration {
        let mut time = MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: `time` outlives the call, and all zeros is a valid `timespec`.
        let time = unsafe {
            libc::clock_gettime(self.0, time.as_mut_ptr());
            time.assume_init()
        };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}
