//! What the rules are made of.

use crate::{AnyConn, Conn, is_closed};
use gopark_runtime::{JoinHandle, go, time};
use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Time for a call to park. If it has not, the rule still holds, and only proves less.
pub(super) const MOMENT: Duration = Duration::from_millis(3);
/// A connection that takes this much with no reader is taken to have no limit.
const BOTTOMLESS: usize = 32 << 20;
/// The last byte of a stream. No other has its value.
const END: u8 = 255;

/// A goroutine that works on one end.
pub(super) struct Task<T>(JoinHandle<io::Result<T>>);

pub(super) fn start<T: Send + 'static>(
    conn: &AnyConn,
    work: impl FnOnce(&AnyConn) -> io::Result<T> + Send + 'static,
) -> Task<T> {
    let conn = conn.clone();
    Task(go(move || work(&conn)))
}

impl<T> Task<T> {
    pub(super) fn finish(self) -> io::Result<T> {
        self.0.join().unwrap_or_else(|_| Err(io::Error::other("it panics")))
    }
}

pub(super) fn ensure(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise)) }
}

pub(super) fn expect_time_out<T: Debug>(call: &str, result: io::Result<T>) -> io::Result<()> {
    let is_time_out = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut);
    ensure(is_time_out, &format!("{call} gave {result:?}, and not `TimedOut`"))
}

pub(super) fn expect_closed<T: Debug>(call: &str, result: io::Result<T>) -> io::Result<()> {
    ensure(result.as_ref().is_err_and(is_closed), &format!("{call} gave {result:?}, and not `closed_error()`"))
}

/// A time-out counts as nothing moved.
pub(super) fn unless_timed_out(result: io::Result<usize>) -> io::Result<usize> {
    result.or_else(|error| if error.kind() == ErrorKind::TimedOut { Ok(0) } else { Err(error) })
}

/// Bytes in which a loss or a repeat shows.
pub(super) fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

pub(super) fn send(mut conn: &AnyConn, bytes: &[u8]) -> io::Result<()> {
    conn.write_all(bytes).and_then(|()| Conn::flush(conn))
}

pub(super) fn expect_bytes(mut conn: &AnyConn, expected: &[u8]) -> io::Result<()> {
    let mut received = vec![0; expected.len()];
    conn.read_exact(&mut received)?;
    ensure(received == expected, "other bytes came than were sent")
}

pub(super) fn pass(from: &AnyConn, to: &AnyConn, bytes: &'static [u8]) -> io::Result<()> {
    let (sending, receiving) = (start(from, |from| send(from, bytes)), start(to, |to| expect_bytes(to, bytes)));
    sending.finish().and_then(|()| receiving.finish())
}

/// Passes bytes each way. Before a rule, that gets any handshake out of the way.
pub(super) fn greet(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    pass(near, far, b"hello").and_then(|()| pass(far, near, b"hello"))
}

pub(super) fn send_end(conn: &AnyConn) -> io::Result<()> {
    send(conn, &[END])
}

/// The number of bytes that come before that of [`send_end`].
pub(super) fn count_to_end(conn: &AnyConn) -> io::Result<usize> {
    let (mut buf, mut total) = (vec![0; 64 << 10], 0);
    loop {
        let count = conn.read(&mut buf)?;
        ensure(count > 0, "the stream ended early")?;
        total += count;
        if buf[count - 1] == END {
            return Ok(total - 1);
        }
    }
}

pub(super) fn expect_count(written: usize, received: usize) -> io::Result<()> {
    ensure(written == received, &format!("the writes counted {written} bytes, but {received} came"))
}

/// Writes to an end whose peer is not reading, until a write fails.
pub(super) struct Flood {
    task: Task<()>,
    written: Arc<AtomicUsize>,
}

impl Flood {
    /// Returns once it has come to a halt.
    pub(super) fn start(conn: &AnyConn) -> Flood {
        let written = Arc::new(AtomicUsize::new(0));
        let counter = written.clone();
        let task = start(conn, move |conn| {
            let bytes = vec![0; 50_000];
            loop {
                let is_bottomless = counter.load(Relaxed) >= BOTTOMLESS;
                let count = conn.write(if is_bottomless { &[] } else { &bytes })?;
                ensure(count > 0 || is_bottomless, "a write gave 0")?;
                counter.fetch_add(count, Relaxed);
                if is_bottomless {
                    time::sleep(MOMENT);
                }
            }
        });
        let mut seen = None;
        while seen.replace(written.load(Relaxed)) != seen {
            time::sleep(MOMENT);
        }
        Flood { task, written }
    }

    /// How the last write failed, and how much they all counted.
    pub(super) fn finish(self) -> (io::Result<()>, usize) {
        (self.task.finish(), self.written.load(Relaxed))
    }
}
