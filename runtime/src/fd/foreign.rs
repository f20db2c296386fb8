//! For connections that have no descriptor, and must fail as those that have one do.

/// The error that [`is_closed`](super::is_closed) recognises.
pub fn closed_error() -> std::io::Error {
    super::close::closed()
}
