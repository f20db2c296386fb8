//! Errors that say what was being done.

use std::{error, fmt, io, iter};

/// An error of the same kind that starts by saying what was being done. Its `source` is `cause`.
pub fn explain(doing: String, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), Failure { doing, cause })
}

/// The operating system's number for `error`, or for the first of its causes that has one.
///
/// An error that names a path, a program or an address has no room for the number, so its own
/// [`raw_os_error`](io::Error::raw_os_error) is `None`. This works on those errors and on bare ones alike.
///
/// ```
/// let error = gopark::fs::File::open("/no/such/file").unwrap_err();
/// assert_eq!(gopark::os_error(&error), Some(libc::ENOENT));
/// ```
#[doc(alias = "raw_os_error", alias = "Errno")]
#[must_use]
pub fn os_error(error: &io::Error) -> Option<i32> {
    causes(error).find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error())
}

/// `error`, and then all that it wraps.
pub(super) fn causes(error: &io::Error) -> impl Iterator<Item = &(dyn error::Error + 'static)> {
    iter::successors(Some(error as &(dyn error::Error + 'static)), |&cause| match cause.downcast_ref::<io::Error>() {
        // Its `source` would skip the error that it holds.
        Some(wrapper) => wrapper.get_ref().map(|held| held as _),
        None => cause.source(),
    })
}

#[derive(Debug)]
struct Failure {
    doing: String,
    cause: io::Error,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.doing, self.cause)
    }
}

impl error::Error for Failure {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::fd::{closed, is_closed};

    #[test]
    fn the_number_and_a_close_are_found_under_any_wrapping() {
        let wrap = |error| explain("outer".into(), io::Error::other(explain("inner".into(), io::Error::other(error))));
        assert_eq!(os_error(&io::Error::from_raw_os_error(2)), Some(2));
        assert_eq!(os_error(&wrap(io::Error::from_raw_os_error(2))), Some(2));
        assert_eq!(os_error(&wrap(closed())), None);
        assert!(is_closed(&wrap(closed())) && !is_closed(&wrap(io::Error::from_raw_os_error(2))));
    }
}
