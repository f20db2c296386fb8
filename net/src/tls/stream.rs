//! `TlsStream`.

use super::engine::Engine;
use super::error::failure;
use super::mode::{Mode, parked};
use super::session::Session;
use super::{ClientConfig, ServerConfig};
use crate::{Addr, AnyConn, Conn};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_runtime::context::Context;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConnection, Connection, NamedGroup, ProtocolVersion};
use std::fmt;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Instant;

/// A TLS connection over any [`Conn`], and a `Conn` itself. Reading and writing park.
///
/// Clones are handles to one connection. One goroutine may read while another writes. The first read
/// or write makes the handshake, unless [`TlsStream::handshake`] has.
///
/// A deadline that passes harms nothing: move it and call again. The up to 64 KiB that a write has encrypted by then
/// count as written, and a goroutine sends them as the peer makes room. `flush` and `close` wait for that.
///
/// Set deadlines on this stream. If a write fails on a time-out of the connection underneath, or on its `WouldBlock`,
/// the next write must go on from its count with the same bytes. Any other bytes give `InvalidInput`.
///
/// A read gives 0 after the peer's close_notify, and `UnexpectedEof` if the connection ends without one.
///
/// ```no_run
/// use gopark::net::TcpStream;
/// use gopark::net::tls::{ClientConfig, TlsStream};
/// use std::io::{Read, Write};
///
/// let mut plain = TcpStream::connect("localhost:5432")?;
/// plain.write_all(b"STARTTLS\r\n")?;
/// plain.read_exact(&mut [0; 4])?;
///
/// let mut secure = TlsStream::client(plain, "localhost", &ClientConfig::system()?)?;
/// secure.write_all(b"a secret")?;
/// secure.close()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct TlsStream(Arc<Engine>);

stream_by_value!(TlsStream);
stream_conn!(TlsStream);

impl TlsStream {
    /// The client's side of `conn`. The server's certificate must be for `server_name`, a DNS name or
    /// an IP address. Nothing is sent yet.
    pub fn client(conn: impl Conn, server_name: &str, config: &ClientConfig) -> io::Result<TlsStream> {
        TlsStream::client_for(conn, parse_name(server_name)?, config)
    }

    #[inline(never)] // It draws random numbers, which reads errno, and its caller parks.
    pub(super) fn client_for(
        conn: impl Conn,
        name: ServerName<'static>,
        config: &ClientConfig,
    ) -> io::Result<TlsStream> {
        let _same_thread = gopark_runtime::lock_os_thread();
        let tls = ClientConnection::new(config.rustls.clone(), name).map_err(failure)?;
        Ok(TlsStream(Arc::new(Engine::new(AnyConn::new(conn), Session::new(tls.into()), config.handshake_timeout))))
    }

    /// The server's side of `conn`. Nothing is read yet.
    pub fn server(conn: impl Conn, config: &ServerConfig) -> io::Result<TlsStream> {
        let session = Session::server(config).map_err(failure)?;
        Ok(TlsStream(Arc::new(Engine::new(AnyConn::new(conn), session, config.handshake_timeout))))
    }

    /// Makes the handshake, unless it has been made. Both deadlines apply, and so does the config's time-out. Parks.
    pub fn handshake(&self) -> io::Result<()> {
        parked(self.0.handshake(Mode::Parking))
    }

    /// Like [`TlsStream::handshake`], but if `context` ends first, closes the connection and gives
    /// the context's error. Parks.
    pub fn handshake_context(&self, context: &Context) -> io::Result<()> {
        let closer = context.close_on_done(&self.0.conn);
        let result = self.handshake();
        if !closer.stop() {
            context.check()?;
        }
        result
    }

    /// The application protocol that the handshake agreed on, if any.
    #[doc(alias = "NegotiatedProtocol")]
    pub fn alpn_protocol(&self) -> Option<Vec<u8>> {
        self.0.with_session(|session| session.tls.alpn_protocol().map(<[u8]>::to_vec))
    }

    /// The version that the handshake agreed on.
    pub fn protocol_version(&self) -> Option<ProtocolVersion> {
        self.0.with_session(|session| session.tls.protocol_version())
    }

    /// The key exchange that the handshake agreed on. A resumed TLS 1.2 session has none.
    #[doc(alias = "CurveID")]
    pub fn key_exchange_group(&self) -> Option<NamedGroup> {
        self.0.with_session(|session| session.tls.negotiated_key_exchange_group().map(|group| group.name()))
    }

