//! The contract of a `Conn` that is a stream. Each rule is about `near`, and uses `far` as its peer.

use super::steps::*;
use crate::{AnyConn, Conn, Shutdown, is_closed};
use gopark_runtime::time::{now, sleep};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::time::Duration;

pub(super) type Rule = fn(&AnyConn, &AnyConn) -> io::Result<()>;

pub(super) const RULES: &[(&str, Rule)] = &[
    ("bytes come in order, while others go the other way", both_ways),
    ("vectored calls move what they count", vectored),
    ("a deadline that has passed fails every call until it is moved", past_deadline),
    ("each deadline binds only its own direction", separate_deadlines),
    ("a new deadline ends parked calls, which count what they sent", new_deadline),
    ("a deadline ends calls when it comes, and no sooner", future_deadline),
    ("a deadline that is removed ends nothing", removed_deadline),
    ("concurrent writes that time out count what they sent", racing_writes),
    ("concurrent reads that time out lose nothing", racing_reads),
    ("close ends parked calls, and every later one", close),
    ("after a close the peer reads the rest and 0, and cannot write", peer_closes),
    ("a half-closed end still reads", half_close),
];

const RACERS: usize = 4;
const ROUNDS: u32 = 8;

fn read_one(conn: &AnyConn) -> io::Result<usize> {
    conn.read(&mut [0])
}

fn both_ways(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    const LEN: usize = 300_000;
    let write = |conn: &AnyConn| pattern(LEN).chunks(70_001).try_for_each(|piece| send(conn, piece));
    let read = |conn: &AnyConn| pattern(LEN).chunks(9_999).try_for_each(|piece| expect_bytes(conn, piece));
    [start(near, write), start(far, write), start(near, read), start(far, read)].into_iter().try_for_each(Task::finish)
}

fn vectored(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let writing = start(near, |near| {
        let mut bufs = &mut [&b""[..], b"ab", b"", b"cde"].map(IoSlice::new)[..];
        while !bufs.is_empty() {
            let count = near.write_vectored(bufs)?;
            ensure(count > 0, "a write gave 0")?;
            IoSlice::advance_slices(&mut bufs, count);
        }
        near.flush()
    });
    let (mut head, mut tail) = ([0; 3], [0; 2]);
    let mut bufs = &mut [&mut [][..], &mut head, &mut tail].map(IoSliceMut::new)[..];
    while !bufs.is_empty() {
        let count = far.read_vectored(bufs)?;
        ensure(count > 0, "a read gave 0")?;
        IoSliceMut::advance_slices(&mut bufs, count);
    }
    ensure((&head, &tail) == (b"abc", b"de"), "other bytes came than were sent").and_then(|()| writing.finish())
}

fn past_deadline(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    // The second byte is at hand, perhaps in a buffer of the connection's own.
    let sending = start(far, |far| send(far, b"ab"));
    expect_bytes(near, b"a")?;
    near.set_deadline(Some(now()))?;
    for _ in 0..2 {
        expect_time_out("a read", read_one(near))?;
        expect_time_out("a write", near.write(b"late"))?;
    }
    near.set_deadline(None)?;
    expect_bytes(near, b"b")?;
    sending.finish().and_then(|()| greet(near, far))
}

fn separate_deadlines(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    near.set_read_deadline(Some(now()))?;
    pass(near, far, b"out")?;
    near.set_read_deadline(None)?;
    near.set_write_deadline(Some(now()))?;
    pass(far, near, b"in")
}

/// Checks that both have timed out, and that the connection is none the worse.
fn recover(near: &AnyConn, far: &AnyConn, reading: Task<usize>, flood: Flood) -> io::Result<()> {
    expect_time_out("a parked read", reading.finish())?;
    let (result, written) = flood.finish();
    expect_time_out("a parked write", result)?;
    near.set_deadline(None)?;
    let counting = start(far, count_to_end);
    send_end(near)?;
    expect_count(written, counting.finish()?).and_then(|()| greet(near, far))
}

fn new_deadline(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    near.set_deadline(Some(now() + Duration::from_secs(3600)))?;
    let (reading, flood) = (start(near, read_one), Flood::start(near));
    near.set_deadline(Some(now()))?;
    recover(near, far, reading, flood)
}

