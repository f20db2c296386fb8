//! `File`, which sends each call down the path that its kind takes.

use super::descriptor::{Descriptor, Kind};
use super::name::Name;
use super::{FileTimes, Metadata, OpenOptions, Permissions, TryLockError, regular, stream};
use crate::sys;
use gopark_runtime::context::Close;
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, IoSlice, IoSliceMut, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Instant, SystemTime};
use std::{fmt, fs};

// The two have the same functions.
#[cfg(not(all(feature = "io-uring", target_os = "linux")))]
use super::regular as stored;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
use super::uring as stored;

/// An open file, pipe or device. Reading, writing and seeking park.
///
/// A clone is another handle to the same descriptor, with the same position and deadlines. On a pipe or
/// a terminal, readers take turns and so do writers, and a write is short only if an error or the deadline
/// ends it. On a regular file each call does what one system call would, as in std. It holds its thread
/// while it waits, unless the runtime was built with the `io_uring` option. A `write!` is one write.
///
/// Files such as `/proc/kmsg`, which call themselves regular and yet can be polled, count as regular.
///
/// ```
/// use gopark::fs::File;
/// use std::os::unix::fs::FileExt;
///
/// let program = File::open(std::env::current_exe()?)?;
/// let mut magic = [0; 3];
/// program.read_exact_at(&mut magic, 1)?;
/// assert_eq!(&magic, b"ELF");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct File {
    pub(super) fd: PollFd<Descriptor>,
    pub(super) kind: Kind,
    pub(super) name: Name,
}

impl File {
    /// Opens a file for reading. Parks.
    pub fn open<P: AsRef<Path>>(path: P) -> io::Result<File> {
        File::options().read(true).open(path)
    }

    /// Opens a file for writing, and creates or empties it. Parks.
    pub fn create<P: AsRef<Path>>(path: P) -> io::Result<File> {
        File::options().write(true).create(true).truncate(true).open(path)
    }

    /// Creates a file for reading and writing, or gives `AlreadyExists`. Parks.
    pub fn create_new<P: AsRef<Path>>(path: P) -> io::Result<File> {
        File::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    #[must_use]
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Closes the file for every handle. Each call that is parked on it, and every later one, gives an
    /// error for which [`is_closed`](super::is_closed) is true. Parks.
    ///
    /// A call that is blocked in the kernel, as on a slow disk, is not waited for and runs to its end.
    /// On a regular file this reports the error of `close(2)`. Dropping the last handle closes the file too, but
    /// reports no error.
    pub fn close(&self) -> io::Result<()> {
        self.named("close", self.release())
    }

    fn release(&self) -> io::Result<()> {
        if self.fd.control(|open| Ok(open.owns_flags()))? {
            self.fd.close()
        } else {
            self.fd.close_without_waiting(|open| sys::close(open.file.into()), |open| self.find_close_error(&open.file))
        }
    }

    /// The kernel writes a file back at the close of each descriptor, but `dup3` does not report how that went.
    fn find_close_error(&self, file: &fs::File) -> io::Result<()> {
        match (self.kind, file.try_clone()) {
            (Kind::Stream, _) => Ok(()),
            (Kind::Regular, Ok(duplicate)) => sys::close(duplicate.into()),
            (Kind::Regular, Err(_)) if file.metadata()?.is_file() => file.sync_data(),
            (Kind::Regular, Err(_)) => Ok(()),
        }
    }

    /// Sets the read and the write deadline.
    pub fn set_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(at).and_then(|()| self.set_write_deadline(at))
    }

