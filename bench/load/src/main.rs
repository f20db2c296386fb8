//! A client that belongs to none of the runtimes under test. It checks every reply.
//!
//! | Arguments | It prints |
//! |---|---|
//! | `closed ADDR CONNECTIONS SECONDS` | the number of round trips |
//! | `open ADDR CONNECTIONS SECONDS RATE` | the 50th, 99th and 99.9th percentile of latency, in microseconds |
//! | `hold ADDR CONNECTIONS` | `held`, and keeps the connections until its input ends |
//!
//! It speaks to an echo server, or with `http://ADDR`, to an HTTP server. `closed` is for echo alone.

mod closed_loop;
mod open_loop;
mod protocol;

use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use mio::{Interest, Poll, Token};
use protocol::Protocol;

const MESSAGE: usize = 64;

/// Fewer than any server's listen backlog, whose overflow would cost a second.
const CONNECTS_AT_ONCE: usize = 250;

fn connect(addr: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(addr).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Makes connections that the server has accepted and answered once.
fn establish(addr: SocketAddr, protocol: Protocol, connections: usize) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    while streams.len() < connections {
        let batch: Vec<_> = (streams.len()..connections).take(CONNECTS_AT_ONCE).map(|_| connect(addr)).collect();
        for stream in &batch {
            protocol.send(stream, 1);
        }
        for mut stream in &batch {
            let mut reply = vec![0; protocol.reply_size()];
            stream.read_exact(&mut reply).unwrap();
            reply.iter().enumerate().for_each(|(at, &byte)| protocol.check(1, at, byte));
        }
        streams.extend(batch);
    }
    streams
}

fn watch(poll: &Poll, stream: TcpStream, index: usize) -> mio::net::TcpStream {
    stream.set_nonblocking(true).unwrap();
    let mut stream = mio::net::TcpStream::from_std(stream);
    poll.registry().register(&mut stream, Token(index), Interest::READABLE).unwrap();
    stream
}

fn main() {
    let arg = |i| std::env::args().nth(i).expect("usage: closed|open|hold ADDR CONNECTIONS [SECONDS [RATE]]");
    let addr: SocketAddr = arg(2).trim_start_matches("http://").parse().unwrap();
    assert!(addr.ip().is_loopback(), "only loopback servers are loaded");
    let protocol = if arg(2).starts_with("http://") { Protocol::http(addr) } else { Protocol::Echo };
    let connections = arg(3).parse().unwrap();
    let duration = || Duration::from_secs_f64(arg(4).parse().unwrap());
    match arg(1).as_str() {
        "closed" => println!("{}", closed_loop::run(addr, connections, duration())),
        "open" => {
            let mut latencies = open_loop::run(addr, protocol, connections, duration(), arg(5).parse().unwrap());
            latencies.sort();
            let micros = |per_mille: usize| latencies[latencies.len() * per_mille / 1000].as_secs_f64() * 1e6;
            println!("{} {} {}", micros(500), micros(990), micros(999));
        }
        "hold" => {
            let _streams = establish(addr, protocol, connections);
            println!("held");
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        }
        other => panic!("no mode is named '{other}'"),
    }
}
