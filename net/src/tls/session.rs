//! rustls, from memory to memory. It never sees the connection, so it is never left mid-call by a wait for one.

use super::ServerConfig;
use super::error::failure;
use crate::closed_error;
use gopark_runtime::{lock_os_thread, time};
use rustls::{Connection, PeerIncompatible, ProtocolVersion, ServerConnection};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// Room for one record of the largest size.
const INBOX_SIZE: usize = 17 * 1024;

/// What has been read from the connection, and not yet given to rustls.
#[derive(Default)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    unread: Range<usize>,
    is_at_end: bool,
}

impl Inbox {
    /// Where to read to, once everything before has been used.
    pub(super) fn room(&mut self) -> &mut [u8] {
        self.bytes.resize(INBOX_SIZE, 0);
        &mut self.bytes
    }

    pub(super) fn free_if_empty(&mut self) {
        if self.unread.is_empty() {
            (self.bytes, self.unread) = Default::default();
        }
    }

    pub(super) fn set_filled(&mut self, count: usize) {
        (self.unread, self.is_at_end) = (0..count, count == 0);
    }
}

/// What the handshake needs next.
pub(super) enum Step {
    Send,
    /// To send an alert, after which it has failed.
    Alert,
    Receive,
    Done,
    Failed(io::Error),
}

/// What a server needs to start again, for a client that has none of its cheaper key exchanges.
struct Fallback {
    config: Arc<rustls::ServerConfig>,
    /// All that the client has sent.
    hello: Vec<u8>,
}

pub(super) struct Session {
    pub(super) tls: Connection,
    /// Kept until the client's hello has been answered.
    fallback: Option<Fallback>,
    /// The first error of the protocol. Every later call gives it.
    failed: Option<rustls::Error>,
    /// Copies of the connection's, for the calls that would not reach it.
    pub(super) read_deadline: Option<Instant>,
    pub(super) write_deadline: Option<Instant>,
    pub(super) is_closed: bool,
    pub(super) is_read_shut: bool,
    pub(super) is_write_shut: bool,
}

impl Session {
    pub(super) fn new(tls: Connection) -> Session {
        Session {
            tls,
            fallback: None,
            failed: None,
            read_deadline: None,
            write_deadline: None,
            is_closed: false,
            is_read_shut: false,
            is_write_shut: false,
        }
    }

    pub(super) fn server(config: &ServerConfig) -> Result<Session, rustls::Error> {
        let tls = ServerConnection::new(config.cheap.as_ref().unwrap_or(&config.rustls).clone())?;
        let fallback = config.cheap.is_some().then(|| Fallback { config: config.rustls.clone(), hello: Vec::new() });
        Ok(Session { fallback, ..Session::new(tls.into()) })
    }

    /// Advances the handshake as far as `inbox` allows, and appends what must be sent to `records`.
    pub(super) fn negotiate(&mut self, inbox: &mut Inbox, records: &mut Vec<u8>) -> Step {
        // A user's verifier or resolver is called from inside rustls, and may park.
        let _same_thread = lock_os_thread();
        if let Some(fallback) = &mut self.fallback {
            fallback.hello.extend(&inbox.bytes[inbox.unread.clone()]);
        }
        let mut is_cut_short = inbox.is_at_end;
        while self.tls.is_handshaking() && self.failed.is_none() && !inbox.unread.is_empty() && !is_cut_short {
            is_cut_short = !self.feed(inbox);
        }
        if let Some(Fallback { config, hello }) = self.fallback.take_if(|_| self.tls.wants_write())
            && self.failed == Some(PeerIncompatible::NoKxGroupsInCommon.into())
            && let Ok(tls) = ServerConnection::new(config)
        {
            (self.tls, self.failed) = (tls.into(), None);
            (inbox.unread, inbox.bytes) = (0..hello.len(), hello);
            return self.negotiate(inbox, records);
        }
        let is_done = !self.tls.is_handshaking() && self.failed.is_none();
        // All that a TLS 1.3 server has left to send is tickets, which can go with its first write. The
        // client may be writing by now, and over a connection with no buffer both would wait for ever.
        let can_wait = is_done
            && matches!(self.tls, Connection::Server(_))
            && self.tls.protocol_version() == Some(ProtocolVersion::TLSv1_3);
        if self.tls.wants_write() && !can_wait && !self.has_only_filler() {
            self.take_records(records);
            return if self.failed.is_some() { Step::Alert } else { Step::Send };
        }
        match self.check_failure() {
            Err(error) => Step::Failed(error),
            Ok(()) if is_done => Step::Done,
            Ok(()) if is_cut_short => Step::Failed(unexpected_end("during the handshake")),
            Ok(()) => Step::Receive,
        }
    }

