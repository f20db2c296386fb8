//! Errors that know which status they deserve.

use http::StatusCode;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, iter};

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    /// What to answer if a handler returns this.
    pub(crate) status: StatusCode,
}

impl Failure {
    /// The client has sent something malformed.
    pub(crate) fn bad_request(message: impl Into<String>) -> Failure {
        Failure { kind: ErrorKind::InvalidData, message: message.into(), status: StatusCode::BAD_REQUEST }
    }

    pub(crate) fn too_large(message: String) -> Failure {
        Failure { kind: ErrorKind::FileTooLarge, message, status: StatusCode::PAYLOAD_TOO_LARGE }
    }

    /// The one among the causes of `error`, or else a failure of the server's own.
    pub(crate) fn of(error: &io::Error) -> Failure {
        let mut causes =
            iter::successors(Some(error as &dyn Error), |&cause| match cause.downcast_ref::<io::Error>() {
                // Its `source` skips the error that it holds.
                Some(holder) => holder.get_ref().map(|held| held as &dyn Error),
                None => cause.source(),
            });
        let own =
            || Failure { kind: error.kind(), message: error.to_string(), status: StatusCode::INTERNAL_SERVER_ERROR };
        causes.find_map(|cause| cause.downcast_ref()).cloned().unwrap_or_else(own)
    }
}

/// Makes an error of a panic in users' code.
pub(crate) fn contain(call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        Err(io::Error::other(format!("the handler panicked: {}", gopark_runtime::background::panic_text(&*payload))))
    })
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> io::Error {
        io::Error::new(failure.kind, failure)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}
