//! The async bridge: sockets that are polled with a `Waker`. Nothing here parks.

use crate::{TcpStream, UnixStream, sys};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_runtime::fd::{Direction, PollFd};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The most slices that one system call takes.
const IOV_MAX: usize = 1024;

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
                self.0.poll(Direction::Write, context, |stream| sys::send(stream, buf))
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
fn read_tcp(fd: &PollFd<std::net::TcpStream>, context: &mut Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
    fd.poll_read_tcp(context, buf.len(), |mut stream| stream.read(buf))
}

fn write_vectored(fd: &PollFd<impl AsFd>, context: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
    let bufs = &bufs[bufs.iter().take_while(|buf| buf.is_empty()).count()..];
    let bufs = &bufs[..bufs.len().min(IOV_MAX)];
    fd.poll(Direction::Write, context, |stream| sys::send_vectored(stream, bufs))
}
