//! The `Conn` trait, and its type-erased handle.

use crate::Addr;
use crate::forward::Erased;
use std::any::Any;
use std::fmt;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Instant;

/// A connection of any kind: a socket, an in-memory pipe, or a layer over another `Conn`.
///
/// An implementation lets one goroutine read while another writes, and lets `close` and the deadlines end a call that
/// is already parked. [`check_conn`](crate::check_conn) tests one. Wrap it in an [`AnyConn`] to clone it, or to use it
/// as `Read` and `Write`. On a datagram socket, each read and each write is one datagram.
///
/// Every method takes `&self` and may park. But inside an `AnyConn`, a deadline setter or a destructor that waits
/// blocks its thread instead.
///
/// ```
/// use gopark::net::{Addr, AnyConn, Conn};
/// use std::io;
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
/// use std::time::Instant;
///
/// /// Counts the bytes that it receives.
/// struct Metered(AnyConn, AtomicUsize);
///
/// impl Conn for Metered {
///     fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
///         self.0.read(buf).inspect(|&count| _ = self.1.fetch_add(count, Relaxed))
///     }
///     fn write(&self, buf: &[u8]) -> io::Result<usize> { self.0.write(buf) }
///     fn close(&self) -> io::Result<()> { self.0.close() }
///     fn local_addr(&self) -> io::Result<Addr> { self.0.local_addr() }
///     fn peer_addr(&self) -> io::Result<Addr> { self.0.peer_addr() }
///     fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> { self.0.set_read_deadline(at) }
///     fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> { self.0.set_write_deadline(at) }
/// }
/// ```
pub trait Conn: Any + Send + Sync {
    /// As [`io::Read::read`]: 0 is the end of the stream. Parks.
    fn read(&self, buf: &mut [u8]) -> io::Result<usize>;

    /// As [`io::Write::write`]. Parks.
    fn write(&self, buf: &[u8]) -> io::Result<usize>;

    /// Ends every parked call, and every later one, with the error of [`closed_error`]. Parks.
    fn close(&self) -> io::Result<()>;

    /// The address of this end.
    fn local_addr(&self) -> io::Result<Addr>;

    /// The address of the other end.
    #[doc(alias = "RemoteAddr")]
    fn peer_addr(&self) -> io::Result<Addr>;

    /// Sets the moment after which every read gives `TimedOut`. `None` removes it.
    fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()>;

    /// Sets the moment after which every write gives `TimedOut`. `None` removes it.
    fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()>;

    /// Sets the read and the write deadline.
    fn set_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(at).and_then(|()| self.set_write_deadline(at))
    }

    /// Ends reading, writing or both, and keeps the connection open. By default it gives `Unsupported`.
    #[doc(alias("CloseRead", "CloseWrite"))]
    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        Err(io::Error::new(ErrorKind::Unsupported, format!("this connection has no shutdown({how:?})")))
    }

    /// As [`io::Read::read_vectored`]. By default it fills only the first buffer that is not empty. Parks.
    fn read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.read(bufs.iter_mut().find(|buf| !buf.is_empty()).map_or(&mut [], |buf| buf))
    }

    /// As [`io::Write::write_vectored`]. By default it writes only the first buffer that is not empty. Parks.
    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write(bufs.iter().find(|buf| !buf.is_empty()).map_or(&[], |buf| buf))
    }

    /// Sends whatever `write` has held back. By default that is nothing. Parks.
    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The error that [`is_closed`](crate::is_closed) recognises, for your own [`Conn`] or
/// [`Listener`](crate::Listener) to give after `close`.
pub fn closed_error() -> io::Error {
    gopark_runtime::fd::closed()
}

/// A handle to any [`Conn`]. Clones share the connection, and dropping the last one drops it.
///
/// ```
/// use gopark::net::{AnyConn, Shutdown, UnixStream};
/// use std::io::{self, Write};
///
/// let (near, far) = UnixStream::pair()?;
/// let mut conn = AnyConn::new(near);
/// conn.write_all(b"last words")?;
/// conn.shutdown(Shutdown::Write)?;
///
/// assert_eq!(io::read_to_string(far)?, "last words");
/// assert!(conn.downcast_ref::<UnixStream>().is_some());
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct AnyConn(Erased<dyn Conn>);

stream_by_value!(AnyConn);

impl AnyConn {
    /// Erases the type of `conn`. An `AnyConn` is not wrapped a second time.
    pub fn new(conn: impl Conn) -> AnyConn {
        (&conn as &dyn Any).downcast_ref().cloned().unwrap_or_else(|| AnyConn(Erased::new(Arc::new(conn))))
    }

    /// The connection inside, if it is a `C`.
    pub fn downcast_ref<C: Conn>(&self) -> Option<&C> {
        self.as_any().downcast_ref()
    }

    pub(crate) fn as_any(&self) -> &dyn Any {
        &*self.0
    }

    forward! {
        /// Closes the connection for every handle, and ends the calls that wait on it. Parks.
        fn close() -> ();
        /// Ends reading, writing or both, or gives `Unsupported`. Parks.
        #[doc(alias("CloseRead", "CloseWrite"))]
        fn shutdown(how: Shutdown) -> ();
        /// The address of this end.
        fn local_addr() -> Addr;
        /// The address of the other end.
        fn peer_addr() -> Addr;
    }

    forward_without_parking! {
        /// Sets the read and the write deadline.
        fn set_deadline(at: Option<Instant>);
        /// Sets the moment after which every read gives `TimedOut`. `None` removes it.
        fn set_read_deadline(at: Option<Instant>);
        /// Sets the moment after which every write gives `TimedOut`. `None` removes it.
        fn set_write_deadline(at: Option<Instant>);
    }
}

impl From<Arc<dyn Conn>> for AnyConn {
    fn from(conn: Arc<dyn Conn>) -> AnyConn {
        AnyConn(Erased::new(conn))
    }
}

impl fmt::Debug for AnyConn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyConn").field("local", &self.local_addr()).field("peer", &self.peer_addr()).finish()
    }
}

impl io::Read for &AnyConn {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.read(buf)
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.0.read_vectored(bufs)
    }
}

impl io::Write for &AnyConn {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.0.write(buf)
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_vectored(bufs)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

stream_conn!(AnyConn);
