//! Simulations that have a network, and hosts to talk to.

use crate::support::watchdog;
use gopark::net::sim::{Host, Network};
use gopark::net::{TcpListener, TcpStream};
use gopark::{go, sim};
use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Runs `test` under a few seeds, each time with a new network.
pub fn on_network(test: fn(&Network) -> io::Result<()>) {
    watchdog(|| (0..8).for_each(|seed| sim::run(seed, move || test(&Network::new()).unwrap())));
}

/// The host `echo`, which listens on port 7.
pub fn start_echo(network: &Network) -> Host {
    network.start_host("echo", || {
        for conn in TcpListener::bind("0.0.0.0:7")?.incoming() {
            let conn = conn?;
            go(move || gopark::net::copy(&conn, &conn));
        }
        Ok(())
    })
}

pub fn ping(mut conn: &TcpStream) -> io::Result<()> {
    let mut answer = [0; 4];
    conn.write_all(b"ping").and_then(|()| conn.read_exact(&mut answer)).map(|()| assert_eq!(&answer, b"ping"))
}

/// The two ends of a connection from `main` to `host`.
pub fn connection_to(host: &Host) -> io::Result<(TcpStream, TcpStream)> {
    let listener = host.run(|| TcpListener::bind("0.0.0.0:0"))?;
    Ok((TcpStream::connect((host.name(), listener.local_addr()?.port()))?, listener.accept()?.0))
}

pub fn kind(result: io::Result<impl Debug>) -> ErrorKind {
    result.unwrap_err().kind()
}

pub fn panic_of<T>(f: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(f)).map(drop).unwrap_err();
    gopark_runtime::background::panic_text(&*payload).into()
}

/// Bytes in which a piece that is lost, doubled or misplaced shows.
pub fn pattern(salt: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(salt).fill(&mut bytes);
    bytes
}
