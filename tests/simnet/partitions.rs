//! Partitions, and healing.

use crate::fixtures::*;
use gopark::net::{TcpStream, UdpSocket};
use gopark::{go, time};
use std::io::{ErrorKind, Read};

#[test]
fn tcp_waits_for_the_healing_and_udp_is_lost() {
    on_network(|network| {
        let echo = start_echo(network);
        let (conn, far) = (TcpStream::connect("echo:7")?, echo.run(|| UdpSocket::bind("echo:53"))?);
        network.isolate(&echo);
        UdpSocket::bind("main:0")?.send_to(b"lost", "echo:53")?;
        let waiting = [go(move || ping(&conn)), go(|| ping(&TcpStream::connect("echo:7")?))];
        time::sleep(60 * SECOND);
        assert!(waiting.iter().all(|call| !call.is_finished()));
        network.heal();
        far.set_read_timeout(Some(SECOND))?;
        assert_eq!(kind(far.recv(&mut [0])), ErrorKind::TimedOut);
        assert!(waiting.iter().all(|call| call.is_finished()));
        waiting.into_iter().try_for_each(|call| call.join().unwrap())
    });
}

#[test]
fn a_long_one_times_out_idle_connections_and_dials() {
    on_network(|network| {
        let far = network.add_host("far");
        let ((mut near_end, mut far_end), start) = (connection_to(&far)?, time::now());
        network.isolate(&far);
        assert_eq!([kind(near_end.read(&mut [0])), kind(far_end.read(&mut [0]))], [ErrorKind::TimedOut; 2]);
        assert_eq!(time::since(start).as_secs(), 150);
        assert_eq!(kind(TcpStream::connect("far:80")), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn hosts_on_neither_side_reach_both() {
    on_network(|network| {
        let (echo, client) = (start_echo(network), network.add_host("client"));
        network.partition(&[&echo], &[&client]);
        assert_eq!(kind(client.run(|| TcpStream::connect("echo:7"))), ErrorKind::TimedOut);
        ping(&TcpStream::connect("echo:7")?)
    });
}

#[test]
fn random_trouble_takes_its_time_and_leaves_all_well() {
    on_network(|network| {
        let (echo, client, capture) = (start_echo(network), network.add_host("client"), network.capture());
        let start = time::now();
        network.partition_randomly(&[&echo, &client], HOUR);
        network.crash_randomly(&[&echo], HOUR);
        assert_eq!(time::since(start), 2 * HOUR);
        assert!(["partition: ", "echo restarts"].iter().all(|line| capture.to_string().contains(line)));
        client.run(|| ping(&TcpStream::connect("echo:7")?))?;
        assert!(time::since(start) < 2 * HOUR + 100 * MILLISECOND);
        Ok(())
    });
}

#[test]
fn a_dial_that_gave_up_during_one_never_reaches_the_listener() {
    on_network(|network| {
        let far = network.add_host("far");
        let listener = far.run(|| gopark::net::TcpListener::bind("0.0.0.0:80"))?;
        network.isolate(&far);
        assert_eq!(kind(TcpStream::connect_timeout(&(far.ip(), 80).into(), SECOND)), ErrorKind::TimedOut);
        network.heal();
        listener.set_deadline(Some(gopark::time::now() + HOUR))?;
        assert_eq!(kind(listener.accept()), ErrorKind::TimedOut);
        Ok(())
    });
}