    /// The chain that the peer showed, its own certificate first. It is empty until the handshake has
    /// succeeded, and for a client that showed none.
    pub fn peer_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.0.with_session(|session| {
            session.tls.peer_certificates().filter(|_| !session.tls.is_handshaking()).unwrap_or_default().to_vec()
        })
    }

    /// On the server's side, the name that the client asked for.
    #[doc(alias = "SNI")]
    pub fn server_name(&self) -> Option<String> {
        self.0.with_session(|session| match &session.tls {
            Connection::Server(server) => server.server_name().map(str::to_owned),
            Connection::Client(_) => None,
        })
    }

    /// The connection underneath. Reading or writing it breaks the stream.
    #[doc(alias = "NetConn")]
    pub fn get_ref(&self) -> &AnyConn {
        &self.0.conn
    }

    /// Whether `AsyncRead` and `AsyncWrite` work on it. See [`AnyConn::is_pollable`].
    pub fn is_pollable(&self) -> bool {
        self.0.conn.is_pollable()
    }

    /// For `gopark::http`, when a connection is idle: frees the buffers that are empty and not in use.
    #[doc(hidden)]
    pub fn free_buffers(&self) {
        self.0.free_buffers();
    }

    /// Sends close_notify, and closes the connection for every handle. Parks if the peer is not reading:
    /// for 5 seconds, or until a write deadline that falls within them. If a write is under way or was
    /// cut short, it closes at once instead, and the peer reads `UnexpectedEof`. Bytes that a deadline left unsent get
    /// the same 5 seconds, and giving up on them is a `TimedOut` error.
    ///
    /// Dropping the last handle sends close_notify only over a socket that has room for it, and not in a panic. After a
    /// drop too, bytes that a deadline left unsent get 5 seconds.
    pub fn close(&self) -> io::Result<()> {
        self.0.close()
    }

    /// Ends reading, writing or both. Ending writing sends close_notify, and shuts that half of the
    /// connection if it has halves. Parks.
    #[doc(alias("CloseRead", "CloseWrite"))]
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        if how != Shutdown::Read {
            parked(self.0.shut_writing(Mode::Parking))?;
        }
        if how == Shutdown::Write {
            return Ok(());
        }
        self.0.with_session(|session| session.is_read_shut = true);
        self.0.conn.shutdown(Shutdown::Read)
    }

    /// The address of this end.
    pub fn local_addr(&self) -> io::Result<Addr> {
        self.0.conn.local_addr()
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<Addr> {
        self.0.conn.peer_addr()
    }

    /// Sets the read and the write deadline.
    pub fn set_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(at).and_then(|()| self.set_write_deadline(at))
    }

    /// Sets the moment after which every read gives `TimedOut`. `None` removes it.
    pub fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.0.with_session(|session| session.check_usable(None).map(|()| session.read_deadline = at))?;
        self.0.conn.set_read_deadline(at)
    }

    /// Sets the moment after which every write gives `TimedOut`, or a short count. `None` removes it.
    pub fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.0.set_write_deadline(at)
    }
}

pub(super) fn parse_name(name: &str) -> io::Result<ServerName<'static>> {
    let bare = name.trim().trim_start_matches('[').trim_end_matches(']');
    // An IPv6 address's zone is no part of a certificate.
    let bare = bare.split_once('%').map_or(bare, |(address, _)| address);
    ServerName::try_from(bare.to_owned()).map_err(|_| {
        io::Error::new(
            ErrorKind::InvalidInput,
            format!("tls: the server name {name:?} is not a DNS name or an IP address"),
        )
    })
}

impl fmt::Debug for TlsStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TlsStream").field(&self.0.conn).finish()
    }
}

impl io::Read for &TlsStream {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        parked(self.0.read(Mode::Parking, buf))
    }
}

impl io::Write for &TlsStream {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.0.write_whole(&mut [IoSlice::new(buf)])
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_whole(&mut bufs.to_vec())
    }

    fn flush(&mut self) -> io::Result<()> {
        parked(self.0.flush(Mode::Parking))
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

macro_rules! async_tls {
    ($stream:ty) => {
        impl AsyncRead for $stream {
            fn poll_read(
                self: Pin<&mut Self>,
                context: &mut task::Context<'_>,
                buf: &mut [u8],
            ) -> Poll<io::Result<usize>> {
                self.0.read(Mode::Polling(context.waker()), buf)
            }
        }

        impl AsyncWrite for $stream {
            /// What it accepts may be held back until the next write or flush.
            fn poll_write(
                self: Pin<&mut Self>,
                context: &mut task::Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.0.poll_write(context.waker(), &[IoSlice::new(buf)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut task::Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.0.poll_write(context.waker(), bufs)
            }

            fn poll_flush(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<io::Result<()>> {
                self.0.flush(Mode::Polling(context.waker()))
            }

            /// Ends writing, as `shutdown(Shutdown::Write)` does. Reading goes on.
            fn poll_close(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<io::Result<()>> {
                self.0.shut_writing(Mode::Polling(context.waker()))
            }
        }
    };
}

async_tls!(TlsStream);
async_tls!(&TlsStream);
