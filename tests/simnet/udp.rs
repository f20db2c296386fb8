//! Datagrams.

use crate::fixtures::*;
use gopark::net::sim::{Faults, Network};
use gopark::net::{self, Outgoing, UdpSocket};
use gopark::time;
use std::io::{self, ErrorKind, Read, Write};
use std::iter;

/// What arrives of the numbers below 100.
fn arrivals(network: &Network, host: &str, faults: Faults) -> io::Result<Vec<u8>> {
    network.set_faults(faults);
    let (near, far) = (UdpSocket::bind("0.0.0.0:0")?, network.add_host(host).run(|| net::listen_udp("udp", ":53"))?);
    (0..100).try_for_each(|number| near.send_to(&[number], (host, 53)).map(drop))?;
    far.set_read_timeout(Some(HOUR))?;
    let mut buf = [0];
    Ok(iter::from_fn(|| far.recv(&mut buf).ok().map(|_| buf[0])).collect())
}

#[test]
fn they_are_reordered_lost_and_doubled() {
    on_network(|network| {
        let steady = Faults::new().delay(SECOND..=SECOND);
        assert_eq!(arrivals(network, "steady", steady.clone())?, Vec::from_iter(0..100));
        let jittery = arrivals(network, "jittery", Faults::new())?;
        assert!(jittery.len() == 100 && !jittery.is_sorted());
        assert!((25..75).contains(&arrivals(network, "lossy", steady.clone().datagram_loss(0.5))?.len()));
        assert_eq!(arrivals(network, "echoing", steady.datagram_duplication(1.0))?.len(), 200);
        Ok(())
    });
}

#[test]
fn a_connected_socket_hears_only_its_peer() {
    on_network(|network| {
        let far = network.add_host("far");
        let [server, stranger] = [53, 54].map(|port| far.run(move || UdpSocket::bind(("far", port)).unwrap()));
        let (mut client, mut buf) = (net::dial("udp", "far:53")?, [0; 3]);
        client.write_all(b"question")?;
        let (_, sender) = server.peek_from(&mut buf)?;
        assert_eq!((server.recv_from(&mut buf)?, &buf), ((3, sender), b"que"));
        assert_eq!(client.local_addr()?, sender.into());
        stranger.send_to(b"no", sender)?;
        time::sleep(SECOND);
        server.send_to(b"yes", sender)?;
        assert_eq!((client.read(&mut buf)?, &buf), (3, b"yes"));
        assert!(server.send(b"to whom?").is_err() && client.write(&[0; 65_508]).is_err());
        Ok(())
    });
}

#[test]
fn batches_go_and_come_without_details() {
    on_network(|_| {
        let socket = UdpSocket::bind("127.0.0.1:53")?;
        let batch = [&b"a"[..], b"long"].map(|buf| Outgoing::new(buf).to(socket.local_addr().unwrap()));
        assert_eq!(socket.send_batch(&batch)?, 2);
        time::sleep(SECOND);
        let received = socket.recv_batch(&mut [[0; 2]; 3])?;
        assert_eq!(Vec::from_iter(received.iter().map(|it| (it.len, it.is_truncated))), [(1, false), (2, true)]);
        assert_eq!(kind(socket.send_message(batch[0].hop_limit(1))), ErrorKind::Unsupported);
        Ok(())
    });
}
