//! The errors that `std::sync::mpsc` does not have.

use super::SendError;
use std::{error, fmt, io};

/// Why `send_timeout` failed. The value comes back in both cases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendTimeoutError<T> {
    /// No receiver came, and the buffer had no room.
    Timeout(T),
    /// The channel is closed.
    Disconnected(T),
}

impl<T> SendTimeoutError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (SendTimeoutError::Timeout(value) | SendTimeoutError::Disconnected(value)) = self;
        value
    }
}

impl<T> fmt::Debug for SendTimeoutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, SendTimeoutError::Timeout(_)) { "Timeout(..)" } else { "Disconnected(..)" })
    }
}

impl<T> fmt::Display for SendTimeoutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SendTimeoutError::Timeout(_) => f.write_str("timed out sending on a channel"),
            SendTimeoutError::Disconnected(_) => Closed.fmt(f),
        }
    }
}

impl<T> error::Error for SendTimeoutError<T> {}

impl<T> From<SendTimeoutError<T>> for io::Error {
    /// `TimedOut`, or `BrokenPipe`. The value is dropped.
    fn from(error: SendTimeoutError<T>) -> io::Error {
        match error {
            SendTimeoutError::Timeout(_) => io::Error::new(io::ErrorKind::TimedOut, SendTimeoutError::Timeout(())),
            SendTimeoutError::Disconnected(_) => Closed.into(),
        }
    }
}

/// A [`SendError`] without its value, so that `?` can turn it into an `io::Error` or any boxed error.
///
/// ```
/// use gopark::{Chan, chan::Closed};
///
/// fn forward(line: &str, lines: &Chan<String>) -> std::io::Result<()> {
///     lines.send(line.to_owned()).map_err(Closed::from)?;
///     Ok(())
/// }
///
/// let lines = Chan::new(1);
/// lines.close();
/// assert_eq!(forward("late", &lines).unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed;

impl<T> From<SendError<T>> for Closed {
    fn from(_: SendError<T>) -> Closed {
        Closed
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sending on a closed channel")
    }
}

impl error::Error for Closed {}

impl From<Closed> for io::Error {
    /// `BrokenPipe`.
    fn from(closed: Closed) -> io::Error {
        io::Error::new(io::ErrorKind::BrokenPipe, closed)
    }
}
