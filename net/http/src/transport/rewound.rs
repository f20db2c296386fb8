//! A connection that changes hands after some of it has been read.

use crate::lock;
use bytes::{Buf, Bytes};
use gopark_net::{Addr, AnyConn, Conn, Shutdown};
use gopark_runtime::{fd, time};
use std::io::{self, IoSlice, Read};
use std::sync::Mutex;
use std::time::Instant;

/// `conn`, with `unread` put back in front.
pub(crate) fn rewind(conn: AnyConn, unread: Bytes) -> AnyConn {
    if unread.is_empty() {
        return conn;
    }
    AnyConn::new(Rewound { unread: Mutex::new(unread), read_deadline: Mutex::new(None), conn })
}

struct Rewound {
    unread: Mutex<Bytes>,
    /// A copy of the connection's, for the reads that do not reach it.
    read_deadline: Mutex<Option<Instant>>,
    conn: AnyConn,
}

impl Rewound {
    #[inline(never)] // std's lock uses a thread-local, and the caller parks.
    fn read_unread(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut unread = lock(&self.unread);
        if !unread.is_empty() && lock(&self.read_deadline).is_some_and(|at| at <= time::now()) {
            return Err(fd::timed_out());
        }
        (&mut *unread).reader().read(buffer)
    }
}

impl Conn for Rewound {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_unread(buffer)?;
        if count > 0 { Ok(count) } else { Conn::read(&self.conn, buffer) }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        Conn::write(&self.conn, bytes)
    }

    fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Conn::write_vectored(&self.conn, slices)
    }

    fn flush(&self) -> io::Result<()> {
        Conn::flush(&self.conn)
    }

    fn close(&self) -> io::Result<()> {
        lock(&self.unread).clear();
        self.conn.close()
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.conn.shutdown(how)
    }

    fn local_addr(&self) -> io::Result<Addr> {
        self.conn.local_addr()
    }

    fn peer_addr(&self) -> io::Result<Addr> {
        self.conn.peer_addr()
    }

    fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        *lock(&self.read_deadline) = at;
        self.conn.set_read_deadline(at)
    }

    fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.conn.set_write_deadline(at)
    }
}
