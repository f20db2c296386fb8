//! `check_conn`: our connections pass it, and faulty ones do not.

use crate::fixtures::tcp_pair;
use crate::support::{on_all_procs, watchdog};
use gopark::net::{self, Addr, Conn, Pipe, UnixStream, check_conn};
use gopark::sim;
use gopark::time::Instant;
use std::io::{self, ErrorKind};

#[test]
fn tcp_conforms() {
    on_all_procs(|| check_conn(|| Ok(tcp_pair())).unwrap());
}

#[test]
fn unix_streams_conform_also_when_checked_from_a_thread() {
    on_all_procs(|| check_conn(UnixStream::pair).unwrap());
    watchdog(|| check_conn(UnixStream::pair).unwrap());
}

#[test]
fn pipes_conform() {
    for capacity in [0, 999] {
        on_all_procs(|| check_conn(|| Ok(net::buffered_pipe(capacity))).unwrap());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    NoWriteDeadline,
    OneDeadline,
    WouldBlock,
    OwnClosedError,
    ShortCountIsLost,
}

/// It has only the methods that the trait requires.
struct Faulty(Pipe, Fault);

impl Conn for Faulty {
    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.read(buf).map_err(|error| match self.1 {
            Fault::WouldBlock if error.kind() == ErrorKind::TimedOut => ErrorKind::WouldBlock.into(),
            Fault::OwnClosedError if net::is_closed(&error) => ErrorKind::NotConnected.into(),
            _ => error,
        })
    }
    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        match self.0.write(buf)? {
            count if count < buf.len() && self.1 == Fault::ShortCountIsLost => Err(ErrorKind::TimedOut.into()),
            count => Ok(count),
        }
    }
    fn close(&self) -> io::Result<()> {
        self.0.close()
    }
    fn local_addr(&self) -> io::Result<Addr> {
        self.0.local_addr()
    }
    fn peer_addr(&self) -> io::Result<Addr> {
        self.0.peer_addr()
    }
    fn set_read_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        if self.1 == Fault::OneDeadline { self.0.set_deadline(at) } else { self.0.set_read_deadline(at) }
    }
    fn set_write_deadline(&self, at: Option<Instant>) -> io::Result<()> {
        if self.1 == Fault::NoWriteDeadline { Ok(()) } else { self.0.set_write_deadline(at) }
    }
}

#[test]
fn each_fault_is_found_and_named() {
    // In a simulation, a hang takes no time.
    let check = |fault| {
        let pair = move || Ok(net::buffered_pipe(999)).map(|(sound, other)| (sound, Faulty(other, fault)));
        watchdog(|| sim::run(1, move || check_conn(pair)))
    };
    check(Fault::None).unwrap();
    for (fault, words) in [
        (Fault::NoWriteDeadline, "it hangs"),
        (Fault::OneDeadline, "only its own direction"),
        (Fault::WouldBlock, "and not `TimedOut`"),
        (Fault::OwnClosedError, "and not `closed_error()`"),
        (Fault::ShortCountIsLost, "the writes counted"),
    ] {
        let report = check(fault).unwrap_err().to_string();
        assert!(report.contains(words) && !report.contains("the first end"), "{report}");
    }
}
