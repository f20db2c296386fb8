//! Load at a fixed rate, whether or not the server keeps up.
//!
//! Request `i` is due `i / rate` seconds after the start, on connection `i % connections`, even if that one still
//! awaits a reply. Its latency counts from when it was due. A client that waited for replies would send nothing
//! during a pause of the server, and so leave the pause out of its percentiles.

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::{Events, Poll, net::TcpStream};

use crate::{MESSAGE, Protocol, establish, watch};

/// Requests that are due this early are sent and checked, but not counted.
const WARM_UP: Duration = Duration::from_millis(250);

/// A request that leaves this long after it was due shows that the client itself was held up.
const LATE: Duration = Duration::from_millis(1);

struct Client {
    stream: TcpStream,
    /// The oldest request that is not yet answered in full.
    awaited: usize,
    /// How many bytes of its reply have come.
    received: usize,
}

impl Client {
    /// Reads all that has arrived, and calls `answered` with each request whose reply is complete.
    fn receive(&mut self, protocol: Protocol, connections: usize, mut answered: impl FnMut(usize)) {
        let mut buf = [0; 16 * MESSAGE];
        loop {
            let n = match self.stream.read(&mut buf) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                read => read.unwrap(),
            };
            assert!(n > 0, "the server hung up");
            for &byte in &buf[..n] {
                protocol.check(self.awaited, self.received, byte);
                self.received += 1;
                if self.received == protocol.reply_size() {
                    answered(self.awaited);
                    self.awaited += connections;
                    self.received = 0;
                }
            }
            if n < buf.len() {
                return;
            }
        }
    }
}

/// Sends `rate` requests a second, waits for every reply, and returns the latencies.
pub fn run(addr: SocketAddr, protocol: Protocol, connections: usize, duration: Duration, rate: f64) -> Vec<Duration> {
    let mut poll = Poll::new().unwrap();
    let client = |(i, stream)| Client { stream: watch(&poll, stream, i), awaited: i, received: 0 };
    let mut clients: Vec<Client> = establish(addr, protocol, connections).into_iter().enumerate().map(client).collect();

    let uncounted = (WARM_UP.as_secs_f64() * rate) as usize;
    let total = uncounted + (duration.as_secs_f64() * rate) as usize;
    // Filled now, so that no page fault lands in a measurement.
    let mut latencies = vec![Duration::MAX; total];
    let mut events = Events::with_capacity(16);
    let (mut sent, mut sent_late, mut answered) = (0, 0, 0);
    let start = Instant::now();
    let due = |request: usize| start + Duration::from_secs_f64(request as f64 / rate);

    // It never sleeps, which would add its own wake-up to every figure. It sends and receives in small turns, so
    // that a burst of one does not hold up the other.
    while answered < total {
        for _ in 0..events.capacity() {
            let overdue = Instant::now().checked_duration_since(due(sent));
            let Some(overdue) = overdue.filter(|_| sent < total) else { break };
            sent_late += usize::from(sent >= uncounted && overdue > LATE);
            protocol.send(&clients[sent % connections].stream, sent);
            sent += 1;
        }
        poll.poll(&mut events, Some(Duration::ZERO)).unwrap();
        for event in &events {
            clients[event.token().0].receive(protocol, connections, |request| {
                latencies[request] = due(request).elapsed();
                answered += 1;
            });
        }
    }
    let percent_late = 100.0 * sent_late as f64 / (total - uncounted) as f64;
    if percent_late > 0.1 {
        eprintln!("noisy run: the client itself sent {percent_late:.1}% of its requests over {LATE:?} late");
    }
    latencies.split_off(uncounted)
}
