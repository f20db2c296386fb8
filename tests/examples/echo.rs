//! `echo`, with std's sockets as its clients.

use crate::launch::{Server, example, limit_open_files};
use crate::support::{process, wait_until, watchdog};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

fn message(client: usize, round: usize) -> Vec<u8> {
    format!("client {client}, round {round};").repeat(1 + (client + round) % 9).into_bytes()
}

fn expect_echo(mut conn: &TcpStream, message: &[u8]) {
    let mut reply = vec![0; message.len()];
    conn.read_exact(&mut reply).unwrap();
    assert_eq!(reply, message);
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "each of the example's goroutines takes a thread here")]
fn ten_thousand_connections_are_served_on_sixteen_threads_at_most() {
    let hard_limit = process::most_open_files();
    process::set_open_file_limits(hard_limit, hard_limit);
    let connections = 10_000.min(hard_limit as usize - 200);
    // The soft limit is the usual one, which the runtime must raise.
    let mut echo = example("echo");
    let server =
        Server::start(limit_open_files(&mut echo, hard_limit.min(1024), hard_limit).env("GOPARK_MAXPROCS", "4"));
    let pid = server.child.id();
    watchdog(|| {
        let idle_descriptors = process::descriptors_of(pid);
        let conns: Vec<_> = (0..connections).map(|_| TcpStream::connect(server.address).unwrap()).collect();
        for round in 0..3 {
            conns.iter().enumerate().for_each(|(client, mut conn)| conn.write_all(&message(client, round)).unwrap());
            conns.iter().enumerate().for_each(|(client, conn)| expect_echo(conn, &message(client, round)));
        }
        assert_eq!(process::descriptors_of(pid), idle_descriptors + connections);
        // No M ever exits, so this is the peak.
        let threads = process::threads_of(pid);
        println!("{connections} connections on {threads} threads");
        // That mode starts a thread for each run of a goroutine.
        let is_tlscheck = std::env::var("GOPARK_DEBUG").is_ok_and(|switches| switches.contains("tlscheck=1"));
        assert!(is_tlscheck || threads <= 16, "{threads} threads");

        for conn in conns {
            // A reset leaves no port in TIME_WAIT, of which repeated runs would use up the supply.
            socket2::SockRef::from(&conn).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        }
        wait_until(|| process::descriptors_of(pid) == idle_descriptors);
    });
}

#[test]
fn it_survives_running_out_of_descriptors() {
    let mut server = Server::start(limit_open_files(&mut example("echo"), 32, 32).stderr(Stdio::piped()));
    let (mut stderr, mut complaint) = (BufReader::new(server.child.stderr.take().unwrap()), String::new());
    watchdog(|| {
        let conns: Vec<_> = (0..80).map(|_| TcpStream::connect(server.address).unwrap()).collect();
        stderr.read_line(&mut complaint).unwrap();
        assert!(complaint.contains("cannot accept"), "{complaint}");
        for (client, mut conn) in conns.into_iter().enumerate() {
            conn.write_all(&message(client, 0)).unwrap();
            expect_echo(&conn, &message(client, 0));
        }
    });
}

#[test]
fn an_address_that_it_cannot_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [&taken.local_addr().unwrap().to_string(), "127.0.0.1"] {
        let mut echo = example("echo");
        let output = watchdog(|| echo.arg(address).output().unwrap());
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(address));
    }
}
