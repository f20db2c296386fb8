//! Nothing crosses the border of a simulation unnoticed.

use crate::fixtures::*;
use crate::support::watchdog;
use gopark::net::TcpStream;
use gopark::net::sim::Network;
use gopark::{Runtime, sim};
use std::io::ErrorKind;
use std::thread;

#[test]
fn a_host_cannot_start_a_runtime_whose_sockets_would_be_real() {
    on_network(|network| {
        let error = network.add_host("far").run(|| Runtime::new().unwrap_err());
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("virtual network"), "{error}");
        assert!(panic_of(|| gopark::run(|| ())).contains("virtual network"));
        Ok(())
    });
}

#[test]
fn hosts_and_networks_serve_their_own_simulation_alone() {
    let make = || {
        let network = Network::new();
        (network.add_host("far"), network)
    };
    let (host, network) = watchdog(|| sim::run(1, make));
    let misuse = move || {
        let panics = [
            panic_of(|| host.go(|| ())),
            panic_of(|| host.crash()),
            panic_of(|| network.add_host("late")),
            panic_of(|| network.isolate(&host)),
            panic_of(|| network.heal()),
        ];
        assert!(panics.iter().all(|message| message.contains("its own simulation")), "{panics:?}");
    };
    watchdog(|| gopark::run(misuse.clone()));
    watchdog(|| sim::run(1, move || (Network::new(), misuse()).1));
}

#[test]
fn a_socket_fails_outside_its_simulation() {
    let is_refused = |conn: &TcpStream| ping(conn).unwrap_err().to_string().contains("its own simulation");
    let connect = move || {
        start_echo(&Network::new());
        let conn = TcpStream::connect("echo:7").unwrap();
        conn.set_read_timeout(Some(SECOND)).unwrap();
        assert!(thread::scope(|s| s.spawn(|| is_refused(&conn)).join().unwrap()));
        ping(&conn).map(|()| conn).unwrap()
    };
    let conn = watchdog(|| sim::run(1, connect));
    assert!(watchdog(|| sim::run(2, move || (Network::new(), is_refused(&conn)).1)));
}
