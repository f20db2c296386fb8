//! What hyper needs of a runtime: a stream to poll, and somewhere to run its tasks.
//!
//! hyper keeps a thread-local, so nothing that it calls may park.

mod allowance;
mod pump;

pub(crate) use allowance::Allowance;

use bytes::{Buf, Bytes};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_net::{AnyConn, TcpStream};
use gopark_runtime::{Handle, block_on, go};
use hyper::rt::ReadBufCursor;
use pump::Pump;
use std::io::{self, IoSlice};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// The bounds on how much of hyper's buffer is offered to one read of a layered stream. What is offered
/// must be zeroed first, so the offer follows the size of recent reads.
const SMALLEST_READ: usize = 1024;
/// hyper doubles its buffer when a read fills it, and an idle connection keeps that.
const LARGEST_READ: usize = 32 * 1024 - 1;
/// hyper reads for as long as there is something to read, and whoever polls it has deadlines to look at.
const READS_PER_POLL: u8 = 32;

/// Runs each of hyper's tasks on a goroutine of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Executor;

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        go(move || drop(block_on(task)));
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    /// Stops using the connection, and returns what was read from it and not handed on. Parks.
    fn release(&mut self) -> io::Result<Bytes> {
        Ok(Bytes::new())
    }
}

impl Stream for TcpStream {}
impl Stream for AnyConn {}

enum Carrier {
    /// The usual case, which needs no box and no zeroed buffer.
    Tcp(TcpStream),
    Other(Box<dyn Stream>),
}

/// Any connection, as hyper reads and writes it. Our own sockets are polled, and others are pumped.
pub(crate) struct Transport {
    carrier: Carrier,
    /// Read from the stream ahead of hyper.
    unread: Bytes,
    read_size: usize,
    /// How many reads in a row have not had to wait.
    streak: u8,
    allowance: Arc<Allowance>,
}

impl Transport {
    /// A connection that has to be pumped gets goroutines of `runtime`.
    pub(crate) fn new(conn: &AnyConn, allowance: Arc<Allowance>, runtime: impl FnOnce() -> Handle) -> Transport {
        let carrier = match conn.downcast_ref::<TcpStream>() {
            Some(tcp) => Carrier::Tcp(tcp.clone()),
            None if conn.is_pollable() => Carrier::Other(Box::new(conn.clone())),
            None => Carrier::Other(Box::new(Pump::new(conn.clone(), runtime()))),
        };
        Transport { carrier, unread: Bytes::new(), read_size: SMALLEST_READ, streak: 0, allowance }
    }

    fn stream(&mut self) -> Pin<&mut dyn Stream> {
        Pin::new(match &mut self.carrier {
            Carrier::Tcp(tcp) => tcp,
            Carrier::Other(stream) => &mut **stream,
        })
    }

    /// What has been read ahead.
    pub(crate) fn unread(&self) -> &[u8] {
        &self.unread
    }

    /// Reads a little more, and keeps it for hyper. Gives 0 at the end of the stream.
    #[inline(never)] // Its buffer would deepen the stack of every poll.
    pub(crate) fn poll_read_ahead(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut buffer = [0; SMALLEST_READ];
        let count = ready!(self.stream().poll_read(context, &mut buffer))?;
        self.unread = [&self.unread, &buffer[..count]].concat().into();
        Poll::Ready(Ok(count))
    }

    /// Leaves the connection open for someone else, and returns what hyper has not read. Parks.
    pub(crate) fn release(mut self) -> io::Result<Vec<u8>> {
        let later = self.stream().release()?;
        Ok([self.unread, later].concat())
    }

    /// Reads from the stream into hyper's buffer, and gives the count.
    #[allow(unsafe_code)]
    fn poll_stream(&mut self, context: &mut Context<'_>, mut cursor: ReadBufCursor<'_>) -> Poll<io::Result<usize>> {
        if let Carrier::Tcp(tcp) = &self.carrier {
            let room = cursor.remaining().min(LARGEST_READ);
            // SAFETY: the read only stores bytes that it received, so it uninitialises none.
            let count = ready!(tcp.poll_read_uninit(context, unsafe { &mut cursor.as_mut()[..room] }))?;
            // SAFETY: the read has initialised that many.
            unsafe { cursor.advance(count) };
            return Poll::Ready(Ok(count));
        }
        let buffer = cursor.initialize_unfilled_to(self.read_size.min(cursor.remaining()));
        let count = ready!(self.stream().poll_read(context, buffer))?;
        assert!(count <= buffer.len(), "a read gave more bytes than its buffer holds");
        // SAFETY: the first `count` bytes lie within `buffer`, which is initialised.
        unsafe { cursor.advance(count) };
        self.read_size = (count * 4).clamp(SMALLEST_READ, LARGEST_READ);
        Poll::Ready(Ok(count))
    }
}

impl hyper::rt::Read for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut cursor: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let count = self.unread.len().min(cursor.remaining());
            cursor.put_slice(&self.unread[..count]);
            self.unread.advance(count);
            // Reading on keeps a long body from coming through in read-ahead pieces. An end will come again.
            if self.unread.is_empty() && cursor.remaining() > 0 {
                let _ = self.poll_read(context, cursor);
            }
            return Poll::Ready(Ok(()));
        }
        let streak = mem::take(&mut self.streak);
        if streak == READS_PER_POLL {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let count = ready!(self.poll_stream(context, cursor))?;
        self.streak = streak + 1;
        Poll::Ready(self.allowance.charge(count))
    }
}

impl hyper::rt::Write for Transport {
    /// Otherwise hyper copies all that it sends into one buffer, which an idle connection keeps.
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
            return self.stream().poll_write_vectored(context, slices);
        }
        let mut whole = [0; SHORT];
        let length = io::Write::write_vectored(&mut &mut whole[..], slices)?;
        self.poll_write(context, &whole[..length])
    }

    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.carrier {
            // A socket holds nothing back.
            Carrier::Tcp(_) => Poll::Ready(Ok(())),
            Carrier::Other(stream) => Pin::new(stream).poll_flush(context),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_close(context)
    }
}
