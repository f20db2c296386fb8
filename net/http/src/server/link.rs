//! A connection's socket: reads and writes with deadlines, which another goroutine can interrupt.
//!
//! A `Conn` can be interrupted only through its deadlines, and each call sets its own. So the two sides take these steps:
//!
//! | The caller                   | The interrupter                  |
//! |------------------------------|----------------------------------|
//! | C1. set the deadline         | I1. store the cause              |
//! | C2. look for a cause to stop | I2. set the deadline in the past |
//! | C3. make the call            |                                  |
//!
//! If C1 overwrites I2, then C2 sees I1. Otherwise C3 times out, and the caller starts again if any I2 may have done it.

use gopark_net::{AnyConn, Conn, closed_error};
use gopark_runtime::fd::timed_out;
use gopark_runtime::sync::RwLock;
use gopark_runtime::time;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, fence};
use std::time::Instant;

pub(super) struct Link {
    /// `None` once a handler has hijacked it.
    conn: RwLock<Option<Socket>>,
    interruptions_begun: AtomicU32,
    interruptions_ended: AtomicU32,
}

struct Socket {
    conn: AnyConn,
    /// HTTP/2 sets no deadlines, and would take one for a failure.
    is_interruptible: bool,
}

impl Link {
    pub(super) fn new(conn: AnyConn) -> Link {
        let conn = RwLock::new(Some(Socket { conn, is_interruptible: true }));
        Link { conn, interruptions_begun: 0.into(), interruptions_ended: 0.into() }
    }

    /// Parks.
    pub(super) fn with<T>(&self, call: impl FnOnce(&AnyConn) -> io::Result<T>) -> io::Result<T> {
        call(&self.conn.read().as_ref().ok_or_else(closed_error)?.conn)
    }

    /// Gives `TimedOut` at `deadline`, or when it is interrupted and `must_stop` agrees. Parks.
    pub(super) fn read(
        &self,
        buffer: &mut [u8],
        deadline: Option<Instant>,
        must_stop: impl Fn() -> bool,
    ) -> io::Result<usize> {
        self.with(|conn| {
            loop {
                let interruptions = self.interruptions_ended.load(SeqCst);
                // A connection that has failed says so more exactly below.
                let _ = conn.set_read_deadline(deadline);
                if must_stop() {
                    return Err(timed_out());
                }
                let was_interrupted = || self.interruptions_begun.load(SeqCst) != interruptions;
                match Conn::read(conn, buffer) {
                    Err(error) if error.kind() == ErrorKind::TimedOut && was_interrupted() => {}
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    result => return result,
                }
            }
        })
    }

    /// Sends all of `pieces`, of which none is empty. It ends as [`Link::read`] does, but never goes on. Parks.
    pub(super) fn write(
        &self,
        mut pieces: &mut [IoSlice<'_>],
        deadline: Option<Instant>,
        must_stop: impl Fn() -> bool,
    ) -> io::Result<()> {
        self.write_with(deadline, must_stop, |conn| {
            loop {
                let written = match &*pieces {
                    [] => return Conn::flush(conn),
                    [piece] => Conn::write(conn, piece),
                    _ => Conn::write_vectored(conn, pieces),
                };
                match written {
                    Ok(0) => return Err(ErrorKind::WriteZero.into()),
                    Ok(count) => IoSlice::advance_slices(&mut pieces, count),
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        })
    }

    /// Makes `call`, which writes, so that it ends as [`Link::write`] does. Parks.
    pub(super) fn write_with<T>(
        &self,
        deadline: Option<Instant>,
        must_stop: impl Fn() -> bool,
        call: impl FnOnce(&AnyConn) -> io::Result<T>,
    ) -> io::Result<T> {
        self.with(|conn| {
            let _ = conn.set_write_deadline(deadline);
            if must_stop() { Err(timed_out()) } else { call(conn) }
        })
    }

    /// Makes a read look for a cause to stop.
    pub(super) fn interrupt_reading(&self) {
        self.interrupt(AnyConn::set_read_deadline);
    }

    /// Also ends a write.
    pub(super) fn interrupt_both(&self) {
        self.interrupt(AnyConn::set_deadline);
    }

    fn interrupt(&self, set_deadline: fn(&AnyConn, Option<Instant>) -> io::Result<()>) {
        // A writer of the lock has ended the reading already, and looks for causes afterwards.
        let Some(socket) = self.conn.try_read() else { return };
        let Some(socket) = socket.as_ref().filter(|socket| socket.is_interruptible) else { return };
        self.interruptions_begun.fetch_add(1, SeqCst);
        fence(SeqCst);
        let _ = set_deadline(&socket.conn, Some(time::now()));
        self.interruptions_ended.fetch_add(1, SeqCst);
    }

    /// Gives a handle that has no deadlines, and will get none from an interruption. Parks until no call is under way.
    pub(super) fn lend(&self) -> io::Result<AnyConn> {
        let mut socket = self.conn.write();
        let socket = socket.as_mut().ok_or_else(closed_error)?;
        socket.is_interruptible = false;
        let _ = socket.conn.set_deadline(None);
        Ok(socket.conn.clone())
    }

    /// Like [`Link::lend`], and keeps no handle.
    pub(super) fn give_away(&self) -> io::Result<AnyConn> {
        self.lend().inspect(|_| *self.conn.write() = None)
    }
}
