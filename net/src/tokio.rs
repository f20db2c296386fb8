//! Tokio's `AsyncRead` and `AsyncWrite`, for libraries that take any such stream. No Tokio runtime is involved.

use crate::{AnyConn, TcpStream, UnixStream};
use futures_io::{AsyncRead, AsyncWrite};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::ReadBuf;

/// What is offered to a read must be zeroed first, and a caller's buffer may be huge.
const LARGEST_READ: usize = 64 << 10;

macro_rules! tokio_stream {
    ($stream:ty) => {
        impl tokio::io::AsyncRead for $stream {
            fn poll_read(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                let room = buf.initialize_unfilled_to(buf.remaining().min(LARGEST_READ));
                AsyncRead::poll_read(self, context, room).map_ok(|count| buf.advance(count))
            }
        }

        impl tokio::io::AsyncWrite for $stream {
            fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                AsyncWrite::poll_write(self, context, buf)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                AsyncWrite::poll_write_vectored(self, context, bufs)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                AsyncWrite::poll_flush(self, context)
            }

            fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                AsyncWrite::poll_close(self, context)
            }
        }
    };
}

tokio_stream!(TcpStream);
tokio_stream!(UnixStream);
tokio_stream!(AnyConn);
#[cfg(feature = "tls")]
tokio_stream!(crate::tls::TlsStream);
