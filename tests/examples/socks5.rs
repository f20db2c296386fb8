//! `socks5`, between std's sockets. `.ci/clients` tries curl.

use crate::launch::{Server, example};
use crate::support::{PROCS, process, wait_until, watchdog};
use socket2::SockRef;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

/// It offers a password first, and then no authentication.
const GREETING: &[u8] = &[5, 2, 2, 0];
const LOOPBACK: &[u8] = &[1, 127, 0, 0, 1];

fn request(command: u8, host: &[u8], port: u16) -> Vec<u8> {
    [GREETING, &[5, command, 0], host, &port.to_be_bytes()].concat()
}

/// Both ends of a connection through the proxy. `early` is sent along with the request.
fn tunnel(proxy: &Server, host: &[u8], early: &[u8]) -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(proxy.address).unwrap();
    client.write_all(&[&request(1, host, listener.local_addr().unwrap().port()), early].concat()).unwrap();
    let (server, from) = listener.accept().unwrap();
    let mut answers = [0; 6];
    client.read_exact(&mut answers).unwrap();
    assert_eq!(answers[..5], [5, 0, 5, 0, 0]);
    let mut bound = vec![0; if answers[5] == 1 { 6 } else { 18 }];
    client.read_exact(&mut bound).unwrap();
    assert!(bound.ends_with(&[&LOOPBACK[1..], &from.port().to_be_bytes()].concat()), "{bound:?}");
    (client, server)
}

#[test]
fn bytes_cross_both_ways_at_once_and_the_end_of_each_way_is_passed_on() {
    let sent: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(16_000);
    for procs in PROCS {
        let proxy = Server::start(example("socks5").env("GOPARK_MAXPROCS", procs.to_string()));
        watchdog(|| {
            let ((client, server), mut received) = (tunnel(&proxy, LOOPBACK, b""), Vec::new());
            thread::scope(|s| {
                s.spawn(|| (&client).write_all(&sent).and_then(|()| client.shutdown(Shutdown::Write)).unwrap());
                s.spawn(move || {
                    io::copy(&mut &server, &mut &server).unwrap();
                    (&server).write_all(b"after the end").unwrap();
                });
                (&client).read_to_end(&mut received).unwrap();
            });
            assert!(received.strip_suffix(b"after the end") == Some(&sent));
        });
    }
}

#[test]
fn each_kind_of_address_is_reached_and_early_bytes_are_kept() {
    let proxy = Server::start(&mut example("socks5"));
    let mut hosts = vec![LOOPBACK, b"\x03\x09localhost", b"\x03\x09127.0.0.1"];
    if TcpListener::bind("[::1]:0").is_ok() {
        hosts.push(&[4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1]);
    }
    watchdog(|| {
        for host in hosts {
            let (_, server) = tunnel(&proxy, host, b"early");
            assert_eq!(io::read_to_string(server).unwrap(), "early");
        }
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_reset_at_either_end_frees_both_sockets() {
    let proxy = Server::start(&mut example("socks5"));
    let sockets = || {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", proxy.child.id())).unwrap();
        let targets = entries.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    watchdog(|| {
        let before = sockets();
        for is_client in [true, false] {
            let (client, server) = tunnel(&proxy, LOOPBACK, b"");
            assert_eq!(sockets(), before + 2);
            let (resets, _stays) = if is_client { (client, server) } else { (server, client) };
            SockRef::from(&resets).set_linger(Some(Duration::ZERO)).unwrap();
            drop(resets);
            wait_until(|| sockets() == before);
        }
    });
}

#[test]
fn a_request_that_cannot_be_served_gets_its_code_and_an_end() {
    let proxy = Server::start(&mut example("socks5"));
    let (_kept, closed) = crate::support::ports::refusing("127.0.0.1:0");
    let port = closed.port();
    let failure = |code| vec![5, 0, 5, code, 0, 1, 0, 0, 0, 0, 0, 0];
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), vec![5, 0xff]),
        (vec![5, 1, 2], vec![5, 0xff]),
        (vec![5, 0], vec![5, 0xff]),
        ([GREETING, &[4, 1, 0, 1]].concat(), failure(1)),
        (request(1, &[3, 0], port), failure(4)),
        (request(1, &[3, 1, 0xff], port), failure(4)),
        (request(1, LOOPBACK, port), failure(5)),
        (request(2, LOOPBACK, port), failure(7)),
        (request(1, &[9], port), failure(8)),
        ([GREETING, &[5, 1, 0, 1, 127]].concat(), vec![5, 0]),
    ];
    watchdog(|| {
        let mut descriptors = None;
        for (bytes, expected) in cases {
            let (mut client, mut answer) = (TcpStream::connect(proxy.address).unwrap(), Vec::new());
            client.write_all(&bytes).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            client.read_to_end(&mut answer).unwrap();
            assert_eq!(answer, expected, "{bytes:?}");
            descriptors.get_or_insert_with(|| process::descriptors_of(proxy.child.id()));
        }
        wait_until(|| Some(process::descriptors_of(proxy.child.id())) <= descriptors);
    });
}

#[test]
fn a_bad_address_is_named() {
    let mut socks5 = example("socks5");
    let output = watchdog(|| socks5.arg("127.0.0.1:70000").output().unwrap());
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("\"127.0.0.1:70000\""), "{output:?}");
}
