//! Every call that moves the data of a regular file.
//!
//! The kernel calls such a file always ready, so there is nothing to poll. Each call is made on the
//! goroutine's own thread, between `enter_syscall` and `exit_syscall`. One that the page cache serves
//! keeps its P, and a slow one loses it to sysmon.

use super::descriptor::Descriptor;
use crate::sys;
use gopark_runtime::fd::PollFd;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::sync::Once;

type Fd = PollFd<Descriptor>;

#[inline]
pub(super) fn read(fd: &Fd, buf: &mut [u8]) -> io::Result<usize> {
    fd.blocking(|open| Ok(rustix::io::read(open, buf)?))
}

#[inline]
pub(super) fn read_at(fd: &Fd, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    fd.blocking(|open| Ok(rustix::io::pread(open, buf, offset)?))
}

pub(super) fn read_vectored(fd: &Fd, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    fd.blocking(|open| (&open.file).read_vectored(bufs))
}

pub(super) fn read_to_end(fd: &Fd, buf: &mut Vec<u8>) -> io::Result<usize> {
    fd.blocking(|open| (&open.file).read_to_end(buf))
}

pub(super) fn read_to_string(fd: &Fd, buf: &mut String) -> io::Result<usize> {
    fd.blocking(|open| (&open.file).read_to_string(buf))
}

#[inline]
pub(super) fn write(fd: &Fd, buf: &[u8]) -> io::Result<usize> {
    grow(fd, |file| Ok(rustix::io::write(file, buf)?))
}

#[inline]
pub(super) fn write_at(fd: &Fd, buf: &[u8], offset: u64) -> io::Result<usize> {
    grow(fd, |file| Ok(rustix::io::pwrite(file, buf, offset)?))
}

pub(super) fn write_vectored(fd: &Fd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    grow(fd, |mut file| file.write_vectored(bufs))
}

pub(super) fn seek(fd: &Fd, to: SeekFrom) -> io::Result<u64> {
    fd.blocking(|open| (&open.file).seek(to))
}

pub(super) fn set_len(fd: &Fd, size: u64) -> io::Result<()> {
    grow(fd, |file| file.set_len(size))
}

pub(super) fn sync_all(fd: &Fd) -> io::Result<()> {
    fd.blocking(|open| open.file.sync_all())
}

pub(super) fn sync_data(fd: &Fd) -> io::Result<()> {
    fd.blocking(|open| open.file.sync_data())
}

/// Makes a call that may lengthen the file.
#[inline]
fn grow<R>(fd: &Fd, call: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
    fd.blocking(|open| {
        survive_size_limit();
        call(&open.file)
    })
}

/// Makes a write past `RLIMIT_FSIZE` an error, as in Go, where `SIGXFSZ` would end the process.
#[inline]
pub(super) fn survive_size_limit() {
    static HANDLED: Once = Once::new();
    HANDLED.call_once(|| sys::signal::defuse(libc::SIGXFSZ));
}
