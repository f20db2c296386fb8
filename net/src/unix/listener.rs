//! `UnixListener`.

use crate::{ListenConfig, UnixSocketAddr, UnixStream};
use crate::{address, incoming};
use gopark_runtime::fd::{Direction, PollFd};
use std::io;
use std::os::unix::net;
use std::path::Path;

/// A Unix socket that accepts connections.
///
/// Its file stays after it is closed, as with std's. One that [`listen`](crate::listen) makes is removed.
#[derive(Clone)]
pub struct UnixListener(pub(crate) PollFd<net::UnixListener>);

socket_basics!(UnixListener, net::UnixListener);
listener_deadline!(UnixListener);
listener_trait!(UnixListener);

impl UnixListener {
    /// Listens at `path`, which must not exist. Parks.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<UnixListener> {
        UnixListener::bind_addr(&address::of_path("listen unix", path.as_ref())?)
    }

    /// Listens at `addr`. Parks.
    pub fn bind_addr(addr: &UnixSocketAddr) -> io::Result<UnixListener> {
        address::at_unix_addr("listen unix", addr, ListenConfig::new().bind_unix(addr))
    }

    /// Parks until there is a connection, and returns it with its peer's address.
    pub fn accept(&self) -> io::Result<(UnixStream, UnixSocketAddr)> {
        let (stream, peer) = self.0.retry(Direction::Read, UnixListener::accept_now)?;
        incoming::note_accepted(&stream);
        Ok((UnixStream(PollFd::new(stream)), peer))
    }

    pub(crate) fn accept_now(listener: &net::UnixListener) -> io::Result<(net::UnixStream, UnixSocketAddr)> {
        let (stream, peer) = listener.accept().map_err(|error| incoming::skip_failed_connection(listener, error))?;
        stream.set_nonblocking(true).map(|()| (stream, peer))
    }

    /// The results of calling [`UnixListener::accept`] for ever.
    /// Where that lacks descriptors or memory, this waits and tries again. Each step parks.
    pub fn incoming(&self) -> UnixIncoming<'_> {
        UnixIncoming(self)
    }

    delegate! {
        /// The address that it listens on.
        fn local_addr() -> UnixSocketAddr;
    }
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = UnixIncoming<'a>;

    fn into_iter(self) -> UnixIncoming<'a> {
        self.incoming()
    }
}

/// The iterator of [`UnixListener::incoming`]. It never ends.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct UnixIncoming<'a>(&'a UnixListener);

impl Iterator for UnixIncoming<'_> {
    type Item = io::Result<UnixStream>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(if self.0.0.is_nonblocking() {
            self.0.accept().map(|(stream, _)| stream)
        } else {
            incoming::next(|| self.0.accept())
        })
    }
}
