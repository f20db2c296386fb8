//! What a child's standard descriptors are connected to.

use crate::fs::File;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::{io, process};

/// A child's standard input, output or error. It converts from a [`File`], and from all that
/// [`std::process::Stdio`] converts from.
#[derive(Debug)]
pub struct Stdio(pub(super) Source);

#[derive(Debug)]
pub(super) enum Source {
    Std(process::Stdio),
    /// Duplicated at each spawn, where a failure can be reported.
    File(File),
}

impl Stdio {
    /// A new pipe, whose other end is a field of the [`Child`](super::Child).
    #[must_use]
    pub fn piped() -> Stdio {
        process::Stdio::piped().into()
    }

    /// The parent's own descriptor.
    #[must_use]
    pub fn inherit() -> Stdio {
        process::Stdio::inherit().into()
    }

    /// `/dev/null`.
    #[must_use]
    pub fn null() -> Stdio {
        process::Stdio::null().into()
    }
}

impl From<File> for Stdio {
    /// A pipe that gopark made goes to the child in blocking mode. Other handles to it still park.
    fn from(file: File) -> Stdio {
        Stdio(Source::File(file))
    }
}

#[allow(unsafe_code)]
impl FromRawFd for Stdio {
    unsafe fn from_raw_fd(fd: RawFd) -> Stdio {
        // SAFETY: the caller's promise is the same.
        unsafe { OwnedFd::from_raw_fd(fd) }.into()
    }
}

macro_rules! from_std {
    ($($type:ty),*) => {$(
        impl From<$type> for Stdio {
            fn from(source: $type) -> Stdio {
                Stdio(Source::Std(source.into()))
            }
        }
    )*};
}

from_std!(process::Stdio, process::ChildStdin, process::ChildStdout, process::ChildStderr);
from_std!(OwnedFd, std::fs::File, io::PipeReader, io::PipeWriter, io::Stdout, io::Stderr);