fn future_deadline(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let deadline = now() + 2 * MOMENT;
    near.set_deadline(Some(deadline))?;
    let read = move |near: &AnyConn| {
        let result = read_one(near);
        ensure(now() >= deadline, "a read ended before its deadline").and(result)
    };
    recover(near, far, start(near, read), Flood::start(near))
}

fn removed_deadline(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let deadline = now() + 3 * MOMENT;
    near.set_read_deadline(Some(deadline))?;
    let reading = start(near, read_one);
    sleep(MOMENT);
    near.set_read_deadline(None)?;
    let was_in_time = now() < deadline;
    sleep(3 * MOMENT);
    let sending = start(far, |far| send(far, b"x"));
    match reading.finish() {
        Err(error) if error.kind() == ErrorKind::TimedOut && !was_in_time => expect_bytes(near, b"x")?,
        result => ensure(result? == 1, "a read gave 0")?,
    }
    sending.finish()
}

/// Makes `call` from several goroutines, each of which keeps setting a deadline just ahead. Adds up their counts.
fn race(near: &AnyConn, call: fn(&AnyConn, u32) -> io::Result<usize>) -> io::Result<usize> {
    let racer = move |near: &AnyConn| {
        let round = |round| {
            near.set_deadline(Some(now() + Duration::from_micros(100) * round))?;
            // Other methods are to be safe meanwhile. A connection need not have addresses.
            let _ = (near.local_addr(), near.peer_addr());
            unless_timed_out(call(near, round))
        };
        (0..ROUNDS).map(round).sum::<io::Result<usize>>()
    };
    let total = [(); RACERS].map(|()| start(near, racer)).into_iter().map(Task::finish).sum::<io::Result<usize>>()?;
    near.set_deadline(None).map(|()| total)
}

fn racing_writes(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let counting = start(far, |far| {
        sleep(MOMENT / 2);
        count_to_end(far)
    });
    let written = race(near, |near, round| near.write(&vec![round as u8; 20_000]))?;
    send_end(near)?;
    expect_count(written, counting.finish()?)
}

fn racing_reads(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    const PIECE: usize = 100;
    /// More than the racers can take.
    const PIECES: usize = RACERS * ROUNDS as usize + 1;
    let sending = start(far, |far| {
        for _ in 0..PIECES {
            send(far, &[0; PIECE])?;
            sleep(Duration::from_micros(100));
        }
        send_end(far)
    });
    let received = race(near, |near, _| near.read(&mut [0; PIECE]))? + count_to_end(near)?;
    sending.finish().and_then(|()| expect_count(PIECES * PIECE, received))
}

fn close(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let (reads, flood) = ([start(near, read_one), start(near, read_one)], Flood::start(near));
    // Closing may have something to send. The peer waits first, so that the write is still parked.
    let draining = start(far, |far| {
        sleep(MOMENT);
        let _ = io::copy(&mut &*far, &mut io::sink());
        Ok(())
    });
    near.close()?;
    reads.into_iter().try_for_each(|reading| expect_closed("a parked read", reading.finish()))?;
    expect_closed("a parked write", flood.finish().0)?;
    expect_closed("a later read", read_one(near))?;
    expect_closed("a later write", near.write(b"late"))?;
    expect_closed("a second close", near.close())?;
    draining.finish()
}

fn peer_closes(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let closing = start(near, |near| send(near, b"last words").and_then(|()| near.close()));
    expect_bytes(far, b"last words")?;
    ensure(read_one(far)? + read_one(far)? == 0, "more came than was sent")?;
    closing.finish()?;
    // It may take a write to find out.
    loop {
        match send(far, b"late") {
            Ok(()) => sleep(MOMENT),
            Err(error) => return ensure(!is_closed(&error), "the end that is still open gave `closed_error()`"),
        }
    }
}

fn half_close(near: &AnyConn, far: &AnyConn) -> io::Result<()> {
    let reading = start(far, read_one);
    match near.shutdown(Shutdown::Write) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return send(near, b"x").and(reading.finish().map(drop));
        }
        result => result?,
    }
    ensure(reading.finish()? == 0, "more came than was sent")?;
    ensure(send(near, b"late").is_err(), "a write after `shutdown` succeeded")?;
    pass(far, near, b"answer")
}
