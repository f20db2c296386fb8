//! What only Linux has.

use super::Flags;
use rustix::event::epoll;
use rustix::fs::{Mode, OFlags};
use rustix::io::ReadWriteFlags;
use rustix::process::{Pid, PidfdFlags};
use std::fs::{File, Metadata};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::{mem, ptr};

/// The offset that stands for the file's own position.
const NO_OFFSET: u64 = u64::MAX;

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

/// Whether the netpoller would hear of every edge of this pipe or FIFO.
pub(crate) fn is_pollable_fifo(_fifo: &Metadata) -> bool {
    true
}

/// Opens `path` if `flags` have `O_PATH`. std would drop that flag on musl, which counts it among the access modes.
pub(crate) fn open_location(path: &Path, flags: i32) -> Option<io::Result<File>> {
    let flags = OFlags::from_bits_retain(flags.cast_unsigned());
    let open = || Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.into());
    flags.contains(OFlags::PATH).then(open)
}

/// Makes a file that we have just opened behave as it does on Linux.
pub(crate) fn adapt_opened(_file: &File) -> io::Result<()> {
    Ok(())
}

/// Whether the netpoller would take `fd`. It takes a terminal, for one, and refuses `/dev/null`.
pub(crate) fn is_pollable(fd: BorrowedFd<'_>) -> bool {
    let add = |trial| epoll::add(trial, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
    epoll::create(epoll::CreateFlags::CLOEXEC).and_then(add).is_ok()
}

/// A descriptor that becomes readable when `child`, which has not been reaped, ends. From Linux 5.3.
#[inline(never)] // It may read errno.
pub(crate) fn open_process(child: Pid) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(child, PidfdFlags::empty())?)
}

/// Whether the process has ended though `try_wait` cannot see it yet. A pidfd is never readable that early.
pub(crate) fn is_exiting(_process: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(false)
}

/// Runs `body` in a child that borrows this process's memory. This thread waits until the child gives that back.
///
/// # Safety
/// `body` ends in `exec` or `_exit`. It takes no lock, and writes to nothing but its own stack and errno.
pub(super) unsafe fn vfork(body: &dyn Fn()) -> Option<io::Result<Pid>> {
    const STACK_SIZE: usize = 64 << 10;

    extern "C" fn enter(start: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is `start` below, whose thread is waiting.
        let (body, mask) = unsafe { &*start.cast::<(&dyn Fn(), libc::sigset_t)>() };
        super::signal::reset_for_child();
        // SAFETY: the mask outlives the call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
        body();
        0
    }

    // Of `u128`, for its alignment.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_SIZE / size_of::<u128>());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: all zeros is a valid set. The stack and `start` outlive the child's use of them. No handler of ours runs
    // in the child, on our memory, because it starts with signals blocked and drops the handlers first.
    unsafe {
        let (mut all, mut start) = (mem::zeroed(), (body, mem::zeroed::<libc::sigset_t>()));
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut start.1);
        let id = libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut start).cast());
        let result = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error);
        libc::pthread_sigmask(libc::SIG_SETMASK, &start.1, ptr::null_mut());
        Some(result)
    }
}
