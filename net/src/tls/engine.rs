//! Moving records between a session and its connection.
//!
//! | Lock          | Held while                  | Across a wait? |
//! |---------------|-----------------------------|----------------|
//! | `handshaking` | leading the handshake       | yes            |
//! | `inbox`       | reading from the connection | yes            |
//! | `outbox`      | writing to the connection   | yes            |
//! | `session`     | rustls works in memory      | no             |
//!
//! They are taken in that order, and only the handshake takes both boxes together. After it a
//! reader never writes: whatever rustls has to answer goes with the next write, or with the goodbye. So
//! a reader cannot be stuck behind a writer that waits for the peer to read.
//!
//! Every byte in transit is in the inbox or the outbox, not on a caller's stack, so a call may give up
//! at any wait and the next one carries on.

use super::mode::{Mode, PollableMutex, Wakers, parked};
use super::session::{Inbox, Session, Step};
use crate::AnyConn;
use gopark_runtime::context::{Context, OnDone};
use gopark_runtime::time;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker, ready};
use std::time::Duration;
use std::{mem, thread};

/// How long `close` tries to send close_notify to a peer that is not reading.
const GOODBYE_LIMIT: Duration = Duration::from_secs(5);
/// An outbox that has grown past this is freed after the write, so that idle connections stay small.
const KEPT_OUTBOX: usize = 32 * 1024;
const RECEIPTS_PER_POLL: usize = 16;

pub(super) struct Engine {
    pub(super) conn: AnyConn,
    session: Mutex<Session>,
    handshaking: PollableMutex<Limit>,
    handshake_timeout: Option<Duration>,
    inbox: PollableMutex<Inbox>,
    outbox: PollableMutex<Outbox>,
    is_established: AtomicBool,
    /// Tasks that wait in the handshake. Someone else may finish it, and use up the edge that they expect.
    handshakers: Wakers,
}

/// The handshake's time-out, which closes the connection. Unlike a deadline, that disturbs none of the user's.
#[derive(Default)]
enum Limit {
    #[default]
    Unset,
    Running(Context, OnDone),
    Exceeded,
}

#[derive(Default)]
struct Outbox {
    records: Vec<u8>,
    sent: usize,
    /// The plaintext of records that a failed write left behind. It was told that they were not written,
    /// but a record cannot be taken back. So the next write must start with these bytes, and skips them.
    unreported: Vec<u8>,
}

impl Engine {
    pub(super) fn new(conn: AnyConn, session: Session, handshake_timeout: Option<Duration>) -> Engine {
        Engine {
            conn,
            handshake_timeout,
            session: Mutex::new(session),
            handshaking: PollableMutex::default(),
            inbox: PollableMutex::default(),
            outbox: PollableMutex::default(),
            is_established: AtomicBool::new(false),
            handshakers: Wakers::default(),
        }
    }

