//! The reading half of an HTTP/1 connection: its buffer, whose turn it is to read, and the watch for the client's leaving.
//!
//! The connection's goroutine reads heads, and whoever has a request's `Body` reads that. Nobody reads while a handler
//! works, so one that has asked for its context gets a watcher: a goroutine that reads ahead until the stream ends.
//! Anyone else who wants to read interrupts it, and starts another afterwards.

use super::framing::Decoder;
use crate::lock;
use crate::server::connection::Connection;
use futures_io::AsyncRead;
use gopark_net::Shutdown;
use gopark_runtime::sync;
use gopark_runtime::time::{self, Sleep};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

/// The buffer doubles whenever a read fills it, up to the largest. Only a head makes it grow past that.
const SMALLEST_BUFFER: usize = 2 << 10;
const LARGEST_BUFFER: usize = 64 << 10;
/// How far a watcher reads in search of the end of the stream.
const READ_AHEAD: usize = 32 << 10;
/// Most handlers have returned by this time, and so never cost a watcher.
const WATCH_DELAY: Duration = Duration::from_millis(10);
/// How long to go on reading after the last response. Closing a socket with unread bytes resets it, and
/// the client may then lose that response: typically the 4xx that says why its request was not read.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(in crate::server) struct Intake {
    input: sync::Mutex<Input>,
    /// How many are waiting for `input`.
    waiting: AtomicU32,
    is_watched: AtomicBool,
    /// Starts the watcher.
    timer: Mutex<Option<Sleep>>,
}

#[derive(Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    unread: Range<usize>,
    /// The framing of the last request's body.
    pub(super) body: Decoder,
    pub(super) has_had_request: bool,
    /// The poller is watching, and must be the first to see what comes.
    pub(super) is_dozing: bool,
}

impl Intake {
    /// Parks.
    pub(super) fn take<'c>(&'c self, connection: &Connection) -> sync::MutexGuard<'c, Input> {
        self.input.try_lock().unwrap_or_else(|| {
            self.waiting.fetch_add(1, SeqCst);
            connection.link.interrupt_reading();
            let input = self.input.lock();
            self.waiting.fetch_sub(1, SeqCst);
            input
        })
    }

    pub(super) fn stop_watching(&self) {
        if self.is_watched.load(SeqCst) {
            self.is_watched.store(false, SeqCst);
            let timer = lock(&self.timer).take();
            drop(timer);
        }
    }
}

/// Uses the input in the middle of a request, and then lets the watch go on. Parks.
pub(super) fn with_input<T>(connection: &Arc<Connection>, job: impl FnOnce(&mut Input) -> T) -> T {
    let result = job(&mut connection.intake.take(connection));
    if connection.intake.is_watched.load(SeqCst) {
        set_timer(connection);
    }
    result
}

/// Ends the connection's context if the client leaves during this request.
pub(in crate::server) fn watch_for_end(connection: &Arc<Connection>) {
    connection.intake.is_watched.store(true, SeqCst);
    set_timer(connection);
}

fn set_timer(connection: &Arc<Connection>) {
    let (mut timer, waker) = (Sleep::new(WATCH_DELAY), starter(connection, watch));
    if Pin::new(&mut timer).poll(&mut Context::from_waker(&waker)).is_ready() {
        waker.wake();
    }
    let earlier = lock(&connection.intake.timer).replace(timer);
    drop(earlier);
}

fn watch(connection: &Arc<Connection>) {
    let intake = &connection.intake;
    // Whoever has it sees the end for itself, and sets the timer again.
    let Some(mut input) = intake.input.try_lock().filter(|input| !input.is_dozing) else { return };
    let must_stop = || intake.waiting.load(SeqCst) > 0 || !intake.is_watched.load(SeqCst) || connection.is_over();
    while input.unread().len() < READ_AHEAD {
        match input.fill(connection, None, must_stop) {
            Ok(()) => {}
            Err(_) if must_stop() => return,
            Err(_) => {
                // A callback of the context may wait for the handler, which may want to read.
                drop(input);
                return connection.note_client_left();
            }
        }
    }
}

