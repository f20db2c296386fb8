//! What only Linux has.

use rustix::event::epoll;
use rustix::io::ReadWriteFlags;
use rustix::process::{Pid, PidfdFlags};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::{mem, process, ptr};

/// The offset that stands for the file's own position.
const NO_OFFSET: u64 = u64::MAX;

/// Options for a single read or write. One that the kernel or the file lacks gives `Unsupported`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// Give `WouldBlock` even in blocking mode.
    pub(crate) no_wait: bool,
    /// Raise no `SIGPIPE`.
    pub(crate) no_signal: bool,
}

impl Flags {
    fn bits(self) -> ReadWriteFlags {
        const RWF_NOSIGNAL: ReadWriteFlags = ReadWriteFlags::from_bits_retain(0x100);
        let mut bits = ReadWriteFlags::empty();
        bits.set(ReadWriteFlags::NOWAIT, self.no_wait);
        bits.set(RWF_NOSIGNAL, self.no_signal);
        bits
    }
}

pub(crate) fn read_with(fd: BorrowedFd<'_>, bufs: &mut [IoSliceMut<'_>], flags: Flags) -> io::Result<usize> {
    Ok(match (bufs, flags.bits()) {
        ([buf], bits) if bits.is_empty() => rustix::io::read(fd, &mut **buf),
        (bufs, bits) if bits.is_empty() => rustix::io::readv(fd, bufs),
        (bufs, bits) => rustix::io::preadv2(fd, bufs, NO_OFFSET, bits),
    }?)
}

pub(crate) fn write_with(fd: BorrowedFd<'_>, bufs: &[IoSlice<'_>], flags: Flags) -> io::Result<usize> {
    Ok(match flags.bits() {
        bits if bits.is_empty() => rustix::io::writev(fd, bufs),
        bits => rustix::io::pwritev2(fd, bufs, NO_OFFSET, bits),
    }?)
}

/// Runs `write`, which must not park, and discards the `SIGPIPE` that it raises.
pub(crate) fn without_sigpipe(write: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    // SAFETY: all zeros is a valid set and a valid time, and each outlives the calls that are given it.
    unsafe {
        let (mut sigpipe, mut before) = mem::zeroed();
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        let result = write();
        // Whatever the result: a write that the reader leaves halfway gives a count, and the signal too.
        libc::sigtimedwait(&sigpipe, ptr::null_mut(), &mem::zeroed());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Whether the netpoller would take `fd`. It takes a terminal, for one, and refuses `/dev/null`.
pub(crate) fn is_pollable(fd: BorrowedFd<'_>) -> bool {
    let add = |trial| epoll::add(trial, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
    epoll::create(epoll::CreateFlags::CLOEXEC).and_then(add).is_ok()
}

/// A descriptor that becomes readable when `child`, which has not been reaped, ends. From Linux 5.3.
#[inline(never)] // It may read errno.
pub(crate) fn open_process(child: &process::Child) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(Pid::from_child(child), PidfdFlags::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    /// Recent kernels never come this way with a pipe, so it is called directly.
    #[test]
    fn the_masked_write_survives_a_closed_pipe() {
        // SAFETY: the default action is a valid one, and no other test here writes to a closed pipe.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (_, mut writer) = io::pipe().unwrap();
        assert_eq!(without_sigpipe(|| writer.write(b"x")).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}
