//! `JoinError`.

use crate::report::panic_text;
use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{error, fmt, io, ptr};

/// The payload that `join` gives for an abandoned goroutine. A static, so that its address tells it from a panic's.
pub(super) static ABANDONED: &str = "the goroutine was abandoned: its runtime has been dropped";

/// Why a goroutine has no result: it panicked, or its runtime was dropped first. Unlike the payload that `join` gives,
/// this is an `Error`, and `?` turns it into an `io::Error`.
///
/// ```
/// fn answer() -> std::io::Result<u32> {
///     Ok(gopark::go(|| panic!("no towel")).result()?)
/// }
///
/// assert_eq!(gopark::run(answer).unwrap_err().to_string(), "the goroutine panicked: no towel");
/// ```
pub struct JoinError {
    /// The panic's message, or `None` if the goroutine was abandoned.
    message: Option<String>,
    /// Behind a lock only so that the error is `Sync`.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl JoinError {
    /// Whether the goroutine panicked.
    pub fn is_panic(&self) -> bool {
        self.message.is_some()
    }

    /// Whether the goroutine's runtime was dropped before it ended.
    pub fn is_abandoned(&self) -> bool {
        self.message.is_none()
    }

    /// What `join` would have given, for `std::panic::resume_unwind`.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.payload.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Box<dyn Any + Send>> for JoinError {
    /// Takes the error of any `join`.
    fn from(payload: Box<dyn Any + Send>) -> JoinError {
        let is_abandoned = payload.downcast_ref::<&str>().is_some_and(|&text| ptr::eq(text, ABANDONED));
        JoinError { message: (!is_abandoned).then(|| panic_text(&*payload).to_owned()), payload: Mutex::new(payload) }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => write!(f, "the goroutine panicked: {message}"),
            None => f.write_str(ABANDONED),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinError").field(&self.to_string()).finish()
    }
}

impl error::Error for JoinError {}

impl From<JoinError> for io::Error {
    /// Of the kind `Other`.
    fn from(error: JoinError) -> io::Error {
        io::Error::other(error)
    }
}
