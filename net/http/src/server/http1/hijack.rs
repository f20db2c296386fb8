//! Giving a connection to its handler.

use super::outlet::{Outlet, Stage};
use crate::patience::Patience;
use crate::server::connection::Flag;
use crate::server::outlet::{client_left, too_slow};
use crate::transport::rewind;
use crate::{HeaderMap, fields};
use gopark_net::AnyConn;
use gopark_runtime::time;
use std::io::{self, ErrorKind, Write};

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
            fields::encode(headers, &mut head);
            let _ = conn.set_write_deadline(patience.end_from(time::now()));
            let sent = conn.write_all(&head).and_then(|()| Write::flush(&mut conn));
            sent.map_err(|error| if error.kind() == ErrorKind::TimedOut { too_slow() } else { error })?;
            let _ = conn.set_write_deadline(None);
        }
        Ok(rewind(conn, unread.into()))
    }
}
