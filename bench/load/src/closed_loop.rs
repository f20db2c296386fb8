//! As much load as the server takes: each connection sends again when its reply arrives.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::{Events, Poll, net::TcpStream};

use crate::{MESSAGE, connect, watch};

struct Client {
    stream: TcpStream,
    fill: u8,
    missing: usize,
}

impl Client {
    fn send(&mut self) {
        self.fill = self.fill.wrapping_add(1);
        self.missing = MESSAGE;
        self.stream.write_all(&[self.fill; MESSAGE]).unwrap();
    }

    /// Whether the whole reply has arrived.
    fn receive(&mut self) -> bool {
        let mut buf = [0; MESSAGE];
        match self.stream.read(&mut buf) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            read => {
                let n = read.unwrap();
                assert!(n > 0 && buf[..n].iter().all(|&b| b == self.fill), "wrong echo");
                self.missing -= n;
                self.missing == 0
            }
        }
    }
}

/// Returns the number of round trips.
pub fn run(addr: SocketAddr, connections: usize, duration: Duration) -> usize {
    let mut poll = Poll::new().unwrap();
    let client = |i| Client { stream: watch(&poll, connect(addr), i), fill: i as u8, missing: 0 };
    let mut clients: Vec<Client> = (0..connections).map(client).collect();
    clients.iter_mut().for_each(Client::send);

    let end = Instant::now() + duration;
    let mut events = Events::with_capacity(1024);
    let mut round_trips = 0;
    while Instant::now() < end {
        poll.poll(&mut events, Some(Duration::from_millis(100))).unwrap();
        for event in &events {
            let client = &mut clients[event.token().0];
            if client.receive() {
                round_trips += 1;
                client.send();
            }
        }
    }
    round_trips
}
