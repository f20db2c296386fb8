//! `TlsListener`.

use super::{ServerConfig, TlsStream};
use crate::{Addr, AnyListener, Listener, TcpListener};
use std::net::ToSocketAddrs;
use std::time::Instant;
use std::{io, iter};

/// A [`Listener`] whose connections speak TLS. Clones share the listener.
///
/// `accept` makes no handshake, so a slow client holds up nobody else.
#[derive(Clone, Debug)]
pub struct TlsListener {
    inner: AnyListener,
    config: ServerConfig,
}

listener_trait!(TlsListener);

impl TlsListener {
    /// Serves TLS on the connections of `listener`.
    #[doc(alias = "NewListener")]
    pub fn new(listener: impl Listener, config: &ServerConfig) -> TlsListener {
        TlsListener { inner: AnyListener::new(listener), config: config.clone() }
    }

    /// Listens on TCP, as [`TcpListener::bind`] does. Parks, to look up a name.
    #[doc(alias = "Listen")]
    pub fn bind(addr: impl ToSocketAddrs, config: &ServerConfig) -> io::Result<TlsListener> {
        TcpListener::bind(addr).map(|listener| TlsListener::new(listener, config))
    }

    /// Parks until there is a connection, and returns it with its peer's address.
    pub fn accept(&self) -> io::Result<(TlsStream, Addr)> {
        let (conn, peer) = self.inner.accept()?;
        Ok((TlsStream::server(conn, &self.config)?, peer))
    }

    /// The results of calling [`TlsListener::accept`] for ever.
    /// Where that lacks descriptors or memory, this waits and tries again. Each step parks.
    pub fn incoming(&self) -> impl Iterator<Item = io::Result<TlsStream>> {
        iter::repeat_with(|| crate::incoming::next(|| self.accept()))
    }

    /// Closes the listener for every handle, and ends each `accept`. Parks.
    pub fn close(&self) -> io::Result<()> {
        self.inner.close()
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> io::Result<Addr> {
        self.inner.local_addr()
    }

    /// Sets the moment after which `accept` gives `TimedOut`, one that is parked included.
    pub fn set_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.inner.set_deadline(at)
    }

    /// The listener underneath.
    pub fn get_ref(&self) -> &AnyListener {
        &self.inner
    }
}
