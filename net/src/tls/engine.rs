//! Moving records between a session and its connection.
//!
//! | Lock          | Held while                  | Across a wait? |
//! |---------------|-----------------------------|----------------|
//! | `handshaking` | leading the handshake       | yes            |
//! | `inbox`       | reading from the connection | yes            |
//! | `outbox`      | writing to the connection   | yes            |
//! | `is_lifted`   | setting its write deadline  | no             |
//! | `session`     | rustls works in memory      | no             |
//!
//! They are taken in that order, and only the handshake takes both boxes together. After it a
//! reader never writes: whatever rustls has to answer goes with the next write, or with the goodbye. So
//! a reader cannot be stuck behind a writer that waits for the peer to read.
//!
//! Every byte in transit is in the inbox or the outbox, not on a caller's stack, so a call may give up
//! at any wait and the next one carries on.

use super::mode::{Mode, PollableMutex, Wakers, parked};
use super::outbox::Outbox;
use super::session::{Inbox, Session, Step};
use crate::AnyConn;
use gopark_runtime::context::{Context, OnDone};
use gopark_runtime::time;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// How long `close` tries to send close_notify to a peer that is not reading.
const GOODBYE_LIMIT: Duration = Duration::from_secs(5);
const RECEIPTS_PER_POLL: usize = 16;

pub(super) struct Engine {
    pub(super) conn: AnyConn,
    session: Mutex<Session>,
    handshaking: PollableMutex<Limit>,
    handshake_timeout: Option<Duration>,
    inbox: PollableMutex<Inbox>,
    outbox: PollableMutex<Outbox>,
    /// Whether the connection has no write deadline, for the sake of a [backlog](super::outbox), and not the stream's.
    is_lifted: Mutex<bool>,
    /// Counted under `is_lifted`, once the connection has the new write deadline.
    deadline_changes: AtomicU32,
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

impl Engine {
    pub(super) fn new(conn: AnyConn, session: Session, handshake_timeout: Option<Duration>) -> Engine {
        Engine {
            conn,
            handshake_timeout,
            session: Mutex::new(session),
            handshaking: PollableMutex::default(),
            inbox: PollableMutex::default(),
            outbox: PollableMutex::default(),
            is_lifted: Mutex::new(false),
            deadline_changes: AtomicU32::new(0),
            is_established: AtomicBool::new(false),
            handshakers: Wakers::default(),
        }
    }

    /// Never inlined: std's lock and the provider use thread-locals, and the caller parks.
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
            if let Err(error) = ready!(outbox.records.send(mode, &self.conn)) {
                // A peer that has stopped reading may have said why.
                if error.kind() == ErrorKind::BrokenPipe
                    && self.with_session(|session| session.check_failure()).is_ok()
                    && let Poll::Ready(Ok(())) = self.receive(mode, &mut inbox)
                {
                    self.with_session(|session| session.negotiate(&mut inbox, &mut outbox.records.bytes));
                }
                // If that was an alert, what it was about matters more.
                return Poll::Ready(self.with_session(|session| session.check_failure()).and(Err(error)));
            }
            match self.with_session(|session| session.negotiate(&mut inbox, &mut outbox.records.bytes)) {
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
        let result = ready!(self.encrypt_and_send(mode, outbox, bufs));
        outbox.is_cut_short = result.is_err() && (outbox.is_cut_short || outbox.has_backlog());
        Poll::Ready(result)
    }

    fn encrypt_and_send(&self, mode: Mode<'_>, outbox: &mut Outbox, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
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
        let count = self.with_session(|session| session.encrypt(bufs, &mut outbox.records.bytes))?;
        if let Poll::Ready(Err(error)) = self.send(mode, outbox)
            && !outbox.has_backlog()
        {
            outbox.unreported.extend(bytes().take(count));
            return Poll::Ready(Err(error));
        }
        Poll::Ready(Ok(count))
    }

    /// Sends all that is in `outbox`, once the handshake is over. If the deadline passes first, the rest is a backlog.
    fn send(&self, mode: Mode<'_>, outbox: &mut Outbox) -> Poll<io::Result<()>> {
        if outbox.has_backlog() {
            // If the connection refuses, it is closed, and that has stopped the backlog's goroutine.
            let _ = self.lift_deadline(false);
            ready!(outbox.take_over(mode));
        }
        let changes = self.deadline_changes.load(Acquire);
        let result = ready!(outbox.records.send(mode, &self.conn));
        // The system's own time-out is that of a dead connection.
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut && error.raw_os_error().is_none())
            && self.may_have_met_own_deadline(changes)
            && self.lift_deadline(true).and_then(|()| outbox.hand_off(&self.conn)).is_err()
        {
            let _ = self.lift_deadline(false);
        }
        Poll::Ready(result)
    }

