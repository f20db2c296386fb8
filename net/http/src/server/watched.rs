//! The stream that hyper is given. It tells the driver what passes, sees a client leave, and closes gently.

use super::connection::{Connection, Flag, Order};
use crate::transport::Transport;
use gopark_runtime::time::Sleep;
use hyper::rt::{Read, ReadBuf, ReadBufCursor, Write};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// How long to go on reading after the last response. Closing a socket with unread bytes resets it, and
/// the client may then lose that response: typically the 4xx that says why its request was not read.
pub(super) const LINGER: Duration = Duration::from_millis(500);
/// How far to read ahead in search of the end of the stream.
const READ_AHEAD: usize = 4096;

pub(super) struct Watched {
    transport: Transport,
    connection: Arc<Connection>,
    has_ended: bool,
    linger: Option<Sleep>,
}

impl Watched {
    pub(super) fn new(transport: Transport, connection: Arc<Connection>) -> Watched {
        Watched { transport, connection, has_ended: false, linger: None }
    }

    pub(super) fn into_transport(self) -> Transport {
        self.transport
    }

    /// hyper does not read between the end of a request and the end of its response, so this does.
    fn watch_for_end(&mut self, context: &mut Context<'_>) {
        while !self.has_ended && self.transport.unread().len() < READ_AHEAD {
            match self.transport.poll_read_ahead(context) {
                // hyper may be waiting for those very bytes.
                Poll::Ready(Ok(1..)) => context.waker().wake_by_ref(),
                Poll::Ready(_) => {
                    self.has_ended = true;
                    self.connection.end_context();
                    context.waker().wake_by_ref();
                }
                Poll::Pending => return,
            }
        }
    }
}

impl Read for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        cursor: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.transport).poll_read(context, cursor));
        if self.connection.handlers() == 0 {
            self.connection.set(Flag::Heard, true);
        }
        Poll::Ready(result)
    }
}

impl Write for Watched {
    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.transport).poll_write_vectored(context, slices);
        if written.is_pending() {
            self.connection.set(Flag::Unflushed, true);
        }
        written
    }

    /// hyper calls this in every poll that leaves it with nothing to write.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.linger.is_some() {
            return Poll::Ready(Ok(()));
        }
        if self.connection.is_ordered(Order::WatchForEnd) && self.connection.handlers() > 0 {
            self.watch_for_end(context);
        }
        let flushed = Pin::new(&mut self.transport).poll_flush(context);
        self.connection.set(Flag::Unflushed, flushed.is_pending());
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Watched { transport, linger, connection, .. } = &mut *self;
        if linger.is_none() {
            ready!(Pin::new(&mut *transport).poll_shutdown(context))?;
            // What is read from here on is thrown away, and the timer bounds it.
            connection.allowance.renew(usize::MAX);
        }
        if Pin::new(linger.get_or_insert_with(|| Sleep::new(LINGER))).poll(context).is_ready() {
            return Poll::Ready(Ok(()));
        }
        let mut waste = vec![0; 16 * 1024];
        let mut waste = ReadBuf::new(&mut waste);
        ready!(Pin::new(transport).poll_read(context, waste.unfilled()))?;
        if waste.filled().is_empty() {
            return Poll::Ready(Ok(()));
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
