//! Names and ports, and the edge of what is virtual.

use crate::fixtures::*;
use crate::support::watchdog;
use gopark::context::Context;
use gopark::net::sim::{Faults, Network};
use gopark::net::{self, Dialer, IpAddr, Ipv4Addr, ListenConfig, Resolver, TcpListener, TcpStream, UdpSocket};
use gopark::sim;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};

#[test]
fn names_are_those_of_the_hosts() {
    on_network(|network| {
        let (echo, look_up) = (start_echo(network), |name| net::lookup_host(&Context::background(), name));
        assert_eq!((look_up(" Echo. ")?, echo.ip()), (vec![echo.ip()], IpAddr::from([10, 0, 0, 2])));
        assert_eq!(look_up("localhost")?, [Ipv4Addr::LOCALHOST]);
        assert_eq!(kind(look_up("nobody.invalid")), ErrorKind::NotFound);
        let own = Dialer::new().resolver(Resolver::new(1, move |_| Ok(vec![echo.ip()])));
        assert_eq!(own.dial("tcp", "alias.invalid:7")?.peer_addr()?.to_string(), "10.0.0.2:7");
        Ok(())
    });
}

#[test]
fn a_name_may_end_in_one_dot_and_no_more() {
    on_network(|network| {
        start_echo(network);
        assert_eq!(kind(TcpStream::connect("echo..:7")), ErrorKind::NotFound);
        ping(&TcpStream::connect("ECHO.:7")?)
    });
}

#[test]
fn each_host_has_its_own_ports_and_loopback() {
    on_network(|network| {
        let (far, listener) = (network.add_host("far"), net::listen("tcp", ":80")?);
        assert_eq!(kind(TcpListener::bind("127.0.0.1:80")), ErrorKind::AddrInUse);
        assert_eq!(kind(TcpListener::bind("far:81")), ErrorKind::AddrNotAvailable);
        let _others = (UdpSocket::bind("0.0.0.0:80")?, far.run(|| TcpListener::bind("localhost:80"))?);
        assert_eq!(kind(TcpStream::connect("far:80")), ErrorKind::ConnectionRefused);
        for address in [":80", "[::1]:80", "main:80"] {
            assert_eq!(net::dial("tcp", address)?.local_addr()?, listener.accept()?.1);
        }
        let shared = ListenConfig::new().reuse_port(true);
        shared.listen("tcp", ":82").and_then(|_first| shared.listen("tcp", ":82")).map(drop)
    });
}

#[test]
fn sockets_are_real_until_there_is_a_network_and_then_reach_nothing_real() {
    let real = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = real.local_addr().unwrap();
    let dials = move || {
        assert!(TcpListener::bind("127.0.0.1:0").unwrap().as_raw_fd() > 2);
        Network::new();
        assert_eq!(kind(TcpStream::connect(addr)), ErrorKind::ConnectionRefused);
    };
    watchdog(|| sim::run(1, dials));
    real.set_nonblocking(true).unwrap();
    assert_eq!(kind(real.accept()), ErrorKind::WouldBlock);
}

#[test]
fn what_cannot_be_virtual_says_so() {
    on_network(|_| {
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        assert!(panic_of(|| socket.as_raw_fd()).contains("virtual network has no descriptor"));
        // Only now that the socket is known to be virtual.
        assert_eq!(kind(socket.send_to(b"", "10.0.0.99:9")), ErrorKind::NetworkUnreachable);
        let refusals = [
            kind(socket.set_multicast_ttl_v4(1)),
            kind(socket.set_recv_details(true)),
            kind(ListenConfig::new().control(|_, _| Ok(())).listen("tcp", ":80")),
            kind(OwnedFd::try_from(socket)),
        ];
        assert_eq!(refusals, [ErrorKind::Unsupported; 4]);
        Ok(())
    });
}

#[test]
fn misuse_panics_with_the_cause() {
    assert!(panic_of(Network::new).contains("inside `sim::run`"));
    assert!(panic_of(|| Faults::new().resets(f64::NAN)).contains("from 0 to 1"));
    assert!(panic_of(|| Faults::new().delay(HOUR..=SECOND)).contains("must be a range"));
    on_network(|network| {
        assert!(panic_of(Network::new).contains("has a network already"));
        for (name, cause) in [("MAIN", "already"), ("localhost", "already"), ("", "not a host"), ("a:80", "not a host")]
        {
            assert!(panic_of(|| network.add_host(name)).contains(cause));
        }
        let host = network.add_host("far");
        host.crash();
        assert!(panic_of(|| host.go(|| ())).contains("is down"));
        Ok(())
    });
}