    /// Whether all there is to send is the ChangeCipherSpec that TLS 1.3 adds for middleboxes. A client queues it in
    /// the middle of the server's flight, when the server is not reading, so it goes with the client's next.
    fn has_only_filler(&mut self) -> bool {
        /// No other record is so short.
        const LENGTH: usize = 6;
        self.tls.is_handshaking()
            && self.failed.is_none()
            && self.tls.process_new_packets().is_ok_and(|state| state.tls_bytes_to_write() == LENGTH)
    }

    /// Fills `buf` from what has been received. `None` means that more must be.
    pub(super) fn decrypt(&mut self, inbox: &mut Inbox, buf: &mut [u8]) -> io::Result<Option<usize>> {
        self.check_usable(self.read_deadline)?;
        let mut filled = 0;
        while filled < buf.len() && !self.is_read_shut {
            match self.tls.reader().read(&mut buf[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(_) if self.failed.is_none() && !inbox.unread.is_empty() => _ = self.feed(inbox),
                Err(_) if filled > 0 => break,
                Err(_) => {
                    self.check_failure()?;
                    return if inbox.is_at_end { Err(unexpected_end("without close_notify")) } else { Ok(None) };
                }
            }
        }
        Ok(Some(filled))
    }

    /// Gives rustls some of `inbox`. Returns false if it will take no more.
    fn feed(&mut self, inbox: &mut Inbox) -> bool {
        let fed = self.tls.read_tls(&mut &inbox.bytes[inbox.unread.clone()]);
        let fed = fed.map_err(|error| rustls::Error::General(error.to_string()));
        let count = fed.and_then(|count| self.tls.process_new_packets().map(|_| count));
        let count = count.map_err(|error| self.failed = Some(error)).unwrap_or(0);
        inbox.unread.start += count;
        count > 0
    }

    /// Appends to `records` up to 64 KiB of `bufs`, and says how much.
    pub(super) fn encrypt(&mut self, bufs: &[IoSlice<'_>], records: &mut Vec<u8>) -> io::Result<usize> {
        // What rustls has queued counts against its limit.
        self.take_records(records);
        let count = self.tls.writer().write_vectored(bufs)?;
        self.take_records(records);
        Ok(count)
    }

    /// Ends writing. Appends to `records` a close_notify, or the alert that says what went wrong.
    pub(super) fn say_goodbye(&mut self, records: &mut Vec<u8>) {
        self.is_write_shut = true;
        if !self.tls.is_handshaking() {
            self.tls.send_close_notify();
            self.take_records(records);
        }
    }

    fn take_records(&mut self, records: &mut Vec<u8>) {
        while self.tls.wants_write() {
            self.tls.write_tls(records).expect("a Vec takes all that it is given");
        }
    }

    pub(super) fn check_writable(&self) -> io::Result<()> {
        self.check_usable(self.write_deadline)?;
        self.check_failure()?;
        if self.is_write_shut {
            return Err(io::Error::new(ErrorKind::BrokenPipe, "tls: writing has been shut down"));
        }
        Ok(())
    }

    pub(super) fn check_usable(&self, deadline: Option<Instant>) -> io::Result<()> {
        if self.is_closed {
            Err(closed_error())
        } else if deadline.is_some_and(|deadline| deadline <= time::now()) {
            Err(gopark_runtime::fd::timed_out())
        } else {
            Ok(())
        }
    }

    pub(super) fn check_failure(&self) -> io::Result<()> {
        self.failed.clone().map_or(Ok(()), |error| Err(failure(error)))
    }
}

fn unexpected_end(when: &str) -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, format!("tls: the peer closed the connection {when}"))
}
