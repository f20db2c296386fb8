//! Records on their way out.
//!
//! A record cannot be taken back. So if the write deadline passes while one is being sent, its bytes count as written,
//! as do those in a socket's buffer, and like those they must leave with no further call. They become a backlog, which a
//! goroutine sends while the connection's deadline is lifted. The next write, flush or close puts the deadline back,
//! which bounds its wait for that goroutine, and takes over what is left.

use super::mode::{Mode, PollableMutex, parked};
use crate::AnyConn;
use gopark_runtime::{GoBuilder, background};
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::task::{Poll, ready};

/// An outbox that has grown past this is freed after the write, so that idle connections stay small.
const KEPT_OUTBOX: usize = 32 * 1024;

#[derive(Default)]
pub(super) struct Records {
    pub(super) bytes: Vec<u8>,
    sent: usize,
}

impl Records {
    pub(super) fn send(&mut self, mode: Mode<'_>, conn: &AnyConn) -> Poll<io::Result<()>> {
        if self.bytes.is_empty() {
            return Poll::Ready(Ok(()));
        }
        while self.sent < self.bytes.len() {
            match ready!(mode.write(conn, &self.bytes[self.sent..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.sent += count,
            }
        }
        ready!(mode.flush(conn))?;
        self.bytes.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) records: Records,
    /// They come before `records`. Their goroutine holds the lock while it sends.
    backlog: Option<Arc<PollableMutex<Records>>>,
    /// The plaintext of records that a write left behind when it failed for another cause than the stream's deadline.
    /// It was told that they were not written. So the next write must start with these bytes, and skips them.
    pub(super) unreported: Vec<u8>,
    /// The last write failed with a backlog ahead of it, so what the peer gets may end in mid-message.
    pub(super) is_cut_short: bool,
}

impl Outbox {
    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    pub(super) fn is_sending_backlog(&self) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.try_take().is_none_or(|rest| !rest.bytes.is_empty()))
    }

    /// Call once the connection is closed. Parks.
    pub(super) fn has_lost_backlog(&mut self) -> bool {
        self.backlog.take().is_some_and(|backlog| !parked(backlog.take(Mode::Parking)).bytes.is_empty())
    }

    /// Makes the records a backlog. If no goroutine can be had, they stay.
    #[cold]
    pub(super) fn hand_off(&mut self, conn: &AnyConn) -> io::Result<()> {
        let backlog = Arc::<PollableMutex<Records>>::default();
        let mut place = backlog.try_take().expect("nobody else has it yet");
        let (records, conn) = (backlog.clone(), conn.clone());
        // Whoever takes over meets any error again.
        let send = move || drop(parked(records.take(Mode::Parking)).send(Mode::Parking, &conn));
        GoBuilder::new().name("tls backlog").go_on(&background::lasting()?, send)?;
        *place = mem::take(&mut self.records);
        drop(place);
        self.backlog = Some(backlog);
        Ok(())
    }

    /// Waits until the backlog's goroutine has stopped, and takes what it has left.
    #[cold]
    pub(super) fn take_over(&mut self, mode: Mode<'_>) -> Poll<()> {
        if let Some(backlog) = &self.backlog {
            let mut rest = mem::take(&mut *ready!(backlog.take(mode)));
            rest.bytes.append(&mut self.records.bytes);
            (self.records, self.backlog) = (rest, None);
        }
        Poll::Ready(())
    }

    pub(super) fn trim(&mut self) {
        if self.records.bytes.is_empty() && self.records.bytes.capacity() > KEPT_OUTBOX {
            self.records.bytes = Vec::new();
        }
    }
}