    /// Never inlined: std's lock and ring use thread-locals, and the caller parks.
    #[inline(never)]
    pub(super) fn with_session<T>(&self, f: impl FnOnce(&mut Session) -> T) -> T {
        f(&mut self.session.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn handshake(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        if self.is_established.load(Acquire) {
            return Poll::Ready(Ok(()));
        }
        let outcome = self.negotiate(mode);
        match (&outcome, mode) {
            (Poll::Pending, Mode::Polling(waker)) => {
                self.handshakers.add(waker);
                if self.is_established.load(Acquire) {
                    return Poll::Ready(Ok(()));
                }
            }
            _ => self.handshakers.wake(),
        }
        outcome
    }

    fn negotiate(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        let mut limit = ready!(self.handshaking.take(mode));
        if self.is_established.load(Acquire) {
            return Poll::Ready(Ok(()));
        }
        if let (Limit::Unset, Some(timeout)) = (&*limit, self.handshake_timeout) {
            let (expiry, cancel) = Context::background().with_timeout(timeout);
            cancel.detach();
            let closer = expiry.close_on_done(&self.conn);
            *limit = Limit::Running(expiry, closer);
        }
        let result = if let Limit::Exceeded = *limit { Ok(()) } else { ready!(self.exchange_flights(mode)) };
        *limit = match mem::take(&mut *limit) {
            // A deadline of the user's may have interrupted it, and the next call goes on.
            Limit::Running(expiry, closer) if result.is_err() && expiry.err().is_none() => {
                Limit::Running(expiry, closer)
            }
            Limit::Running(_, closer) => {
                if closer.stop() && result.is_ok() {
                    Limit::Unset
                } else {
                    Limit::Exceeded
                }
            }
            settled => settled,
        };
        if let (Limit::Exceeded, Some(timeout)) = (&*limit, self.handshake_timeout) {
            // The timer may have been stopped just before it did this.
            let _ = gopark_runtime::fd::may_block(|| self.conn.close());
            let why = format!("tls: the handshake took longer than its limit of {timeout:?}");
            return Poll::Ready(Err(io::Error::new(ErrorKind::TimedOut, why)));
        }
        self.is_established.store(result.is_ok(), Release);
        Poll::Ready(result)
    }

    fn exchange_flights(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        let (mut inbox, mut outbox) = (ready!(self.inbox.take(mode)), ready!(self.outbox.take(mode)));
        self.with_session(|session| session.check_usable(None))?;
        loop {
            if let Err(error) = ready!(self.send(mode, &mut outbox)) {
                // A peer that has stopped reading may have said why.
                if error.kind() == ErrorKind::BrokenPipe
                    && self.with_session(|session| session.check_failure()).is_ok()
                    && let Poll::Ready(Ok(())) = self.receive(mode, &mut inbox)
                {
                    self.with_session(|session| session.negotiate(&mut inbox, &mut outbox.records));
                }
                // If that was an alert, what it was about matters more.
                return Poll::Ready(self.with_session(|session| session.check_failure()).and(Err(error)));
            }
            match self.with_session(|session| session.negotiate(&mut inbox, &mut outbox.records)) {
                Step::Send => {}
                // The peer may be in the middle of a write that lasts until it is read, and would never see the alert.
                Step::Alert if !self.conn.is_pollable() => _ = self.conn.shutdown(Shutdown::Read),
                Step::Alert => {}
                Step::Receive => ready!(self.receive(mode, &mut inbox))?,
                Step::Failed(error) => return Poll::Ready(Err(error)),
                Step::Done => return Poll::Ready(Ok(())),
            }
        }
    }

    pub(super) fn read(&self, mode: Mode<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
        ready!(self.handshake(mode))?;
        let mut inbox = ready!(self.inbox.take(mode));
        let mut receipts = 0_usize;
        loop {
            if let Some(count) = self.with_session(|session| session.decrypt(&mut inbox, buf))? {
                return Poll::Ready(Ok(count));
            }
            // A peer may send records with no data for ever, and the task's own time-out must get its turn.
            if let (Mode::Polling(waker), RECEIPTS_PER_POLL) = (mode, receipts) {
                waker.wake_by_ref();
                return Poll::Pending;
            }
            receipts += 1;
            ready!(self.receive(mode, &mut inbox))?;
        }
    }

    fn receive(&self, mode: Mode<'_>, inbox: &mut Inbox) -> Poll<io::Result<()>> {
        mode.read(&self.conn, inbox.room()).map_ok(|count| inbox.set_filled(count))
    }

    /// Writes all of `bufs` in one turn. An error after the first byte gives a short count. Parks.
    pub(super) fn write_whole(&self, mut bufs: &mut [IoSlice<'_>]) -> io::Result<usize> {
        parked(self.handshake(Mode::Parking))?;
        let mut outbox = parked(self.outbox.take(Mode::Parking));
        let mut written = 0;
        loop {
            let count = match parked(self.write_some(Mode::Parking, &mut outbox, bufs)) {
                Err(error) if written == 0 => return Err(error),
                result => result.unwrap_or(0),
            };
            written += count;
            IoSlice::advance_slices(&mut bufs, count);
            if count == 0 || bufs.is_empty() {
                outbox.trim();
                return Ok(written);
            }
        }
    }

    /// What it accepts may stay in the outbox until the next write or flush.
    pub(super) fn poll_write(&self, waker: &Waker, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let mode = Mode::Polling(waker);
        ready!(self.handshake(mode))?;
        self.write_some(mode, &mut *ready!(self.outbox.take(mode)), bufs)
    }

    fn write_some(&self, mode: Mode<'_>, outbox: &mut Outbox, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        self.with_session(|session| session.check_writable())?;
        let bytes = || bufs.iter().flat_map(|buf| buf.iter());
        if outbox.unreported.iter().zip(bytes()).any(|(earlier, now)| earlier != now) {
            let why = "tls: a write was cut short, and this one does not go on from where it stopped";
            return Poll::Ready(Err(io::Error::new(ErrorKind::InvalidInput, why)));
        }
        ready!(self.send(mode, outbox))?;
        if !outbox.unreported.is_empty() {
            let count = bytes().take(outbox.unreported.len()).count();
            outbox.unreported.drain(..count);
            return Poll::Ready(Ok(count));
        }
        let count = self.with_session(|session| session.encrypt(bufs, &mut outbox.records))?;
        if let Poll::Ready(Err(error)) = self.send(mode, outbox) {
            outbox.unreported.extend(bytes().take(count));
            return Poll::Ready(Err(error));
        }
        Poll::Ready(Ok(count))
    }

    fn send(&self, mode: Mode<'_>, outbox: &mut Outbox) -> Poll<io::Result<()>> {
        if outbox.records.is_empty() {
            return Poll::Ready(Ok(()));
        }
        while outbox.sent < outbox.records.len() {
            match ready!(mode.write(&self.conn, &outbox.records[outbox.sent..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => outbox.sent += count,
            }
        }
        ready!(mode.flush(&self.conn))?;
        outbox.records.clear();
        outbox.sent = 0;
        Poll::Ready(Ok(()))
    }

    pub(super) fn flush(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        self.with_session(|session| session.check_usable(None))?;
        if !self.is_established.load(Acquire) {
            return Poll::Ready(Ok(()));
        }
        let mut outbox = ready!(self.outbox.take(mode));
        self.send(mode, &mut outbox).map_ok(|()| outbox.trim())
    }

    /// Before the handshake is over there is no close_notify to send, and it only shuts the connection.
    pub(super) fn shut_writing(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        self.with_session(|session| session.check_usable(None))?;
        if self.is_established.load(Acquire) {
            let mut outbox = ready!(self.outbox.take(mode));
            self.with_session(|session| session.say_goodbye(&mut outbox.records));
            ready!(self.send(mode, &mut outbox))?;
        }
        mode.shut_writing(&self.conn)
    }

    pub(super) fn free_buffers(&self) {
        self.inbox.try_take().into_iter().for_each(|mut inbox| inbox.free_if_empty());
        self.outbox.try_take().into_iter().for_each(|mut outbox| outbox.records.shrink_to_fit());
    }

    pub(super) fn close(&self) -> io::Result<()> {
        if self.with_session(|session| mem::replace(&mut session.is_closed, true)) {
            return Err(crate::closed_error());
        }
        self.try_goodbye(Mode::Parking);
        self.conn.close()
    }

    /// Sends close_notify, unless a write is under way or was cut short: the peer must not then take
    /// what it has for the whole. A peer that is gone is no error.
    fn try_goodbye(&self, mode: Mode<'_>) {
        if self.is_established.load(Acquire)
            && let Some(mut outbox) = self.outbox.try_take()
            && outbox.unreported.is_empty()
        {
            self.with_session(|session| session.say_goodbye(&mut outbox.records));
            if let Mode::Parking = mode {
                let (now, deadline) = (time::now(), self.with_session(|session| session.write_deadline));
                // One that has passed was meant for some earlier write.
                let deadline = deadline.filter(|at| now < *at && *at < now + GOODBYE_LIMIT);
                let _ = self.conn.set_write_deadline(deadline.or(Some(now + GOODBYE_LIMIT)));
            }
            let _ = self.send(mode, &mut outbox);
        }
    }
}

impl Outbox {
    fn trim(&mut self) {
        if self.records.is_empty() && self.records.capacity() > KEPT_OUTBOX {
            self.records = Vec::new();
        }
    }
}

impl Drop for Engine {
    /// A drop may not park, so it says goodbye only if the socket has room. After a panic the stream
    /// may well be incomplete, and it says nothing.
    #[inline(never)]
    fn drop(&mut self) {
        if self.conn.is_pollable() && !thread::panicking() && !self.with_session(|session| session.is_closed) {
            // The last deadline may be long past.
            let _ = self.conn.set_write_deadline(None);
            self.try_goodbye(Mode::Polling(Waker::noop()));
        }
    }
}
