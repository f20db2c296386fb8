//! macOS and FreeBSD: what stands in for Linux's own calls.

use super::Flags;
use gopark_runtime::fd::{Direction, would_block};
use rustix::event::kqueue::{self, Event, EventFilter, EventFlags, ProcessEvents};
use rustix::io::FdFlags;
use rustix::process::Pid;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::ptr;
use std::time::Duration;

impl Flags {
    /// A single call takes no options here.
    fn refuse_any(self) -> io::Result<()> {
        if self.no_wait || self.no_signal { Err(ErrorKind::Unsupported.into()) } else { Ok(()) }
    }
}

pub(crate) fn read_with(fd: BorrowedFd<'_>, bufs: &mut [IoSliceMut<'_>], flags: Flags) -> io::Result<usize> {
    flags.refuse_any()?;
    // `readv` refuses an empty list here, and a total of 2 GiB, which `read` is cut to.
    Ok(match bufs {
        [] => rustix::io::read(fd, &mut [0_u8; 0]),
        [buf] => rustix::io::read(fd, &mut **buf),
        bufs => rustix::io::readv(fd, bufs),
    }?)
}

pub(crate) fn write_with(fd: BorrowedFd<'_>, bufs: &[IoSlice<'_>], flags: Flags) -> io::Result<usize> {
    flags.refuse_any()?;
    Ok(match bufs {
        [buf] => rustix::io::write(fd, buf),
        bufs => rustix::io::writev(fd, bufs),
    }?)
}

/// macOS reports no event when the last writer closes a named FIFO, so its reader would park for ever.
/// A plain pipe has no such fault, and is told by being on no device.
pub(crate) fn is_pollable_fifo(fifo: &Metadata) -> bool {
    !cfg!(target_os = "macos") || fifo.dev() == 0
}

/// std passes on every flag here.
pub(crate) fn open_location(_path: &Path, _flags: i32) -> Option<io::Result<File>> {
    None
}

/// A FIFO that cannot be polled has to wait in its calls, even if it was opened with `O_NONBLOCK`.
pub(crate) fn adapt_opened(file: &File) -> io::Result<()> {
    if file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo() && !is_pollable_fifo(&metadata)) {
        rustix::io::ioctl_fionbio(file, false)?;
    }
    Ok(())
}

/// Whether the netpoller would take `fd`. Some devices are refused, such as macOS's `/dev/tty`.
pub(crate) fn is_pollable(fd: BorrowedFd<'_>) -> bool {
    kqueue_with(EventFilter::Read(fd.as_raw_fd())).is_ok()
}

/// A descriptor that becomes readable when `child`, which has not been reaped, ends: a kqueue that watches
/// only that. It may be refused for a child that is ending already.
#[inline(never)] // It reads errno.
pub(crate) fn open_process(child: Pid) -> io::Result<OwnedFd> {
    kqueue_with(EventFilter::Proc { pid: child, flags: ProcessEvents::EXIT })
}

/// Whether the process has ended though `try_wait` cannot see it yet. The event comes first here, and only once.
pub(crate) fn is_exiting(process: BorrowedFd<'_>) -> io::Result<bool> {
    would_block(process, Direction::Read, Duration::ZERO).map(|would_block| !would_block)
}

/// Children are forked here.
///
/// # Safety
/// As on Linux.
pub(super) unsafe fn vfork(_body: &dyn Fn()) -> Option<io::Result<Pid>> {
    None
}

fn kqueue_with(filter: EventFilter) -> io::Result<OwnedFd> {
    let (kqueue, add) = (kqueue::kqueue()?, Event::new(filter, EventFlags::ADD, ptr::null_mut()));
    rustix::io::fcntl_setfd(&kqueue, FdFlags::CLOEXEC)?;
    // SAFETY: no event is ever taken, so none can name a descriptor that has been closed.
    // With no room for one, the call does not wait, and a refusal is its error.
    unsafe { kqueue::kevent(&kqueue, &[add], &mut [add; 0], None) }?;
    Ok(kqueue)
}
