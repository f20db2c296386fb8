//! What a child's standard descriptors are connected to.

use crate::fs::File;
use gopark_runtime::fd::explain;
use std::any::Any;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::{fmt, fs, io, process};

/// A child's standard input, output or error. It converts from a [`File`], and from all that
/// [`std::process::Stdio`] converts from.
///
/// Prefer this type's own constructors: a child that is given a [`std::process::Stdio`] has to be forked.
pub struct Stdio(pub(super) Choice);

pub(super) enum Choice {
    Ours(Source),
    Std(process::Stdio),
}

/// Where one of a child's descriptors comes from.
pub(super) enum Source {
    Inherit,
    Null,
    Piped,
    /// Duplicated at each start, where a failure can be reported. A duplicate that stayed would keep a pipe open after
    /// the user has closed it.
    Open(Box<dyn Passable>),
}

pub(super) trait Passable: AsFd + Any + Send + Sync {}

impl<T: AsFd + Any + Send + Sync> Passable for T {}

/// The child's descriptor, and our end if it is a pipe.
type Ends = (Option<OwnedFd>, Option<OwnedFd>);

impl Source {
    pub(super) fn connect(&self, is_input: bool) -> io::Result<Ends> {
        match self {
            Source::Inherit => Ok((None, None)),
            Source::Null => match fs::File::options().read(is_input).write(!is_input).open("/dev/null") {
                Ok(null) => Ok((Some(null.into()), None)),
                // A container may have no /dev. A pipe with no writer is as empty.
                Err(_) if is_input => Ok((Source::Piped.connect(is_input)?.0, None)),
                Err(error) => Err(explain(r#"open "/dev/null""#.into(), error)),
            },
            Source::Piped => {
                let (reader, writer) = io::pipe()?;
                let (reader, writer) = (Some(reader.into()), Some(writer.into()));
                Ok(if is_input { (reader, writer) } else { (writer, reader) })
            }
            Source::Open(open) => match (&**open as &dyn Any).downcast_ref::<File>() {
                Some(file) => Ok((Some(file.duplicate_for_child()?), None)),
                None => Ok((Some(open.as_fd().try_clone_to_owned()?), None)),
            },
        }
    }
}

impl fmt::Debug for Stdio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stdio").finish_non_exhaustive()
    }
}

impl Stdio {
    /// A new pipe, whose other end is a field of the [`Child`](super::Child).
    #[must_use]
    pub fn piped() -> Stdio {
        Stdio(Choice::Ours(Source::Piped))
    }

    /// The parent's own descriptor.
    #[must_use]
    pub fn inherit() -> Stdio {
        Stdio(Choice::Ours(Source::Inherit))
    }

    /// `/dev/null`.
    #[must_use]
    pub fn null() -> Stdio {
        Stdio(Choice::Ours(Source::Null))
    }
}

impl From<File> for Stdio {
    /// A pipe that gopark made goes to the child in blocking mode. Other handles to it still park.
    fn from(file: File) -> Stdio {
        Stdio(Choice::Ours(Source::Open(Box::new(file))))
    }
}

impl From<process::Stdio> for Stdio {
    fn from(stdio: process::Stdio) -> Stdio {
        Stdio(Choice::Std(stdio))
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
                Stdio(Choice::Ours(Source::Open(Box::new(source))))
            }
        }
    )*};
}

from_std!(process::ChildStdin, process::ChildStdout, process::ChildStderr);
from_std!(OwnedFd, fs::File, io::PipeReader, io::PipeWriter, io::Stdout, io::Stderr);
