//! Catching the faults that are ours to explain, and passing on the rest.

use super::memory::{Mapping, install_guard, page_size};
use super::{check, os};
use once_cell::sync::OnceCell;
use std::ffi::c_void;
use std::os::fd::AsFd;
use std::time::Duration;
use std::{io, mem, ptr};

/// Which of the two a guard page raises depends on the system.
const SIGNALS: [i32; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// Room for a signal frame, and for printing a backtrace from it.
const SIGNAL_STACK_SIZE: usize = 256 << 10;

/// Is given the address of a fault, and returns only if that is none of its business.
pub(crate) type Explain = fn(usize);

static INSTALLED: OnceCell<(Explain, [libc::sigaction; 2])> = OnceCell::new();

/// Puts `explain` in front of the handlers that are there. Only the first call does anything.
pub(crate) fn explain_faults(explain: Explain) {
    // SAFETY: all zeros is a valid `sigaction`, and the calls get pointers to live ones.
    unsafe {
        let mut previous: [libc::sigaction; 2] = mem::zeroed();
        for (signal, previous) in SIGNALS.into_iter().zip(&mut previous) {
            libc::sigaction(signal, ptr::null(), previous);
        }
        if INSTALLED.set((explain, previous)).is_ok() {
            let mut ours: libc::sigaction = mem::zeroed();
            ours.sa_sigaction = on_fault as *const () as usize;
            for (signal, previous) in SIGNALS.into_iter().zip(previous) {
                // The previous handler must run as it asked to. One that is reset on entry returns in order to die.
                let kept = previous.sa_flags & (libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_RESTART);
                (ours.sa_flags, ours.sa_mask) = (libc::SA_SIGINFO | libc::SA_ONSTACK | kept, previous.sa_mask);
                libc::sigaction(signal, &ours, ptr::null_mut());
            }
        }
    }
}

extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some((explain, previous)) = INSTALLED.get() else { return };
    let previous = &previous[usize::from(signal == SIGNALS[1])];
    // SAFETY: the kernel passes a valid `info`, and the previous handler has the type that its flags say.
    unsafe {
        let was_sent = os::was_sent(&*info);
        if !was_sent {
            explain((*info).si_addr().addr());
        }
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault repeats when this returns. A signal that was sent has to be sent again.
                libc::signal(signal, libc::SIG_DFL);
                if was_sent || os::SENT_SIGNALS_LOOK_LIKE_FAULTS {
                    libc::raise(signal);
                }
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            }
            handler => mem::transmute::<usize, extern "C" fn(i32)>(handler)(signal),
        }
    }
}

/// Writes to standard error with no lock and no allocation, as a signal handler must.
pub(crate) struct RawStderr;

impl RawStderr {
    /// Whether a line would have to wait for whoever reads it.
    pub(crate) fn is_stalled() -> bool {
        super::would_block(io::stderr().as_fd(), true, Duration::ZERO).unwrap_or(false)
    }
}

impl io::Write for RawStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and the length are those of `bytes`.
        check(unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) })
            .map(|count| count as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A stack for signal handlers, which cannot run on one that has overflowed. std gives its threads
/// one only if its own handler is installed, and that is not so under a foreign `main`.
#[derive(Debug)]
pub(crate) struct SignalStack(Mapping);

impl SignalStack {
    pub(crate) fn new() -> io::Result<SignalStack> {
        let mapping = Mapping::reserve(page_size() + SIGNAL_STACK_SIZE)?;
        let start = mapping.addresses().start;
        // It does without a guard if there is none to be had, since a thread is worth more.
        // SAFETY: the mapping is new.
        let _ = unsafe { install_guard(&mapping, start..start + page_size(), true) };
        Ok(SignalStack(mapping))
    }

    /// Runs `f` with this as the calling thread's signal stack.
    pub(crate) fn serve<T>(&mut self, f: impl FnOnce() -> T) -> T {
        let bottom = self.0.addresses().end - SIGNAL_STACK_SIZE;
        let ours = libc::stack_t { ss_sp: bottom as *mut c_void, ss_flags: 0, ss_size: SIGNAL_STACK_SIZE };
        let mut previous = libc::stack_t { ss_flags: libc::SS_DISABLE, ..ours };
        // SAFETY: the memory is borrowed until the previous stack has been put back.
        unsafe { libc::sigaltstack(&ours, &mut previous) };
        // macOS checks the size even of a stack that is being turned off.
        if previous.ss_flags & libc::SS_DISABLE != 0 {
            previous.ss_size = SIGNAL_STACK_SIZE;
        }
        // SAFETY: it was this thread's a moment ago.
        crate::defer!(unsafe { libc::sigaltstack(&previous, ptr::null_mut()) });
        f()
    }
}
