//! What a connection's goroutine shares with its handlers.

use super::Server;
use super::hijack::Handover;
use super::registry::Accepted;
use crate::lock;
use crate::patience::Patience;
use crate::transport::Allowance;
use gopark_net::Addr;
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::{defer, time};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

/// What an HTTP/1 client may send with no content, beyond what hyper may have read ahead.
const MOST_FRAMING: usize = 768 << 10;

/// A handler is at work, and the client is not to blame for the time.
const BUSY: u64 = u64::MAX;

/// What every request touches comes first, beside the `Arc`'s counts.
#[repr(C)]
pub(super) struct Connection {
    orders: AtomicU8,
    /// Only the driver writes this and `requests`.
    flags: AtomicU8,
    requests: AtomicUsize,
    handlers: AtomicUsize,
    pub(super) server: Arc<Server>,
    pub(super) allowance: Arc<Allowance>,
    /// When the client last got anywhere, in microseconds after `accepted`, or else `BUSY`.
    progress: AtomicU64,
    accepted: Instant,
    /// How many reads and writes of its handlers are waiting for the client.
    stalled: AtomicUsize,
    /// The body of the current request was dropped before its end.
    pub(super) has_lost_body: AtomicBool,
    /// Set before the driver looks at anything above, so no change is missed.
    driver: Mutex<Option<Waker>>,
    pub(super) peer: Addr,
    /// The parent of its requests' contexts.
    pub(super) context: Context,
    cancel: Cancel,
    pub(super) handover: Handover,
    _list: Arc<Accepted>,
}

/// What anyone may ask of the driver.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Order {
    /// Finish the requests under way, and take no more.
    Stop = 1,
    /// Close now.
    Abort = 1 << 1,
    /// Give the connection to the handler.
    Hijack = 1 << 2,
    /// Someone has the request's context, so keep reading in order to see the client leave.
    WatchForEnd = 1 << 3,
    /// A response that only the close can end has begun, so any end but hyper's own must be a reset.
    ResetUnlessDone = 1 << 4,
}

/// What the driver has seen.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Flag {
    Http2 = 1,
    /// Bytes have come while no handler was running. Under HTTP/1 they begin a head.
    Heard = 1 << 1,
    /// Some of what hyper wrote has not been passed on.
    Unflushed = 1 << 2,
    /// hyper has ended the connection with nothing left unsaid.
    Done = 1 << 3,
}

impl Connection {
    pub(super) fn new(server: Arc<Server>, list: Arc<Accepted>, peer: Addr) -> Arc<Connection> {
        let (context, cancel) = server.base_context.with_cancel();
        Arc::new(Connection {
            server,
            peer,
            context,
            cancel,
            handover: Handover::default(),
            _list: list,
            allowance: Arc::new(Allowance::unlimited()),
            progress: AtomicU64::new(0),
            accepted: time::now(),
            stalled: AtomicUsize::new(0),
            has_lost_body: AtomicBool::new(false),
            orders: AtomicU8::new(0),
            flags: AtomicU8::new(Flag::Heard as u8),
            requests: AtomicUsize::new(0),
            handlers: AtomicUsize::new(0),
            driver: Mutex::new(None),
        })
    }

    pub(super) fn has(&self, flag: Flag) -> bool {
        self.flags.load(Relaxed) & flag as u8 != 0
    }

    /// For the driver only.
    pub(super) fn set(&self, flag: Flag, is_raised: bool) {
        let others = self.flags.load(Relaxed) & !(flag as u8);
        self.flags.store(if is_raised { others | flag as u8 } else { others }, Relaxed);
    }

    pub(super) fn is_ordered(&self, order: Order) -> bool {
        self.orders.load(SeqCst) & order as u8 != 0
    }

    pub(super) fn order(&self, order: Order) {
        self.orders.fetch_or(order as u8, SeqCst);
        self.wake_driver();
    }

    pub(super) fn set_driver(&self, waker: &Waker) {
        *lock(&self.driver) = Some(waker.clone());
    }

    pub(super) fn wake_driver(&self) {
        lock(&self.driver).as_ref().inspect(|waker| waker.wake_by_ref());
    }

    /// Ends the contexts of its requests.
    pub(super) fn end_context(&self) {
        self.cancel.cancel();
    }

    /// For the driver only.
    pub(super) fn begin_handler(&self) {
        self.set(Flag::Heard, false);
        self.progress.store(BUSY, Relaxed);
        self.has_lost_body.store(false, Relaxed);
        if !self.has(Flag::Http2) {
            self.allowance.renew(self.server.limits.buffer_size().saturating_mul(2).saturating_add(MOST_FRAMING));
        }
        if self.is_ordered(Order::WatchForEnd) {
            self.orders.fetch_and(!(Order::WatchForEnd as u8), SeqCst);
        }
        self.requests.store(self.requests().wrapping_add(1), Relaxed);
        self.handlers.fetch_add(1, SeqCst);
    }

    /// The caller owes the driver a wake-up.
    pub(super) fn end_handler(&self) {
        self.handlers.fetch_sub(1, SeqCst);
    }

    pub(super) fn was_busy(&self) -> bool {
        self.progress.load(Relaxed) == BUSY
    }

    pub(super) fn note_progress_at(&self, now: Instant) {
        self.progress.store(now.saturating_duration_since(self.accepted).as_micros() as u64, Relaxed);
    }

    /// [`Patience::wait`], for a handler whose client has got nowhere `since`.
    pub(super) fn wait_for_client<T>(
        &self,
        since: Instant,
        patience: Patience,
        poll: impl FnMut(&mut task::Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        self.note_progress_at(since);
        self.stalled.fetch_add(1, Relaxed);
        defer! {
            if self.stalled.fetch_sub(1, Relaxed) == 1 {
                self.progress.store(BUSY, Relaxed);
            }
        }
        patience.wait(poll)
    }

    /// When the client last got anywhere, if all that is under way waits for it.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let is_idle = self.stalled.load(Relaxed) >= self.handlers() && !self.is_ordered(Order::Abort);
        let progress = self.progress.load(Relaxed);
        (is_idle && progress != BUSY).then(|| self.accepted + Duration::from_micros(progress))
    }

    /// How many requests it has had.
    pub(super) fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }

    /// How many handlers are running.
    pub(super) fn handlers(&self) -> usize {
        self.handlers.load(SeqCst)
    }
}
