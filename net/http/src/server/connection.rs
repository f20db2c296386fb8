//! What everyone who has to do with one connection shares: its goroutine, its handlers, and whoever shuts it down.

use super::link::Link;
use super::registry::Accepted;
use super::{Server, http1};
use crate::lock;
use gopark_net::{Addr, AnyConn, TcpStream};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::sync::Permit;
use gopark_runtime::{GoBuilder, Handle, background, defer, time};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How long a layer such as TLS may take to write its last words.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(super) struct Connection {
    flags: AtomicU8,
    handlers: AtomicUsize,
    /// How many reads and writes of its handlers are waiting for the client.
    stalled: AtomicUsize,
    /// When the client last got anywhere, or a handler ended, in microseconds after `accepted`.
    progress: AtomicU64,
    accepted: Instant,
    pub(super) server: Arc<Server>,
    pub(super) link: Link,
    pub(super) intake: http1::Intake,
    /// Its goroutine, when that waits for something other than a read. Set before it looks at what it waits for.
    waker: Mutex<Option<Waker>>,
    pub(super) runtime: Handle,
    pub(super) peer: Addr,
    /// The parent of its requests' contexts.
    pub(super) context: Context,
    cancel: Cancel,
    /// Its share of the server's limit on connections.
    place: Mutex<Option<Permit>>,
    _list: Arc<Accepted>,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Flag {
    /// An order: finish the requests under way, and take no more.
    Stop = 1,
    /// An order: close now.
    Abort = 1 << 1,
    /// A response that only the close can end is under way, so a close must be a reset.
    MustReset = 1 << 2,
    /// Someone has begun to close it or to hijack it, and nobody else may.
    Claimed = 1 << 3,
    Closed = 1 << 4,
    /// A shutdown no longer waits for it.
    Dismissed = 1 << 5,
    /// The end of the stream has been seen during a request.
    ClientLeft = 1 << 6,
}

impl Connection {
    pub(super) fn new(
        server: Arc<Server>,
        list: Arc<Accepted>,
        conn: AnyConn,
        peer: Addr,
        place: Option<Permit>,
    ) -> Arc<Connection> {
        let (context, cancel) = server.base_context.with_cancel();
        server.shutdown.tasks.add(1);
        Arc::new(Connection {
            flags: 0.into(),
            handlers: 0.into(),
            stalled: 0.into(),
            progress: 0.into(),
            accepted: time::now(),
            server,
            link: Link::new(conn),
            intake: http1::Intake::default(),
            waker: Mutex::new(None),
            runtime: Handle::current().expect("an accept loop is a goroutine"),
            peer,
            context,
            cancel,
            place: Mutex::new(place),
            _list: list,
        })
    }

    pub(super) fn has(&self, flag: Flag) -> bool {
        self.flags.load(SeqCst) & flag as u8 != 0
    }

    /// Says whether the caller was the first to raise it.
    pub(super) fn raise(&self, flag: Flag) -> bool {
        self.flags.fetch_or(flag as u8, SeqCst) & flag as u8 == 0
    }

    pub(super) fn lower(&self, flag: Flag) {
        self.flags.fetch_and(!(flag as u8), SeqCst);
    }

    /// Whether to give up what is under way.
    pub(super) fn is_over(&self) -> bool {
        self.has(Flag::Abort) || self.has(Flag::Claimed)
    }

    /// Whether to take no more requests.
    pub(super) fn is_stopping(&self) -> bool {
        self.has(Flag::Stop) || self.is_over()
    }

    pub(super) fn stop(&self) {
        self.raise(Flag::Stop);
        self.link.interrupt_reading();
        self.wake();
    }

    pub(super) fn abort(self: &Arc<Self>) {
        if self.raise(Flag::Abort) {
            // Its own goroutine closes it if it can, which needs no stack. But that may be busy in a handler.
            self.link.interrupt_both();
            self.wake();
            self.go(|connection| connection.close());
            if self.server.is_short_of_stacks(&self.runtime) {
                self.end_context();
            }
        }
    }

    /// Starts a goroutine on the server's runtime. If that panics, as a user's `Conn` may, the connection is closed.
    #[track_caller]
    pub(super) fn go(self: &Arc<Self>, job: impl FnOnce(&Arc<Connection>) + Send + 'static) {
        let connection = self.clone();
        let guarded = move || {
            let has_returned = Cell::new(false);
            defer! {
                if !has_returned.get() {
                    connection.abort();
                }
            }
            job(&connection);
            has_returned.set(true);
        };
        match self.server.limits.stack_size {
            size if size == background::usual_stack_size(&self.runtime) => self.runtime.go(guarded),
            size => GoBuilder::new().stack_size(size).go_on(&self.runtime, guarded).expect("the size has been checked"),
        };
    }

    pub(super) fn set_waker(&self, waker: &Waker) {
        *lock(&self.waker) = Some(waker.clone());
    }

    pub(super) fn wake(&self) {
        lock(&self.waker).as_ref().inspect(|waker| waker.wake_by_ref());
    }

    /// Ends the contexts of its requests.
    pub(super) fn end_context(&self) {
        self.cancel.cancel();
    }

    pub(super) fn note_client_left(&self) {
        self.raise(Flag::ClientLeft);
        self.end_context();
    }

    /// Any number may call it. Parks.
    pub(super) fn close(&self) {
        if self.raise(Flag::Claimed) {
            defer! {
                self.raise(Flag::Closed);
                self.dismiss_if_done();
            }
            let _ = self.link.with(|conn| {
                if self.has(Flag::MustReset) {
                    reset(conn);
                }
                self.end_context();
                let _ = conn.set_write_deadline(Some(time::now() + LAST_WORDS));
                conn.close()
            });
        }
        self.dismiss_if_done();
    }

    /// A shutdown waits for a connection's handlers too, unless it has given up.
    fn dismiss_if_done(&self) {
        if self.has(Flag::Closed) && (self.handlers() == 0 || self.has(Flag::Abort)) {
            self.dismiss();
        }
    }

    pub(super) fn dismiss(&self) {
        if self.raise(Flag::Dismissed) {
            let place = lock(&self.place).take();
            drop(place);
            self.server.shutdown.tasks.done();
        }
    }

    /// How many handlers are running.
    pub(super) fn handlers(&self) -> usize {
        self.handlers.load(SeqCst)
    }

    pub(super) fn begin_handler(&self) {
        self.handlers.fetch_add(1, SeqCst);
    }

    pub(super) fn end_handler(&self) {
        self.note_progress_at(time::now());
        self.handlers.fetch_sub(1, SeqCst);
        self.dismiss_if_done();
    }

    pub(super) fn note_progress_at(&self, now: Instant) {
        self.progress.store(now.saturating_duration_since(self.accepted).as_micros() as u64, Relaxed);
    }

    pub(super) fn last_progress(&self) -> Instant {
        self.accepted + Duration::from_micros(self.progress.load(Relaxed))
    }

    /// Makes `call`, which may wait for a client that has got nowhere `since`, on a handler's behalf.
    pub(super) fn wait_for_client<T>(&self, since: Instant, call: impl FnOnce() -> T) -> T {
        self.note_progress_at(since);
        self.stalled.fetch_add(1, SeqCst);
        defer! { self.stalled.fetch_sub(1, SeqCst); }
        call()
    }

    /// When the client last got anywhere, if all that is under way waits for it.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        (self.stalled.load(SeqCst) >= self.handlers() && !self.is_over()).then(|| self.last_progress())
    }

    /// When it will have had no handler for `limit`, at the earliest.
    pub(super) fn idle_deadline(&self, limit: Option<Duration>) -> Option<Instant> {
        /// Keeps a very short limit from becoming a busy wait for the handlers.
        const SOONEST_LOOK: Duration = Duration::from_millis(10);
        match self.handlers() {
            0 => self.last_progress().checked_add(limit?),
            _ => time::now().checked_add(limit?.max(SOONEST_LOOK)),
        }
    }
}

impl Drop for Connection {
    /// For one whose runtime has been dropped.
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// Closes the socket under `conn` so that the client gets an error, and not an end.
fn reset(conn: &AnyConn) {
    #[cfg(feature = "tls")]
    let conn = conn.downcast_ref().map_or(conn, gopark_net::tls::TlsStream::get_ref);
    if let Some(tcp) = conn.downcast_ref::<TcpStream>() {
        let _ = tcp.reset_on_close();
    }
    let _ = conn.close();
}
