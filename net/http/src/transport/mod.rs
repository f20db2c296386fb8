//! A connection as a stream to poll, for hyper in the client and for `h2` in the server.
//!
//! hyper keeps a thread-local, so nothing that it calls may park.

mod allowance;
mod pump;
mod rewound;

pub(crate) use allowance::Allowance;
pub(crate) use rewound::rewind;

use bytes::{Buf, Bytes};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_net::AnyConn;
use gopark_runtime::Handle;
use gopark_runtime::time::Sleep;
use hyper::rt::ReadBufCursor;
use pump::Pump;
use std::io::{self, IoSlice};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// The bounds on how much of the caller's buffer is offered to one read. What is offered must be zeroed first, so the
/// offer follows the size of recent reads.
const SMALLEST_READ: usize = 2048;
/// hyper doubles its buffer when a read fills it, and an idle connection keeps that.
const LARGEST_READ: usize = 32 * 1024 - 1;
/// The caller reads for as long as there is something to read, and whoever polls it has deadlines to look at.
const READS_PER_POLL: u8 = 32;
/// How long a response may still take to come once its request cannot be written.
const LAST_WORDS: Duration = Duration::from_millis(500);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    /// Stops using the connection, and leaves it open. Gives what it has read ahead. Parks.
    fn release(&mut self) -> io::Result<Bytes> {
        Ok(Bytes::new())
    }
}

impl Stream for AnyConn {}

/// Any connection. Our own sockets are polled, and others are pumped.
pub(crate) struct Transport {
    conn: AnyConn,
    stream: Box<dyn Stream>,
    /// Read from the connection before this had it.
    unread: Bytes,
    read_size: usize,
    /// How many reads in a row have not had to wait.
    streak: u8,
    allowance: Arc<Allowance>,
    reads_on: bool,
    /// A write's error, which is kept for when there is no more to read.
    write_failure: Option<(io::Error, Sleep)>,
}

impl Transport {
    /// A connection that has to be pumped gets goroutines of `runtime`.
    pub(crate) fn new(conn: &AnyConn, allowance: Arc<Allowance>, runtime: &Handle) -> Transport {
        let stream: Box<dyn Stream> = if conn.is_pollable() {
            Box::new(conn.clone())
        } else {
            Box::new(Pump::new(conn.clone(), runtime.clone()))
        };
        let (conn, unread, read_size) = (conn.clone(), Bytes::new(), SMALLEST_READ);
        Transport { conn, stream, unread, read_size, streak: 0, allowance, reads_on: false, write_failure: None }
    }

    /// Reads `unread` first.
    pub(crate) fn starting_with(self, unread: Bytes) -> Transport {
        Transport { unread, ..self }
    }

    /// Goes on reading after a write has failed, since a server may answer and close without reading all of a request.
    pub(crate) fn reading_on(self) -> Transport {
        Transport { reads_on: true, ..self }
    }

    /// Gives the connection back, with all that has not been read from this. Parks.
    pub(crate) fn release(mut self) -> io::Result<AnyConn> {
        let later = self.stream.release()?;
        Ok(rewind(self.conn, [self.unread, later].concat().into()))
    }

    fn stream(&mut self) -> Pin<&mut dyn Stream> {
        Pin::new(&mut *self.stream)
    }

    fn poll_output<T>(
        &mut self,
        context: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut dyn Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.write_failure.is_some() {
            return Poll::Pending;
        }
        match ready!(poll(self.stream(), context)) {
            Err(error) if self.reads_on => {
                self.write_failure = Some((error, Sleep::new(LAST_WORDS)));
                context.waker().wake_by_ref();
                Poll::Pending
            }
            outcome => Poll::Ready(outcome),
        }
    }

    fn poll_into(&mut self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        if !self.unread.is_empty() {
            let count = self.unread.len().min(buffer.len());
            self.unread.copy_to_slice(&mut buffer[..count]);
            return Poll::Ready(Ok(count));
        }
        let streak = mem::take(&mut self.streak);
        if streak == READS_PER_POLL {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let count = match (self.stream().poll_read(context, buffer), &mut self.write_failure) {
            (Poll::Pending, Some((error, timer))) => {
                return Pin::new(timer).poll(context).map(|()| Err(io::Error::new(error.kind(), error.to_string())));
            }
            (outcome, _) => ready!(outcome)?,
        };
        (self.streak, self.read_size) = (streak + 1, (count * 4).clamp(SMALLEST_READ, LARGEST_READ));
        Poll::Ready(self.allowance.charge(count).map(|()| count))
    }
}

impl hyper::rt::Read for Transport {
    #[allow(unsafe_code)]
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut cursor: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let buffer = cursor.initialize_unfilled_to(self.read_size.min(cursor.remaining()));
        let count = ready!(self.poll_into(context, buffer))?;
        assert!(count <= buffer.len(), "a read gave more bytes than its buffer holds");
        // SAFETY: the first `count` bytes lie within `buffer`, which is initialised.
        unsafe { cursor.advance(count) };
        Poll::Ready(Ok(()))
    }
}

impl tokio::io::AsyncRead for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let size = self.read_size.min(buffer.remaining());
        self.poll_into(context, buffer.initialize_unfilled_to(size)).map_ok(|count| buffer.advance(count))
    }
}

/// The two traits are alike.
macro_rules! write_as {
    ($trait:path) => {
        impl $trait for Transport {
            /// Otherwise all that is sent is copied into one buffer, which an idle connection keeps.
            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_write_vectored(
                mut self: Pin<&mut Self>,
                context: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                // Copying a short message costs less than the kernel's handling of a list.
                const SHORT: usize = 512;
                if slices.iter().map(|slice| slice.len()).sum::<usize>() > SHORT {
                    return self.poll_output(context, |stream, context| stream.poll_write_vectored(context, slices));
                }
                let mut whole = [0; SHORT];
                let length = io::Write::write_vectored(&mut &mut whole[..], slices)?;
                self.poll_output(context, |stream, context| stream.poll_write(context, &whole[..length]))
            }

            fn poll_write(
                mut self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_output(context, |stream, context| stream.poll_write(context, bytes))
            }

            fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_output(context, |stream, context| stream.poll_flush(context))
            }

            fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.stream().poll_close(context)
            }
        }
    };
}

write_as!(hyper::rt::Write);
write_as!(tokio::io::AsyncWrite);

/// How long `h2` is to remember a stream that it has reset, if not as usual. It times that by the real clock, which
/// must have no say in a simulation. It limits their number too.
pub(crate) fn memory_of_resets() -> Option<std::time::Duration> {
    gopark_runtime::background::simulation().map(|_| std::time::Duration::MAX)
}
