//! `proxy`, between std's sockets.

use crate::launch::{Server, example};
use crate::support::watchdog;
use socket2::SockRef;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

fn proxy_to(upstream: SocketAddr, flags: &[&str]) -> Server {
    Server::start(example("proxy").arg(format!("--to={upstream}")).args(flags).stderr(Stdio::piped()))
}

/// A proxy, and the two ends of a connection through it.
fn connected(flags: &[&str]) -> (Server, TcpStream, TcpStream) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = proxy_to(upstream.local_addr().unwrap(), flags);
    let client = TcpStream::connect(proxy.address).unwrap();
    (proxy, client, watchdog(|| upstream.accept().unwrap().0))
}

fn next_log_line(proxy: &mut Server) -> String {
    BufReader::new(proxy.child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

#[test]
fn the_reply_to_a_half_closed_request_arrives_whole() {
    let request: Vec<u8> = (0..4_000_000u32).map(|i| (i % 251) as u8).collect();
    for flags in [&[][..], &["--no-splice"]] {
        let (_proxy, mut client, mut server) = connected(flags);
        let upstream = thread::spawn(move || {
            let mut received = Vec::new();
            server.read_to_end(&mut received).and_then(|_| server.write_all(&received)).unwrap();
        });
        watchdog(|| {
            client.write_all(&request).and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
            let mut reply = Vec::new();
            client.read_to_end(&mut reply).unwrap();
            assert!(reply == request);
            upstream.join().unwrap();
        });
    }
}

#[test]
fn a_signal_stops_the_listener_and_lets_a_connection_finish() {
    let (mut proxy, mut client, server) = connected(&[]);
    watchdog(|| {
        // SAFETY: it takes no pointer, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(proxy.child.id() as i32, libc::SIGTERM) }, 0);
        assert_eq!(next_log_line(&mut proxy), "proxy: shutting down");
        client.write_all(b"still here").unwrap();
        drop(client);
        assert_eq!(io::read_to_string(server).unwrap(), "still here");
        assert!(proxy.child.wait().unwrap().success());
    });
}

#[test]
fn a_reset_on_one_side_ends_the_other() {
    let (_proxy, client, server) = connected(&[]);
    SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    assert_eq!(watchdog(|| io::read_to_string(server)).unwrap(), "");
}

#[test]
fn a_dead_upstream_is_named_and_the_client_is_let_go() {
    let (_kept, upstream) = crate::support::ports::refusing("127.0.0.1:0");
    let mut proxy = proxy_to(upstream, &[]);
    watchdog(|| {
        assert_eq!(io::read_to_string(TcpStream::connect(proxy.address).unwrap()).unwrap(), "");
        let line = next_log_line(&mut proxy);
        assert!(line.contains(&upstream.to_string()) && line.contains("refused"), "{line}");
    });
}
