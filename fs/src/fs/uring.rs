//! The calls of `regular.rs`, through io_uring where the caller's runtime has an io_uring, and as there if not.

use super::descriptor::Descriptor;
use super::regular;
use gopark_runtime::fd::{PollFd, has_uring};
use rustix::fs::OFlags;
use rustix::io::ReadWriteFlags;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;

type Fd = PollFd<Descriptor>;

/// How a file's data is kept, which decides what the io_uring may do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// Behind the page cache.
    Cached,
    /// With `O_DIRECT`. Every read waits for the disk, and the io_uring would not move the position.
    Direct,
    /// It is not kept: this is a device or a stream, which has no use for the io_uring.
    None,
}

impl Storage {
    /// Found out at the first call that needs it. Parks.
    fn of(fd: &Fd) -> io::Result<Storage> {
        let find_out = |open: &Descriptor| {
            let (kind, flags) = (open.file.metadata()?.file_type(), rustix::fs::fcntl_getfl(open)?);
            Ok(*open.storage.get_or_init(|| match kind.is_file() || kind.is_dir() || kind.is_block_device() {
                true if flags.contains(OFlags::DIRECT) => Storage::Direct,
                true => Storage::Cached,
                false => Storage::None,
            }))
        };
        fd.control(|open| Ok(open.storage.get().copied()))?.map_or_else(|| fd.blocking(find_out), Ok)
    }

    /// The same, if the io_uring can make a call at `offset`, or at the position.
    fn for_uring(fd: &Fd, offset: Option<u64>) -> Option<Storage> {
        let storage = has_uring().then(|| Storage::of(fd))?.ok()?;
        // To the io_uring, the last of the offsets that system calls refuse means the position.
        let is_offset = offset.is_some_and(|offset| i64::try_from(offset).is_ok());
        match storage {
            Storage::Cached if offset.is_none() => Some(storage),
            Storage::Cached | Storage::Direct if is_offset => Some(storage),
            _ => None,
        }
    }
}

pub(super) fn read(fd: &Fd, buf: &mut [u8]) -> io::Result<usize> {
    uring_read(fd, &mut [IoSliceMut::new(buf)], None).unwrap_or_else(|| at_position(fd, || regular::read(fd, buf)))
}

pub(super) fn read_at(fd: &Fd, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    uring_read(fd, &mut [IoSliceMut::new(buf)], Some(offset)).unwrap_or_else(|| regular::read_at(fd, buf, offset))
}

pub(super) fn read_vectored(fd: &Fd, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    // A copy of the list, because the caller's may not be advanced.
    let with_copy = || uring_read(fd, &mut bufs.iter_mut().map(|buf| IoSliceMut::new(buf)).collect::<Vec<_>>(), None);
    has_uring().then(with_copy).flatten().unwrap_or_else(|| at_position(fd, || regular::read_vectored(fd, bufs)))
}

pub(super) fn read_to_end(fd: &Fd, buf: &mut Vec<u8>) -> io::Result<usize> {
    let Some(len) = left_for_uring(fd) else { return at_position(fd, || regular::read_to_end(fd, buf)) };
    buf.try_reserve(len)?;
    Reader(fd).read_to_end(buf)
}

pub(super) fn read_to_string(fd: &Fd, buf: &mut String) -> io::Result<usize> {
    let Some(len) = left_for_uring(fd) else { return at_position(fd, || regular::read_to_string(fd, buf)) };
    buf.try_reserve(len)?;
    Reader(fd).read_to_string(buf)
}

pub(super) fn write(fd: &Fd, buf: &[u8]) -> io::Result<usize> {
    uring_write(fd, &[IoSlice::new(buf)], None).unwrap_or_else(|| at_position(fd, || regular::write(fd, buf)))
}

pub(super) fn write_at(fd: &Fd, buf: &[u8], offset: u64) -> io::Result<usize> {
    uring_write(fd, &[IoSlice::new(buf)], Some(offset)).unwrap_or_else(|| regular::write_at(fd, buf, offset))
}

pub(super) fn write_vectored(fd: &Fd, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    uring_write(fd, bufs, None).unwrap_or_else(|| at_position(fd, || regular::write_vectored(fd, bufs)))
}

pub(super) fn seek(fd: &Fd, to: SeekFrom) -> io::Result<u64> {
    at_position(fd, || regular::seek(fd, to))
}

pub(super) fn sync_all(fd: &Fd) -> io::Result<()> {
    uring_sync(fd, false).unwrap_or_else(|| regular::sync_all(fd))
}

pub(super) fn sync_data(fd: &Fd) -> io::Result<()> {
    uring_sync(fd, true).unwrap_or_else(|| regular::sync_data(fd))
}

fn uring_read(fd: &Fd, bufs: &mut [IoSliceMut<'_>], offset: Option<u64>) -> Option<io::Result<usize>> {
    let is_cached = Storage::for_uring(fd, offset)? == Storage::Cached;
    fd.uring_read(bufs, offset, |open, bufs, offset| {
        let read = || Ok(rustix::io::preadv2(open, bufs, offset.unwrap_or(u64::MAX), ReadWriteFlags::NOWAIT)?);
        is_cached.then(|| open.no_wait.attempt(read))?
    })
}

fn uring_write(fd: &Fd, bufs: &[IoSlice<'_>], offset: Option<u64>) -> Option<io::Result<usize>> {
    Storage::for_uring(fd, offset)?;
    regular::survive_size_limit();
    fd.uring_write(bufs, offset)
}

fn uring_sync(fd: &Fd, data_only: bool) -> Option<io::Result<()>> {
    Storage::for_uring(fd, Some(0))?;
    Some(fd.uring_sync(data_only)?.map(drop))
}

/// Makes a system call at the position, in turn with the calls that any runtime's io_uring makes there.
fn at_position<R>(fd: &Fd, call: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    if Storage::of(fd).is_ok_and(|storage| storage == Storage::Cached) { fd.at_position(call) } else { call() }
}

/// About how many bytes lie after the position, if the io_uring is to read them.
fn left_for_uring(fd: &Fd) -> Option<usize> {
    Storage::for_uring(fd, None).filter(|_| fd.has_uring_at_position())?;
    let left = fd.blocking(|open| Ok(open.file.metadata()?.len().saturating_sub((&open.file).stream_position()?)));
    Some(left.map_or(0, |left| usize::try_from(left).unwrap_or(usize::MAX)))
}

/// Has the trait's own loops over [`read`].
struct Reader<'a>(&'a Fd);

impl Read for Reader<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        read(self.0, buf)
    }
}
