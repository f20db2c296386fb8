//! The async bridge: sockets that are polled with a `Waker`. Nothing here parks.

use crate::backend::{Backend, Transfer};
use crate::{AnyConn, TcpListener, TcpStream, UdpSocket, UnixListener, UnixSocketAddr, UnixStream, sys};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

/// `AsyncRead` and `AsyncWrite` for a stream socket, or a reference to one. `$read` reads into one buffer.
macro_rules! async_stream {
    ($stream:ty, $read:ident) => {
        impl AsyncRead for $stream {
            #[inline]
            fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
                if buf.is_empty() { Poll::Ready(self.0.control(|_| Ok(0))) } else { $read(&self.0, context, buf) }
            }

            fn poll_read_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bufs: &mut [IoSliceMut<'_>],
            ) -> Poll<io::Result<usize>> {
                let Some(first) = bufs.iter().position(|buf| !buf.is_empty()) else {
                    return self.poll_read(context, &mut []);
                };
                self.0.poll(Direction::Read, context, |mut stream| stream.read_vectored(&mut bufs[first..]))
            }
        }

        impl AsyncWrite for $stream {
            #[inline]
            fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                self.0.poll(Direction::Write, context, |stream| stream.send(buf))
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                write_vectored(&self.0, context, bufs)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(self.0.control(|_| Ok(())))
            }

            /// Ends writing, as `shutdown(Shutdown::Write)` does. Reading goes on.
            fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(match self.shutdown(Shutdown::Write) {
                    // Both sides have finished already.
                    Err(error) if error.kind() == ErrorKind::NotConnected => Ok(()),
                    result => result,
                })
            }
        }
    };
}

async_stream!(TcpStream, read_tcp);
async_stream!(&TcpStream, read_tcp);
async_stream!(UnixStream, read_any);
async_stream!(&UnixStream, read_any);

fn read_any(fd: &PollFd<impl AsFd>, context: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
    fd.poll(Direction::Read, context, |stream| sys::read(stream.as_fd(), buf))
}

#[inline]
fn read_tcp(
    fd: &PollFd<Backend<std::net::TcpStream>>,
    context: &mut Context<'_>,
    buf: &mut [u8],
) -> Poll<io::Result<usize>> {
    fd.poll_read_tcp(context, buf.len(), |mut stream| stream.read(buf))
}

fn write_vectored(
    fd: &PollFd<impl Transfer>,
    context: &mut Context<'_>,
    bufs: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    let bufs = gopark_runtime::fd::for_one_call(bufs);
    fd.poll(Direction::Write, context, |stream| stream.send_vectored(bufs))
}

/// Calls a method of `AsyncRead` or `AsyncWrite` on the stream that is inside an `AnyConn`.
macro_rules! poll_inside {
    ($conn:ident.$method:ident($($argument:ident),*)) => {{
        #[cfg(feature = "tls")]
        if let Some(mut stream) = $conn.downcast_ref::<crate::tls::TlsStream>() {
            return Pin::new(&mut stream).$method($($argument),*);
        }
        if let Some(mut stream) = $conn.downcast_ref::<TcpStream>() {
            Pin::new(&mut stream).$method($($argument),*)
        } else if let Some(mut stream) = $conn.downcast_ref::<UnixStream>() {
            Pin::new(&mut stream).$method($($argument),*)
        } else {
            let why = "only a TCP or Unix stream, or TLS over one, can be polled";
            Poll::Ready(Err(io::Error::new(ErrorKind::Unsupported, why)))
        }
    }};
}

impl AnyConn {
    /// Whether `AsyncRead` and `AsyncWrite` work on it: it is a TCP or Unix stream, or TLS over one.
    /// On any other connection they give `Unsupported`.
    pub fn is_pollable(&self) -> bool {
        #[cfg(feature = "tls")]
        if let Some(stream) = self.downcast_ref::<crate::tls::TlsStream>() {
            return stream.is_pollable();
        }
        self.downcast_ref::<TcpStream>().is_some() || self.downcast_ref::<UnixStream>().is_some()
    }
}

macro_rules! async_conn {
    ($conn:ty) => {
        impl AsyncRead for $conn {
            fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
                poll_inside!(self.poll_read(context, buf))
            }

            fn poll_read_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bufs: &mut [IoSliceMut<'_>],
            ) -> Poll<io::Result<usize>> {
                poll_inside!(self.poll_read_vectored(context, bufs))
            }
        }

        impl AsyncWrite for $conn {
            fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                poll_inside!(self.poll_write(context, buf))
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                poll_inside!(self.poll_write_vectored(context, bufs))
            }

            fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                poll_inside!(self.poll_flush(context))
            }

            fn poll_close(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                poll_inside!(self.poll_close(context))
            }
        }
    };
}

async_conn!(AnyConn);
async_conn!(&AnyConn);

impl UdpSocket {
    /// [`UdpSocket::recv_from`] for a future.
    pub fn poll_recv_from(&self, context: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<(usize, SocketAddr)>> {
        self.0.poll(Direction::Read, context, |socket| socket.recv_from(buf)).map_ok(crate::udp::with_unmapped_sender)
    }

    /// [`UdpSocket::send_to`] for a future.
    pub fn poll_send_to(&self, context: &mut Context<'_>, buf: &[u8], addr: SocketAddr) -> Poll<io::Result<usize>> {
        self.0.poll(Direction::Write, context, |socket| socket.send_to(buf, addr))
    }
}

impl TcpListener {
    /// [`TcpListener::accept`] for a future.
    pub fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        self.0.poll(Direction::Read, context, crate::tcp_listener::accept_now)
    }
}

impl UnixListener {
    /// [`UnixListener::accept`] for a future.
    pub fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<(UnixStream, UnixSocketAddr)>> {
        let accepted = self.0.poll(Direction::Read, context, UnixListener::accept_now);
        accepted.map_ok(|(stream, peer)| (UnixStream(PollFd::new(stream)), peer))
    }
}
