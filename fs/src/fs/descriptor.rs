//! What is behind a `File`: the open file, which path it takes, and whose its flags are.

use crate::sys;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};
use std::{fmt, io};

/// The two paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No poller can wait for it, so its calls block. See `regular.rs`.
    Regular,
    /// It can be polled. See `stream.rs`.
    Stream,
}

impl Kind {
    /// Where the kernel will not say, it is `Regular`: blocking calls work on anything.
    #[inline(never)] // It reads errno.
    pub(super) fn of(file: &File) -> Kind {
        let is_stream = file.metadata().is_ok_and(|metadata| match metadata.file_type() {
            kind if kind.is_file() || kind.is_dir() || kind.is_block_device() => false,
            kind if kind.is_fifo() => sys::is_pollable_fifo(&metadata),
            kind => kind.is_socket() || sys::is_pollable(file.as_fd()),
        });
        if is_stream { Kind::Stream } else { Kind::Regular }
    }
}

pub(super) struct Descriptor {
    pub(super) file: File,
    /// It was we who set `O_NONBLOCK`.
    made_nonblocking: bool,
    /// We may count on `O_NONBLOCK`. Otherwise the flag is shared with someone else, who may
    /// need it as it is and may change it at any time. A call that counts on it holds the lock.
    owns_flags: RwLock<bool>,
    pub(super) no_wait: Feature,
    pub(super) no_signal: Feature,
    #[cfg(all(feature = "io-uring", target_os = "linux"))]
    pub(super) storage: std::sync::OnceLock<super::uring::Storage>,
}

impl Descriptor {
    pub(super) fn new(file: File) -> Descriptor {
        let (no_wait, no_signal) = (Feature::new(), Feature::new());
        Descriptor {
            file,
            made_nonblocking: false,
            owns_flags: false.into(),
            no_wait,
            no_signal,
            #[cfg(all(feature = "io-uring", target_os = "linux"))]
            storage: Default::default(),
        }
    }

    pub(super) fn owns_flags(&self) -> bool {
        self.while_nonblocking(|| ()).is_some()
    }

    /// Makes `call` if the flags are ours. They are not given up under it, or it could block for ever.
    pub(super) fn while_nonblocking<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        let owns_flags = self.owns_flags.read().unwrap_or_else(PoisonError::into_inner);
        owns_flags.then(call)
    }

    /// For a stream that nobody else has.
    #[inline(never)] // It may read errno.
    pub(super) fn take_flags(self) -> io::Result<Descriptor> {
        rustix::io::ioctl_fionbio(&self.file, true)?;
        Ok(Descriptor { made_nonblocking: true, owns_flags: true.into(), ..self })
    }

    /// Undoes [`Descriptor::take_flags`], before the file goes to code that expects it to block.
    #[inline(never)] // It may read errno.
    pub(super) fn give_up_flags(&self) -> io::Result<()> {
        if self.made_nonblocking {
            *self.owns_flags.write().unwrap_or_else(PoisonError::into_inner) = false;
            rustix::io::ioctl_fionbio(&self.file, false)?;
        }
        Ok(())
    }
}

impl AsFd for Descriptor {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}

/// Something that depends on the kernel and the kind of file. It is taken to be there until it is refused.
pub(super) struct Feature(AtomicBool);

impl Feature {
    fn new() -> Feature {
        Feature(AtomicBool::new(true))
    }

    /// The result of `call`, or `None` if the feature that it uses is missing.
    pub(super) fn attempt(&self, call: impl FnOnce() -> io::Result<usize>) -> Option<io::Result<usize>> {
        match self.0.load(Relaxed).then(call)? {
            // Some container filters answer EPERM for a call that they do not know.
            Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                self.0.store(false, Relaxed);
                None
            }
            result => Some(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{OFlags, fcntl_getfl};
    use std::os::fd::OwnedFd;
    use std::thread;

    #[test]
    fn the_flags_are_not_given_up_under_a_call_that_counts_on_them() {
        let (reader, _writer) = io::pipe().unwrap();
        let open = Descriptor::new(OwnedFd::from(reader).into()).take_flags().unwrap();
        let is_nonblocking = || fcntl_getfl(&open).unwrap().contains(OFlags::NONBLOCK);
        let call = thread::scope(|scope| {
            open.while_nonblocking(|| {
                let giver = scope.spawn(|| open.give_up_flags().unwrap());
                // std's lock turns readers away once a writer waits for it.
                while !giver.is_finished() && open.owns_flags.try_read().is_ok() {
                    thread::yield_now();
                }
                is_nonblocking()
            })
        });
        assert_eq!(call, Some(true));
        assert!(!is_nonblocking() && !open.owns_flags());
    }
}
