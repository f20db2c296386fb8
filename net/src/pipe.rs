//! An in-memory connection. It uses only gopark's channels, locks and clock.
//!
//! A write appends to the buffer, and waits until no more than the capacity is left there. If it fails
//! first, it takes back the excess, so its count is what the reader gets. One reader and one writer act
//! at a time. Each waits on its own one-slot channel, which is rung after every change that could
//! concern it, so a change between its look and its wait leaves a token there.

use crate::{Addr, closed_error};
use gopark_runtime::sync::Mutex;
use gopark_runtime::{Chan, time};
use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

/// How much of a long write is offered at a time.
const CHUNK: usize = 64 << 10;

/// The two ends of an in-memory connection with no buffer: a write parks until it has all been read.
///
/// ```
/// use std::io::{self, Write};
///
/// let (mut near, far) = gopark::net::pipe();
/// std::thread::spawn(move || near.write_all(b"ping"));
/// assert_eq!(io::read_to_string(far)?, "ping");
/// # io::Result::Ok(())
/// ```
pub fn pipe() -> (Pipe, Pipe) {
    buffered_pipe(0)
}

/// Like [`pipe`], but each direction holds `capacity` unread bytes, as a socket would. That suits a
/// protocol in which both sides may write before they read.
pub fn buffered_pipe(capacity: usize) -> (Pipe, Pipe) {
    let flow = || Arc::new(Flow { buffer: Mutex::default(), capacity, reader: Side::new(), writer: Side::new() });
    let end = |incoming, outgoing| Pipe(Arc::new(End { incoming, outgoing, closed: AtomicBool::new(false) }));
    let (there, back) = (flow(), flow());
    (end(back.clone(), there.clone()), end(there, back))
}

/// One end of a [`pipe`]. Reading and writing park. Clones are handles to it, and dropping the last closes it.
#[derive(Clone)]
pub struct Pipe(Arc<End>);

struct End {
    incoming: Arc<Flow>,
    outgoing: Arc<Flow>,
    closed: AtomicBool,
}

/// One direction.
struct Flow {
    buffer: Mutex<VecDeque<u8>>,
    capacity: usize,
    reader: Side,
    writer: Side,
}

/// The reader or the writer of a flow.
struct Side {
    turn: Mutex<()>,
    wake_ups: Chan<()>,
    deadline: Mutex<Option<Instant>>,
    /// Not behind a lock, because a drop sets it and must not park.
    has_left: AtomicBool,
}

stream_by_value!(Pipe);
stream_conn!(Pipe);

impl Pipe {
    /// Closes this end for every handle, and ends the calls that wait on it. The other end reads what was
    /// written and then 0, and its writes give `BrokenPipe`.
    pub fn close(&self) -> io::Result<()> {
        if self.0.closed.swap(true, SeqCst) {
            return Err(closed_error());
        }
        self.0.leave(Shutdown::Both);
        Ok(())
    }

    /// Ends reading, writing or both, and keeps the pipe open.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.check_open().map(|()| self.0.leave(how))
    }

    /// An address that prints as `pipe`.
    pub fn local_addr(&self) -> io::Result<Addr> {
        self.0.check_open().map(|()| Addr::Other("pipe".into()))
    }

    /// The same as [`Pipe::local_addr`].
    pub fn peer_addr(&self) -> io::Result<Addr> {
        self.local_addr()
    }

    /// Sets the read and the write deadline.
    pub fn set_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(at).and_then(|()| self.set_write_deadline(at))
    }

    /// Sets the moment after which every read gives `TimedOut`, one that is parked included.
    pub fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.0.check_open().map(|()| self.0.incoming.reader.set_deadline(at))
    }

    /// Sets the moment after which every write gives `TimedOut`, or a short count if it has sent something.
    pub fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.0.check_open().map(|()| self.0.outgoing.writer.set_deadline(at))
    }
}

impl Read for &Pipe {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let flow = &self.0.incoming;
        let _turn = flow.reader.turn.lock();
        loop {
            let mut buffer = flow.buffer.lock();
            // Before the check, so that a `close` of this end is not taken for the end of the stream.
            let is_over = flow.is_broken();
            self.0.check(&flow.reader)?;
            if is_over || buf.is_empty() || !buffer.is_empty() {
                let count = buffer.read(buf);
                flow.writer.wake();
                return count;
            }
            drop(buffer);
            flow.reader.wait();
        }
    }
}

impl Write for &Pipe {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        let _turn = self.0.outgoing.writer.turn.lock();
        self.0.check_writable()?;
        let mut written = 0;
        for chunk in buf.chunks(CHUNK) {
            let (count, result) = self.0.offer(chunk);
            written += count;
            if let Err(error) = result {
                return if written == 0 { Err(error) } else { Ok(written) };
            }
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.check_open()
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipe").field("closed", &self.0.closed).finish_non_exhaustive()
    }
}

impl End {
    /// Parks until `chunk` has been read or fits. Returns how much of it did, and why the rest did not.
    fn offer(&self, chunk: &[u8]) -> (usize, io::Result<()>) {
        let flow = &self.outgoing;
        let mut buffer = flow.buffer.lock();
        if let Err(error) = self.check_writable() {
            return (0, Err(error));
        }
        buffer.extend(chunk);
        flow.reader.wake();
        while buffer.len() > flow.capacity {
            if let Err(error) = self.check_writable() {
                let excess = buffer.len() - flow.capacity;
                buffer.truncate(flow.capacity);
                return (chunk.len() - excess, Err(error));
            }
            drop(buffer);
            flow.writer.wait();
            buffer = flow.buffer.lock();
        }
        (chunk.len(), Ok(()))
    }

    fn check_open(&self) -> io::Result<()> {
        if self.closed.load(SeqCst) { Err(closed_error()) } else { Ok(()) }
    }

    fn check(&self, side: &Side) -> io::Result<()> {
        self.check_open()?;
        if side.deadline.lock().is_some_and(|at| at <= time::now()) {
            Err(gopark_runtime::fd::timed_out())
        } else {
            Ok(())
        }
    }

    fn check_writable(&self) -> io::Result<()> {
        let is_broken = self.outgoing.is_broken();
        self.check(&self.outgoing.writer)?;
        if is_broken { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    fn leave(&self, how: Shutdown) {
        if how != Shutdown::Write {
            self.incoming.end_for(&self.incoming.reader);
        }
        if how != Shutdown::Read {
            self.outgoing.end_for(&self.outgoing.writer);
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.leave(Shutdown::Both);
    }
}

impl Flow {
    fn is_broken(&self) -> bool {
        self.reader.has_left.load(SeqCst) || self.writer.has_left.load(SeqCst)
    }

    fn end_for(&self, side: &Side) {
        side.has_left.store(true, SeqCst);
        self.reader.wake();
        self.writer.wake();
    }
}

impl Side {
    fn new() -> Side {
        Side {
            turn: Mutex::new(()),
            wake_ups: Chan::new(1),
            deadline: Mutex::new(None),
            has_left: AtomicBool::new(false),
        }
    }

    fn wake(&self) {
        let _ = self.wake_ups.try_send(());
    }

    /// Parks until it is woken or the deadline passes.
    fn wait(&self) {
        let deadline = *self.deadline.lock();
        match deadline {
            Some(at) => _ = self.wake_ups.recv_timeout(at.saturating_duration_since(time::now())),
            None => _ = self.wake_ups.recv(),
        }
    }

    fn set_deadline(&self, at: Option<Instant>) {
        // The lock is held for a few instructions, and setting a deadline never parks.
        gopark_runtime::fd::may_block(|| *self.deadline.lock() = at);
        self.wake();
    }
}
