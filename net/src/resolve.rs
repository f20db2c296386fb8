//! Turning what the user gave into addresses, and trying them in turn.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

/// Returns the first success of `attempt`, or its last error.
pub(crate) fn each_addr<T>(
    addrs: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    // A name goes to the system's resolver, which blocks. A literal address returns at once.
    for addr in gopark_runtime::blocking(|| addrs.to_socket_addrs())? {
        match attempt(addr) {
            Ok(success) => return Ok(success),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "could not resolve to any addresses")))
}