/// Does a watcher's work without waiting, for when no goroutine can be started. Parks.
pub(in crate::server) fn look_for_end(connection: &Connection) {
    let intake = &connection.intake;
    let Some(mut input) = intake.is_watched.load(SeqCst).then(|| intake.input.try_lock()).flatten() else { return };
    if !input.is_dozing
        && input.unread().len() < READ_AHEAD
        && let Poll::Ready(Err(error)) = input.poll_fill(connection, None, Waker::noop())
        && !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::TimedOut)
    {
        drop(input);
        connection.note_client_left();
    }
}

/// Tells the client that there is no more, and gives it a moment to close first. Parks.
pub(super) fn linger(connection: &Connection) {
    let (mut input, deadline) = (connection.intake.take(connection), time::now() + LINGER);
    let shut = connection.link.with(|conn| conn.set_write_deadline(Some(deadline)).and(conn.shutdown(Shutdown::Write)));
    input.body.fail();
    while shut.is_ok() && time::now() < deadline {
        input.unread.start = input.unread.end;
        if input.fill(connection, Some(deadline), || connection.is_over()).is_err() {
            return;
        }
    }
}

/// A waker that starts `job` on a goroutine, the first time that it is woken. Until then it keeps the connection.
pub(super) fn starter(connection: &Arc<Connection>, job: fn(&Arc<Connection>)) -> Waker {
    struct Starter(Mutex<Option<Arc<Connection>>>, fn(&Arc<Connection>));

    impl Wake for Starter {
        fn wake(self: Arc<Self>) {
            let connection = lock(&self.0).take();
            connection.inspect(|connection| connection.go(self.1));
        }
    }

    Arc::new(Starter(Mutex::new(Some(connection.clone())), job)).into()
}

impl Input {
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }

    /// Reads some more, as [`Link::read`](crate::server::link::Link::read) does. The end gives `UnexpectedEof`. Parks.
    pub(super) fn fill(
        &mut self,
        connection: &Connection,
        deadline: Option<Instant>,
        must_stop: impl Fn() -> bool,
    ) -> io::Result<()> {
        let count = connection.link.read(self.room(), deadline, must_stop)?;
        self.add(count)
    }

    /// Like [`Input::fill`], but it leaves `waker` and does not wait. It gives `Unsupported` if that cannot be done.
    pub(super) fn poll_fill(
        &mut self,
        connection: &Connection,
        deadline: Option<Instant>,
        waker: &Waker,
    ) -> Poll<io::Result<()>> {
        let polled = connection.link.with(|mut conn| {
            if !conn.is_pollable() {
                return Err(ErrorKind::Unsupported.into());
            }
            conn.set_read_deadline(deadline)?;
            Ok(Pin::new(&mut conn).poll_read(&mut Context::from_waker(waker), self.room()))
        });
        polled?.map(|count| self.add(count?))
    }

    fn room(&mut self) -> &mut [u8] {
        let (size, kept) = (self.bytes.len(), self.unread.len());
        if kept == size || self.unread.end == size && size < LARGEST_BUFFER {
            self.bytes.resize((2 * size).max(SMALLEST_BUFFER), 0);
        }
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..kept;
        }
        &mut self.bytes[kept..]
    }

    fn add(&mut self, count: usize) -> io::Result<()> {
        self.unread.end += count;
        if count > 0 { Ok(()) } else { Err(io::Error::new(ErrorKind::UnexpectedEof, "the client stopped sending")) }
    }

    pub(super) fn free_if_empty(&mut self) {
        if self.unread.is_empty() {
            self.take_unread();
        }
    }

    /// Empties the buffer and frees it.
    pub(super) fn take_unread(&mut self) -> Vec<u8> {
        let unread = self.unread().to_vec();
        (self.bytes, self.unread) = Default::default();
        unread
    }

    /// Passes over the body's framing, up to its next content or its end, as far as that has been read.
    pub(super) fn skip_framing(&mut self) -> io::Result<()> {
        self.unread.start += self.body.skip_framing(&self.bytes[self.unread.clone()])?;
        Ok(())
    }

    /// The body's next content, as far as that has been read.
    pub(super) fn take_content(&mut self) -> &[u8] {
        let start = self.unread.start;
        self.unread.start += self.body.take_content(self.unread.len());
        &self.bytes[start..self.unread.start]
    }

    /// Gives `take` as much of the body as has been read.
    pub(super) fn drain_body(&mut self, mut take: impl FnMut(&[u8])) {
        while self.skip_framing().is_ok() && !self.unread.is_empty() && !self.body.has_ended() {
            take(self.take_content());
        }
    }
}
