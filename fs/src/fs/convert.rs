//! Descriptors coming into a `File` and going out of one.

use super::File;
use super::descriptor::{Descriptor, Kind};
use super::name::Name;
use gopark_runtime::fd::PollFd;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{fs, io};

impl File {
    /// Wraps a file that we opened, so that nobody else has it.
    pub(super) fn own(file: fs::File, kind: Kind, name: Name) -> io::Result<File> {
        let open = Descriptor::new(file);
        Ok(match kind {
            Kind::Regular => File { fd: PollFd::new(open), kind, name },
            // A child may be given a duplicate later.
            Kind::Stream => File { fd: PollFd::adopt(open.take_flags()?), kind, name },
        })
    }

    /// Wraps our end of a new pipe.
    pub(crate) fn own_pipe(end: impl Into<OwnedFd>) -> io::Result<File> {
        File::own(end.into().into(), Kind::Stream, Name::Described("pipe"))
    }

    /// Wraps a file that may have duplicates.
    pub(super) fn adopt(file: fs::File, name: Name) -> File {
        File { kind: Kind::of(&file), fd: PollFd::adopt(Descriptor::new(file)), name }
    }

    /// How many bytes are waiting in a pipe.
    pub(crate) fn unread(&self) -> io::Result<u64> {
        self.fd.control(|open| Ok(rustix::io::ioctl_fionread(open)?))
    }

    /// A duplicate for a child process, in the blocking mode that programs expect.
    pub(crate) fn duplicate_for_child(&self) -> io::Result<OwnedFd> {
        #[cfg(all(feature = "io-uring", target_os = "linux"))]
        self.fd.note_duplicate();
        self.named(
            "pass on",
            self.fd.control(|open| open.give_up_flags().and_then(|()| open.as_fd().try_clone_to_owned())),
        )
    }
}

impl From<fs::File> for File {
    /// Leaves the file's flags as they are, since it may have duplicates. If it can be polled, it parks
    /// and takes deadlines all the same.
    ///
    /// Each call then uses `RWF_NOWAIT`, where the kernel has that for the file: for sockets, and on recent kernels for
    /// pipes. Otherwise, as for a terminal or a FIFO, it asks `poll` first, and writes to a pipe or a stream socket in
    /// pieces of `PIPE_BUF` bytes. Such a call can still block its thread, if another process takes the data or the
    /// room first, or if a terminal has less room than the write needs. No deadline or `close` ends it then.
    fn from(file: fs::File) -> File {
        File::adopt(file, Name::Described("adopted file"))
    }
}

impl From<OwnedFd> for File {
    /// Leaves the descriptor's flags as they are.
    fn from(fd: OwnedFd) -> File {
        fs::File::from(fd).into()
    }
}

#[allow(unsafe_code)]
impl FromRawFd for File {
    unsafe fn from_raw_fd(fd: RawFd) -> File {
        // SAFETY: the caller's promise is the same.
        unsafe { OwnedFd::from_raw_fd(fd) }.into()
    }
}

impl TryFrom<File> for fs::File {
    type Error = io::Error;

    /// Fails if the file is closed or has other handles. One that gopark opened is put in blocking mode.
    fn try_from(file: File) -> io::Result<fs::File> {
        let open = file.fd.into_inner()?;
        open.give_up_flags().map(|()| open.file)
    }
}

impl TryFrom<File> for OwnedFd {
    type Error = io::Error;

    /// Fails if the file is closed or has other handles. One that gopark opened is put in blocking mode.
    fn try_from(file: File) -> io::Result<OwnedFd> {
        fs::File::try_from(file).map(OwnedFd::from)
    }
}

impl AsFd for File {
    /// After `close`, this is a dead descriptor, and never someone else's.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
