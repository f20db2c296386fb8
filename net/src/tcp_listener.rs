//! `TcpListener`.

use crate::backend::Backend;
use crate::{ListenConfig, TcpStream, addr, incoming, resolve, sys};
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, ErrorKind};
use std::net::{self, SocketAddr, ToSocketAddrs};

/// A TCP socket that accepts connections.
///
/// ```no_run
/// use gopark::{go, net::TcpListener};
///
/// let listener = TcpListener::bind("127.0.0.1:7000")?;
/// for conn in listener.incoming() {
///     let conn = conn?;
///     go(move || std::io::copy(&mut &conn, &mut &conn));
/// }
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct TcpListener(pub(crate) PollFd<Backend<net::TcpListener>>);

socket_basics!(TcpListener, net::TcpListener);
listener_deadline!(TcpListener);
listener_trait!(TcpListener);

impl TcpListener {
    /// Listens on the first of the addresses that can be bound, with address reuse and the system's
    /// largest backlog. Parks, to look up a name.
    pub fn bind(addr: impl ToSocketAddrs) -> io::Result<TcpListener> {
        resolve::each_addr(addr, resolve::LISTEN, |addr| ListenConfig::new().bind_tcp(addr, None))
    }

    /// Parks until there is a connection, and returns it with its peer's address.
    ///
    /// A connection that has died in the backlog is skipped.
    ///
    /// # Errors
    /// Running out of descriptors is an error that passes: wait a little and call again, as
    /// [`TcpListener::incoming`] does.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.retry(Direction::Read, accept_now)
    }

    /// The results of calling [`TcpListener::accept`] for ever.
    /// Where that lacks descriptors or memory, this reports it once, and tries again at intervals of up to 100 ms. Each
    /// step parks.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming(self)
    }

    ip_addresses! {
        /// The address that it listens on.
        fn local_addr();
    }

    delegate! {
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
    }
}

pub(crate) fn accept_now(listener: &Backend<net::TcpListener>) -> io::Result<(TcpStream, SocketAddr)> {
    let listener = match listener {
        Backend::Real(listener) => listener,
        Backend::Virtual(listener) => return listener.accept().map(|(fd, peer)| (TcpStream(fd), peer)),
    };
    let (socket, peer) = sys::accept(listener).map_err(|error| incoming::skip_failed_connection(listener, error))?;
    let peer = peer.as_socket().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "not an IP socket"))?;
    incoming::note_accepted(&socket);
    Ok((TcpStream(PollFd::new(Backend::Real(socket.into()))), addr::unmapped(peer)))
}

/// The iterator of [`TcpListener::incoming`]. It never ends.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Incoming<'a>(&'a TcpListener);

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(if self.0.0.is_nonblocking() {
            self.0.accept().map(|(stream, _)| stream)
        } else {
            incoming::next(|| self.0.accept())
        })
    }
}

impl std::iter::FusedIterator for Incoming<'_> {}
