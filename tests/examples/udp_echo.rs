//! `udp_echo`, with std's sockets as its clients.

use crate::launch::{Server, example};
use crate::support::watchdog;
use std::net::UdpSocket;

#[test]
fn each_client_gets_its_own_datagrams_back_whole() {
    let server = Server::start(&mut example("udp_echo"));
    watchdog(|| {
        let clients = [1, 2].map(|fill| (UdpSocket::bind("127.0.0.1:0").unwrap(), fill));
        let mut reply = vec![0; 70_000];
        for len in [0, 1, 1500, 65_507] {
            for (client, fill) in &clients {
                client.send_to(&vec![*fill; len], server.address).unwrap();
                assert_eq!(client.recv_from(&mut reply).unwrap(), (len, server.address));
                assert!(reply[..len].iter().all(|byte| byte == fill));
            }
        }
    });
}

#[test]
fn a_bad_address_is_named() {
    let output = example("udp_echo").arg("127.0.0.1").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("\"127.0.0.1\": missing port"));
}
