//! Handshakes whose flights take several reads, over a connection that holds none of them.

use crate::{certs, handshake, pipe, secure_with};
use gopark::net::tls::{Identity, ServerConfig, rustls_error};
use gopark::sim;

/// An identity whose chain is padded with copies of its authority, of about 400 bytes each.
fn padded(name: &str, copies: usize) -> Identity {
    let text = |file: &str| std::fs::read_to_string(certs::path(file)).unwrap();
    let chain = text(&format!("{name}.pem")) + &text("ca.pem").repeat(copies);
    Identity::from_pem(chain, text(&format!("{name}.key"))).unwrap()
}

/// In a simulation, two ends that wait for each other reach the handshake's time-out at once.
fn everywhere(test: fn()) {
    sim::run(1, test);
    crate::support::on_all_procs(test);
}

#[test]
fn long_chains_pass_both_ways() {
    everywhere(|| {
        let server = ServerConfig::mutual(&padded("server", 120), &certs::roots("ca"));
        let pair = secure_with(pipe(), &certs::client_config().with_identity(&padded("client", 120)), &server);
        let (client, server) = handshake(&pair);
        client.and(server).unwrap();
        assert_eq!([pair.0.peer_certificates().len(), pair.1.peer_certificates().len()], [121; 2]);
    });
}

#[test]
fn a_flight_that_is_refused_half_way_fails_both_ends_at_once() {
    everywhere(|| {
        // rustls takes no message of over 64 KiB.
        let server = ServerConfig::new(&padded("server", 300));
        let (client, server) = handshake(&secure_with(pipe(), &certs::client_config(), &server));
        assert!(rustls_error(&client.unwrap_err()).is_some());
        assert_eq!(server.unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
    });
}
