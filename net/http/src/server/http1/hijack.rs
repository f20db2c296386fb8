//! Giving a connection to its handler.

use super::outlet::{Outlet, Stage};
use crate::patience::Patience;
use crate::server::connection::Flag;
use crate::server::outlet::{client_left, too_slow};
use crate::{HeaderMap, lock};
use bytes::{Buf, Bytes};
use gopark_net::{Addr, AnyConn, Conn, Shutdown};
use gopark_runtime::time;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Mutex;
use std::time::Instant;

impl Outlet {
    /// An error leaves all as it was. Parks.
    pub(in crate::server) fn check_can_hijack(&self) -> io::Result<()> {
        self.upload.iter().try_for_each(|upload| upload.check_can_surrender())
    }

    /// With `upgrade`, it sends a 101 with those headers. Parks.
    pub(in crate::server) fn hijack(&mut self, upgrade: Option<&HeaderMap>, patience: Patience) -> io::Result<AnyConn> {
        let connection = &self.connection;
        if connection.has(Flag::Abort) || !connection.raise(Flag::Claimed) {
            self.stage = Stage::Failed { has_client_left: true };
            return Err(client_left());
        }
        self.stage = Stage::Hijacked;
        self.upload.iter().for_each(|upload| upload.surrender());
        connection.intake.stop_watching();
        // The claim makes whoever is reading give way.
        let later = connection.intake.take(connection).take_unread();
        let unread = [&self.upload.take().map(|upload| upload.take_unread()).unwrap_or_default(), &later[..]].concat();
        connection.dismiss();
        let mut conn = connection.link.give_away()?;
        if let Some(headers) = upgrade {
            let mut head = b"HTTP/1.1 101 Switching Protocols\r\n".to_vec();
            for (name, value) in headers {
                head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
            }
            head.extend(b"\r\n");
            let _ = conn.set_write_deadline(patience.end_from(time::now()));
            let sent = conn.write_all(&head).and_then(|()| Write::flush(&mut conn));
            sent.map_err(|error| if error.kind() == ErrorKind::TimedOut { too_slow() } else { error })?;
            let _ = conn.set_write_deadline(None);
        }
        Ok(if unread.is_empty() { conn } else { AnyConn::new(Rewound { unread: Mutex::new(unread.into()), conn }) })
    }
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