    /// False if a time-out was the connection's own affair. `changes` is their count from before the write.
    #[inline(never)] // std's lock uses a thread-local, and the caller parks.
    fn may_have_met_own_deadline(&self, changes: u32) -> bool {
        let _no_change = self.is_lifted.lock().unwrap_or_else(PoisonError::into_inner);
        let (is_closed, deadline) = self.with_session(|session| (session.is_closed, session.write_deadline));
        !is_closed && (deadline.is_some_and(|at| at <= time::now()) || self.deadline_changes.load(Acquire) != changes)
    }

    /// Takes the stream's write deadline off the connection, or puts it back.
    #[inline(never)] // As above.
    fn lift_deadline(&self, lift: bool) -> io::Result<()> {
        let mut is_lifted = self.is_lifted.lock().unwrap_or_else(PoisonError::into_inner);
        *is_lifted = lift;
        self.conn.set_write_deadline(self.with_session(|session| session.write_deadline).filter(|_| !lift))
    }

    #[inline(never)] // As above.
    pub(super) fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        let is_lifted = self.is_lifted.lock().unwrap_or_else(PoisonError::into_inner);
        self.with_session(|session| session.check_usable(None).map(|()| session.write_deadline = at))?;
        if !*is_lifted {
            self.conn.set_write_deadline(at)?;
            self.deadline_changes.fetch_add(1, Release);
        }
        Ok(())
    }

    /// Sets the deadline of what is still to be sent by a stream that is ending, its backlog included.
    fn set_last_deadline(&self, at: Option<Instant>) {
        self.with_session(|session| session.write_deadline = at);
        let _ = self.lift_deadline(false);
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
            self.with_session(|session| session.say_goodbye(&mut outbox.records.bytes));
            ready!(self.send(mode, &mut outbox))?;
        }
        mode.shut_writing(&self.conn)
    }

    pub(super) fn free_buffers(&self) {
        self.inbox.try_take().into_iter().for_each(|mut inbox| inbox.free_if_empty());
        self.outbox.try_take().into_iter().for_each(|mut outbox| outbox.records.bytes.shrink_to_fit());
    }

    pub(super) fn close(&self) -> io::Result<()> {
        if self.with_session(|session| mem::replace(&mut session.is_closed, true)) {
            return Err(crate::closed_error());
        }
        let delivered = self.try_goodbye(Mode::Parking);
        self.conn.close().and(parked(delivered))?;
        // The close has stopped the backlog's goroutine.
        if self.outbox.try_take().is_some_and(|mut outbox| outbox.has_lost_backlog()) {
            return Err(io::Error::new(ErrorKind::TimedOut, "tls: closed before the peer took all that was written"));
        }
        Ok(())
    }

    /// Sends close_notify, unless a write is under way or was cut short: the peer must not then take
    /// what it has for the whole. A peer that is gone is an error only if it has missed a backlog.
    fn try_goodbye(&self, mode: Mode<'_>) -> Poll<io::Result<()>> {
        if self.is_established.load(Acquire)
            && let Some(mut outbox) = self.outbox.try_take()
            && outbox.unreported.is_empty()
            && !outbox.is_cut_short
        {
            if let Mode::Parking = mode {
                let (now, deadline) = (time::now(), self.with_session(|session| session.write_deadline));
                // One that has passed was meant for some earlier write.
                let deadline = deadline.filter(|at| now < *at && *at < now + GOODBYE_LIMIT);
                self.set_last_deadline(deadline.or(Some(now + GOODBYE_LIMIT)));
            }
            if outbox.has_backlog() {
                ready!(self.send(mode, &mut outbox))?;
            }
            self.with_session(|session| session.say_goodbye(&mut outbox.records.bytes));
            let _ = self.send(mode, &mut outbox);
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Engine {
    /// A drop may not park, so it says goodbye only if the socket has room. After a panic the stream
    /// may well be incomplete, and it says nothing.
    #[inline(never)]
    fn drop(&mut self) {
        if self.with_session(|session| mem::replace(&mut session.is_closed, true)) {
            return;
        }
        if self.outbox.try_take().is_some_and(|outbox| outbox.is_sending_backlog()) {
            // Its goroutine goes on, but must not keep the connection for ever.
            self.set_last_deadline(Some(time::now() + GOODBYE_LIMIT));
        } else if self.conn.is_pollable() && !thread::panicking() {
            // The last deadline may be long past.
            self.set_last_deadline(None);
            let _ = self.try_goodbye(Mode::Polling(Waker::noop()));
        }
    }
}
