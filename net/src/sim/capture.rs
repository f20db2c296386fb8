//! Telling what the network does: to the trace, and to each `Capture`.

use gopark_runtime::sim::hosts;
use gopark_runtime::time;
use std::fmt::{self, Arguments};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

/// How much of a packet a trace shows.
const TRACED_BYTES: usize = 80;

/// What a network has done since [`Network::capture`](super::Network::capture). It prints as a line for each packet that
/// has arrived, with all its bytes, and for each fault. A line starts with the network's age in seconds.
///
/// ```
/// use gopark::net::{UdpSocket, sim::Network};
///
/// let capture = gopark::sim::run(1, || {
///     let capture = Network::new().capture();
///     let socket = UdpSocket::bind("10.0.0.1:53").unwrap();
///     socket.send_to(b"ping", "main:53").unwrap();
///     socket.recv(&mut [0; 4]).unwrap();
///     capture
/// });
/// assert_eq!(capture.to_string(), "0.000000 udp 10.0.0.1:53 > 10.0.0.1:53 \"ping\"\n");
/// ```
#[derive(Clone, Debug)]
pub struct Capture(Arc<Mutex<String>>);

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A copy, since the formatter may park.
        let text = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        f.write_str(&text)
    }
}

pub(super) struct Log {
    start: Instant,
    captures: Vec<Weak<Mutex<String>>>,
}

impl Log {
    pub(super) fn new() -> Log {
        Log { start: time::now(), captures: Vec::new() }
    }

    pub(super) fn capture(&mut self) -> Capture {
        let capture = Capture(Arc::default());
        self.captures.push(Arc::downgrade(&capture.0));
        capture
    }

    pub(super) fn note(&self, what: Arguments<'_>, bytes: &[u8]) {
        let showing = |most: usize| match bytes.len() {
            0 => what.to_string(),
            len if len <= most => format!("{what} \"{}\"", bytes.escape_ascii()),
            len => format!("{what} \"{}\" and {} bytes more", bytes[..most].escape_ascii(), len - most),
        };
        hosts::trace(|| showing(TRACED_BYTES));
        for capture in self.captures.iter().filter_map(Weak::upgrade) {
            let line = format!("{:.6} {}\n", time::since(self.start).as_secs_f64(), showing(usize::MAX));
            capture.lock().unwrap_or_else(PoisonError::into_inner).push_str(&line);
        }
    }
}
