//! Errors that say what was being done.

use std::{error, fmt, io};

/// An error of the same kind that starts by saying what was being done. Its `source` is `cause`.
pub fn explain(doing: String, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), Failure { doing, cause })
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
