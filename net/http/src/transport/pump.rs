//! Polling a connection that can only park: each call on it is made by a goroutine of its own.

use super::Stream;
use crate::body::read_piece;
use crate::lock;
use bytes::{Buf, Bytes};
use futures_io::{AsyncRead, AsyncWrite};
use gopark_net::{AnyConn, Shutdown};
use gopark_runtime::{Handle, block_on, time};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

const READ_SIZE: usize = 16 * 1024;
const WRITE_SIZE: usize = 64 * 1024;

/// At most one read and one write are under way at a time.
pub(super) struct Pump {
    conn: AnyConn,
    runtime: Handle,
    reading: Option<Call<Bytes>>,
    unread: Bytes,
    writing: Option<Call<()>>,
    is_shut_down: bool,
}

/// A call that a goroutine is making.
struct Call<T>(Arc<Mutex<Outcome<T>>>);

struct Outcome<T> {
    result: Option<io::Result<T>>,
    waker: Option<Waker>,
}

/// Waits for the call, if there is one, and clears it.
fn poll_call<T: Default>(call: &mut Option<Call<T>>, context: &mut Context<'_>) -> Poll<io::Result<T>> {
    let Some(Call(outcome)) = call else { return Poll::Ready(Ok(T::default())) };
    let mut outcome = lock(outcome);
    let Some(result) = outcome.result.take() else {
        outcome.waker = Some(context.waker().clone());
        return Poll::Pending;
    };
    drop(outcome);
    *call = None;
    Poll::Ready(result)
}

impl Pump {
    pub(super) fn new(conn: AnyConn, runtime: Handle) -> Pump {
        Pump { conn, runtime, reading: None, unread: Bytes::new(), writing: None, is_shut_down: false }
    }

    fn start<T: Send + 'static>(&self, call: impl FnOnce(AnyConn) -> io::Result<T> + Send + 'static) -> Call<T> {
        let outcome = Arc::new(Mutex::new(Outcome { result: None, waker: None }));
        let (conn, shared) = (self.conn.clone(), outcome.clone());
        self.runtime.go(move || {
            let result = panic::catch_unwind(AssertUnwindSafe(|| call(conn)));
            let mut outcome = lock(&shared);
            outcome.result = Some(result.unwrap_or_else(|_| Err(io::Error::other("the connection panicked"))));
            let waker = outcome.waker.take();
            drop(outcome);
            waker.into_iter().for_each(Waker::wake);
        });
        Call(outcome)
    }
}

impl AsyncRead for Pump {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        if self.unread.is_empty() {
            if self.reading.is_none() {
                self.reading = Some(self.start(|mut conn| read_piece(&mut conn, READ_SIZE)));
            }
            self.unread = ready!(poll_call(&mut self.reading, context))?;
        }
        let count = self.unread.len().min(buffer.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Pump {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// Takes the bytes at once. If writing them fails, the next call says so.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(poll_call(&mut self.writing, context))?;
        let mut bytes = Vec::new();
        slices.iter().for_each(|slice| bytes.extend(&slice[..slice.len().min(WRITE_SIZE - bytes.len())]));
        let count = bytes.len();
        self.writing = Some(self.start(move |mut conn| conn.write_all(&bytes).and_then(|()| conn.flush())));
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        poll_call(&mut self.writing, context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_shut_down {
            ready!(poll_call(&mut self.writing, context))?;
            self.is_shut_down = true;
            self.writing = Some(self.start(|conn| match conn.shutdown(Shutdown::Write) {
                // Then closing is the only way to tell the peer that there is no more.
                Err(error) if error.kind() == ErrorKind::Unsupported => conn.close(),
                result => result,
            }));
        }
        poll_call(&mut self.writing, context)
    }
}

impl Stream for Pump {
    fn release(&mut self) -> io::Result<Bytes> {
        block_on(poll_fn(|context| poll_call(&mut self.writing, context)))?;
        if self.reading.is_some() {
            self.conn.set_read_deadline(Some(time::now()))?;
            self.unread = block_on(poll_fn(|context| poll_call(&mut self.reading, context))).unwrap_or_default();
            self.conn.set_read_deadline(None)?;
        }
        Ok(std::mem::take(&mut self.unread))
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        // A call that is under way holds a handle, and would keep the connection open for ever.
        if self.reading.is_some() || self.writing.is_some() {
            self.start(|conn| conn.close());
        }
    }
}