    /// Sets the moment after which every read gives `TimedOut`, one that is parked included, until the
    /// deadline is set again. `None` removes it. Gives `Unsupported` if the file cannot be polled.
    pub fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_deadline_of(Direction::Read, at)
    }

    /// Sets the moment after which every write gives `TimedOut`, or a short count if it has written
    /// something. `None` removes it. Gives `Unsupported` if the file cannot be polled.
    pub fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_deadline_of(Direction::Write, at)
    }

    /// Waits until the file's data and metadata are on the disk. Parks.
    #[doc(alias = "fsync")]
    pub fn sync_all(&self) -> io::Result<()> {
        self.named("sync", stored::sync_all(&self.fd))
    }

    /// Waits until the file's data is on the disk. Parks.
    #[doc(alias = "fdatasync")]
    pub fn sync_data(&self) -> io::Result<()> {
        self.named("sync", stored::sync_data(&self.fd))
    }

    /// Cuts the file to `size` bytes, or lengthens it with zeros. Parks.
    #[doc(alias = "Truncate")]
    pub fn set_len(&self, size: u64) -> io::Result<()> {
        self.named("truncate", regular::set_len(&self.fd, size))
    }

    /// The file's type, size, permissions and times. Parks.
    #[doc(alias = "Stat")]
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.blocking("stat", fs::File::metadata)
    }

    /// Changes the file's permissions. Parks.
    #[doc(alias = "Chmod")]
    pub fn set_permissions(&self, perm: Permissions) -> io::Result<()> {
        self.blocking("chmod", |file| file.set_permissions(perm))
    }

    /// Changes the file's times. Parks.
    pub fn set_times(&self, times: FileTimes) -> io::Result<()> {
        self.blocking("chtimes", |file| file.set_times(times))
    }

    /// Changes the time of the file's last modification. Parks.
    pub fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.blocking("chtimes", |file| file.set_modified(time))
    }

    /// Takes the file's exclusive advisory lock. Parks, and holds a thread while it waits. `close` does not end the
    /// wait.
    #[doc(alias = "flock")]
    pub fn lock(&self) -> io::Result<()> {
        self.blocking("lock", fs::File::lock)
    }

    /// Takes a share of the file's advisory lock. Parks, and holds a thread while it waits.
    pub fn lock_shared(&self) -> io::Result<()> {
        self.blocking("lock", fs::File::lock_shared)
    }

    /// Like [`File::lock`], but gives [`TryLockError::WouldBlock`] where that would wait.
    pub fn try_lock(&self) -> Result<(), TryLockError> {
        self.try_lock_with(fs::File::try_lock)
    }

    /// Like [`File::lock_shared`], but gives [`TryLockError::WouldBlock`] where that would wait.
    pub fn try_lock_shared(&self) -> Result<(), TryLockError> {
        self.try_lock_with(fs::File::try_lock_shared)
    }

    /// Releases the advisory lock, as closing does.
    pub fn unlock(&self) -> io::Result<()> {
        self.named("unlock", self.fd.control(|open| open.file.unlock()))
    }

    /// Another handle to the same descriptor, as from `clone`.
    pub fn try_clone(&self) -> io::Result<File> {
        self.named("clone", self.fd.control(|_| Ok(self.clone())))
    }

    /// Whether this is an open terminal.
    pub fn is_terminal(&self) -> bool {
        self.fd.control(|open| Ok(open.file.is_terminal())).unwrap_or(false)
    }

    fn blocking<R>(&self, operation: &str, call: impl FnOnce(&fs::File) -> io::Result<R>) -> io::Result<R> {
        self.named(operation, self.fd.blocking(|open| call(&open.file)))
    }

    fn try_lock_with(&self, call: fn(&fs::File) -> Result<(), TryLockError>) -> Result<(), TryLockError> {
        match self.fd.control(|open| Ok(call(&open.file))) {
            Err(error) | Ok(Err(TryLockError::Error(error))) => {
                Err(TryLockError::Error(self.name.explain("lock", error)))
            }
            Ok(answer) => answer,
        }
    }

    fn set_deadline_of(&self, direction: Direction, at: Option<Instant>) -> io::Result<()> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "a file that cannot be polled has no deadline");
        let result = match self.kind {
            Kind::Regular => Err(self.fd.explain(unsupported())),
            Kind::Stream => self.fd.set_deadline(direction, at),
        };
        self.named("set the deadline of", result)
    }

    /// Makes an error say what was being done, and to which file.
    #[inline]
    pub(super) fn named<R>(&self, operation: &str, result: io::Result<R>) -> io::Result<R> {
        result.map_err(|error| self.name.explain(operation, error))
    }
}

impl Close for File {
    fn close(&self) -> io::Result<()> {
        File::close(self)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fd.fmt(f)
    }
}

impl Read for &File {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("read", stored::read(&self.fd, buf)),
            Kind::Stream => self.named("read", stream::read(&self.fd, &mut [IoSliceMut::new(buf)])),
        }
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("read", stored::read_vectored(&self.fd, bufs)),
            Kind::Stream => self.named("read", stream::read(&self.fd, bufs)),
        }
    }

    // A regular file knows its size, so std makes room once. `take` brings back the trait's own loop.
    fn read_to_end(&mut self, buf: &mut Vec<u8>) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("read", stored::read_to_end(&self.fd, buf)),
            Kind::Stream => self.take(u64::MAX).read_to_end(buf),
        }
    }

    fn read_to_string(&mut self, buf: &mut String) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("read", stored::read_to_string(&self.fd, buf)),
            Kind::Stream => self.take(u64::MAX).read_to_string(buf),
        }
    }
}

impl Write for &File {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("write", stored::write(&self.fd, buf)),
            Kind::Stream => self.named("write", stream::write(&self.fd, &[IoSlice::new(buf)])),
        }
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.kind {
            Kind::Regular => self.named("write", stored::write_vectored(&self.fd, bufs)),
            Kind::Stream => self.named("write", stream::write(&self.fd, bufs)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.named("flush", self.fd.control(|_| Ok(())))
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

impl Seek for &File {
    fn seek(&mut self, pos: SeekFrom) -> io::Result<u64> {
        self.named("seek", stored::seek(&self.fd, pos))
    }
}

impl FileExt for File {
    #[inline]
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        self.named("read", stored::read_at(&self.fd, buf, offset))
    }

    #[inline]
    fn write_at(&self, buf: &[u8], offset: u64) -> io::Result<usize> {
        self.named("write", stored::write_at(&self.fd, buf, offset))
    }
}

impl Read for File {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buf)
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        (&*self).read_vectored(bufs)
    }

    fn read_to_end(&mut self, buf: &mut Vec<u8>) -> io::Result<usize> {
        (&*self).read_to_end(buf)
    }

    fn read_to_string(&mut self, buf: &mut String) -> io::Result<usize> {
        (&*self).read_to_string(buf)
    }
}

impl Write for File {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        (&*self).write(buf)
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(bufs)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

impl Seek for File {
    fn seek(&mut self, pos: SeekFrom) -> io::Result<u64> {
        (&*self).seek(pos)
    }
}
