//! Giving a connection to its handler.
//!
//! The handler orders it and waits. The driver stops polling hyper once all that hyper wrote has been
//! passed on, and gathers the bytes that were read ahead. A driver that ends in any other way says so.

use super::connection::{Connection, Order};
use super::{Inflow, exchange};
use crate::patience::Patience;
use crate::{HeaderMap, lock};
use bytes::{Buf, Bytes};
use gopark_net::{Addr, AnyConn, Conn, Shutdown};
use std::io::{self, IoSlice, Read, Write};
use std::sync::Mutex;
use std::task::{Poll, Waker};
use std::time::Instant;

#[derive(Default)]
pub(super) struct Handover(Mutex<State>);

#[derive(Default)]
struct State {
    /// The connection, and what hyper had read of it and not handed on.
    outcome: Option<io::Result<(AnyConn, Vec<u8>)>>,
    handler: Option<Waker>,
}

impl Handover {
    /// The driver calls this once, when it has finished with the connection.
    pub(super) fn settle(&self, outcome: io::Result<(AnyConn, Vec<u8>)>) {
        let mut state = lock(&self.0);
        state.outcome = Some(outcome);
        let handler = state.handler.take();
        drop(state);
        handler.into_iter().for_each(Waker::wake);
    }
}

/// The handler's part. With `upgrade`, it sends a 101 with those headers. Parks.
pub(super) fn hijack(
    connection: &Connection,
    body: Option<&Inflow>,
    upgrade: Option<&HeaderMap>,
    patience: Patience,
) -> io::Result<AnyConn> {
    connection.order(Order::Hijack);
    let outcome = patience.wait(|context| {
        let mut state = lock(&connection.handover.0);
        state.handler = Some(context.waker().clone());
        state.outcome.take().map_or(Poll::Pending, Poll::Ready)
    });
    let (mut conn, later) = outcome.unwrap_or_else(|| {
        connection.order(Order::Abort);
        Err(exchange::too_slow())
    })?;
    if let Some(headers) = upgrade {
        let mut head = b"HTTP/1.1 101 Switching Protocols\r\n".to_vec();
        for (name, value) in headers {
            head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        conn.write_all(&head)?;
        Write::flush(&mut conn)?;
    }
    let unread = [body.map(Inflow::surrender).unwrap_or_default(), later].concat();
    Ok(if unread.is_empty() { conn } else { AnyConn::new(Rewound { unread: Mutex::new(unread.into()), conn }) })
}

/// A connection with some bytes put back.
struct Rewound {
    unread: Mutex<Bytes>,
    conn: AnyConn,
}

impl Conn for Rewound {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&mut *lock(&self.unread)).reader().read(buffer)?;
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
        self.conn.set_read_deadline(at)
    }

    fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        self.conn.set_write_deadline(at)
    }
}
