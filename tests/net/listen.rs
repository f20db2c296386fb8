//! `listen`, `ListenConfig` and Go's addresses.

use crate::fixtures::{Scratch, has_ipv6, kind};
use crate::support::{on_all_procs, watchdog};
use gopark::net::{self, Addr, AnyListener, ListenConfig, TcpListener, TcpStream, UdpSocket, UnixListener};
use socket2::SockRef;
use std::io::{self, ErrorKind::*, IoSlice, Read, Write};
use std::path::Path;

fn is_only_v6(listener: &AnyListener) -> bool {
    SockRef::from(listener.downcast_ref::<TcpListener>().unwrap()).only_v6().unwrap()
}

#[test]
fn no_host_means_both_families_unless_the_network_names_one() {
    if has_ipv6() {
        on_all_procs(|| {
            let listener = net::listen(" TCP ", " :0 ").unwrap();
            let port = listener.local_addr().unwrap().as_socket().unwrap().port();
            let with_zone = if cfg!(target_os = "linux") { "[::1%lo]" } else { "[::1%lo0]" };
            for host in ["127.0.0.1", "[::1]", with_zone, "localhost", ""] {
                let conn = net::dial("tcp", &format!("{host}:{port}")).unwrap();
                let ports = [conn.local_addr().unwrap(), listener.accept().unwrap().1]
                    .map(|addr| addr.as_socket().unwrap().port());
                assert_eq!(ports[0], ports[1]);
            }
            assert!(!is_only_v6(&net::listen("tcp", "0.0.0.0:").unwrap()));
            assert!(is_only_v6(&net::listen("tcp6", ":0").unwrap()));
            assert!(net::listen("tcp4", ":0").unwrap().local_addr().unwrap().as_socket().unwrap().is_ipv4());
        });
    }
}

#[test]
fn a_bad_address_is_named_with_its_fault() {
    let cases = [
        ("tcp", "", "missing port"),
        ("tcp", "8080", "missing port"),
        ("tcp", "[::1]", "missing port"),
        ("tcp", "[::1:80", "missing ']'"),
        ("tcp", "::1:80", "too many colons"),
        ("tcp", ":65536", "0 to 65535"),
        ("tcp", ":-1", "0 to 65535"),
        ("tcp", ":no-such-service", "known service"),
        ("tcp", "http://localhost:80", "URL"),
        ("tcp", "127.0.0.256:80", "neither an IP address nor a host name"),
        ("tcp", "two words:80", "neither an IP address nor a host name"),
        ("tcp", "[::1%nowhere0]:80", "no interface"),
        ("tcp4", "[::1]:80", "family"),
        ("sctp", ":80", "unknown network"),
        ("unix", "", "missing path"),
    ];
    for (network, address, fault) in cases {
        let errors = [
            ("listen", net::listen(network, address).unwrap_err()),
            ("dial", net::dial(network, address).unwrap_err()),
        ];
        for (verb, error) in errors {
            let text = error.to_string();
            assert_eq!(error.kind(), InvalidInput, "{text}");
            assert!(text.starts_with(&format!("{verb} {network} {address:?}: ")) && text.contains(fault), "{text}");
        }
    }
    assert_eq!((kind(net::listen("udp", ":0")), kind(net::listen_udp("tcp", ":0"))), (InvalidInput, InvalidInput));
}

#[test]
fn the_methods_of_std_say_what_to_write_for_a_missing_host() {
    let ours = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = ours.local_addr().unwrap().port();
    let address = format!(":{port}");
    let cases = [
        (TcpListener::bind(address.as_str()).unwrap_err(), "0.0.0.0", "listen"),
        (TcpListener::bind(("", port)).unwrap_err(), "0.0.0.0", "listen"),
        (UdpSocket::bind(&address).unwrap_err(), "0.0.0.0", "listen_udp"),
        (TcpStream::connect(address).unwrap_err(), "127.0.0.1", "dial"),
    ];
    for (error, host, function) in cases {
        assert_eq!(error.kind(), InvalidInput);
        let advice = format!("\":{port}\": no host: write {host}:{port}, or use net::{function}");
        assert!(error.to_string().ends_with(&advice), "{error}");
    }
}

/// The hook refuses, so nothing is bound.
#[test]
fn a_service_stands_for_its_port() {
    let config = ListenConfig::new().control(|_, addr| Err(io::Error::other(format!("not {addr}"))));
    // Some containers have no list of services.
    let services = std::fs::read_to_string("/etc/services").unwrap_or_default();
    let is_known = services.lines().any(|line| line.split_whitespace().take(2).eq(["http", "80/tcp"]));
    for (address, parsed) in [(":http", "not 0.0.0.0:80"), ("127.0.0.1:HTTP", "not 127.0.0.1:80")] {
        let error = config.listen("tcp4", address).unwrap_err().to_string();
        assert!(error.ends_with(if is_known { parsed } else { "a known service" }), "{error}");
    }
}

#[test]
fn a_port_is_shared_only_with_reuse_port() {
    let shared = ListenConfig::new().reuse_port(true);
    let first = shared.listen("tcp", "127.0.0.1:0").unwrap();
    let address = first.local_addr().unwrap().to_string();
    assert_eq!(kind(net::listen("tcp", &address)), AddrInUse);
    assert_eq!(shared.listen("tcp", &address).unwrap().local_addr().unwrap().to_string(), address);
}

#[test]
fn the_hook_runs_before_bind_and_can_refuse() {
    let config = ListenConfig::new().control(|fd, addr| {
        assert_eq!(addr.to_string(), "127.0.0.1:0");
        assert_eq!(SockRef::from(&fd).local_addr()?.as_socket().unwrap().port(), 0);
        SockRef::from(&fd).set_ttl_v4(9)
    });
    assert_eq!(config.listen_udp("udp", "127.0.0.1:0").unwrap().ttl().unwrap(), 9);

    let refusing = config.control(|_, addr| Err(io::Error::new(PermissionDenied, format!("not {addr}"))));
    let error = refusing.listen("tcp", "127.0.0.1:80").unwrap_err();
    assert_eq!(error.kind(), PermissionDenied);
    assert!(error.to_string().ends_with("not 127.0.0.1:80"));
}

#[test]
fn a_unix_listener_removes_its_file_once() {
    let scratch = Scratch::new();
    let path = scratch.path("socket");
    let first = net::listen("unix", &path).unwrap();
    assert!(first.downcast_ref::<UnixListener>().is_some());
    assert_eq!(kind(net::listen("unix", &path)), AddrInUse);
    assert_eq!(net::dial("unix", &path).unwrap().peer_addr().unwrap(), Addr::Unix(path.clone().into()));
    first.close().unwrap();
    let second = net::listen("unix", &path).unwrap();
    drop(first);
    assert!(Path::new(&path).exists());
    drop(second);
    assert!(!Path::new(&path).exists());
}

#[test]
fn a_name_with_an_at_sign_is_abstract_where_the_system_has_such_names() {
    let name = format!("@gopark-net-{}", std::process::id());
    if !cfg!(target_os = "linux") {
        return assert_eq!(kind(net::listen("unix", &name)), Unsupported);
    }
    let _listener = net::listen("unix", &name).unwrap();
    assert_eq!(net::dial("unix", &name).unwrap().peer_addr().unwrap().to_string(), name);
}

#[test]
fn a_dialed_datagram_socket_writes_one_datagram_at_a_time() {
    watchdog(|| {
        let server = net::listen_udp("udp", "127.0.0.1:0").unwrap();
        let mut client = net::dial("udp", &server.local_addr().unwrap().to_string()).unwrap();
        assert_eq!(client.write_vectored(&[IoSlice::new(b"ab"), IoSlice::new(b"c")]).unwrap(), 3);
        let (len, sender) = server.recv_from(&mut [0; 8]).unwrap();
        assert_eq!(len, 3);
        server.send_to(b"de", sender).unwrap();
        assert_eq!(client.read(&mut [0; 8]).unwrap(), 2);

        let scratch = Scratch::new();
        let server = net::UnixDatagram::bind(scratch.path("socket")).unwrap();
        net::dial("unixgram", &scratch.path("socket")).unwrap().write_all(b"abc").unwrap();
        assert_eq!(server.recv(&mut [0; 8]).unwrap(), 3);
    });
}

#[test]
fn incoming_outlasts_a_shortage_of_descriptors() {
    use crate::support::{alone, process, runtime, settle};
    alone(|| {
        runtime(2).run(|| {
            let (tcp, any) =
                (net::TcpListener::bind("127.0.0.1:0").unwrap(), net::listen("tcp", "127.0.0.1:0").unwrap());
            let addresses = [tcp.local_addr().unwrap(), any.local_addr().unwrap().as_socket().unwrap()];
            let _clients = addresses.map(|address| net::TcpStream::connect(address).unwrap());
            process::set_open_file_limits(64, 64);
            let hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
            assert_eq!(tcp.accept().unwrap_err().raw_os_error(), Some(libc::EMFILE));
            let loops = [
                gopark::go(move || tcp.incoming().next().unwrap().map(drop)),
                gopark::go(move || any.incoming().next().unwrap().map(drop)),
            ];
            settle(&gopark::Handle::current().unwrap());
            drop(hoard);
            loops.into_iter().for_each(|accepting| accepting.join().unwrap().unwrap());
        })
    });
}

#[test]
fn an_ipv4_client_of_both_families_has_an_ipv4_address() {
    if has_ipv6() {
        on_all_procs(|| {
            let listener = net::listen("tcp", ":0").unwrap();
            let port = listener.local_addr().unwrap().as_socket().unwrap().port();
            let client = net::dial("tcp", &format!("127.0.0.1:{port}")).unwrap();
            let (conn, peer) = listener.accept().unwrap();
            assert_eq!([peer, conn.peer_addr().unwrap()], [(); 2].map(|()| client.local_addr().unwrap()));
            assert_eq!(conn.local_addr().unwrap(), client.peer_addr().unwrap());

            let (server, client) = (net::listen_udp("udp", ":0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
            client.send_to(b"ping", ("127.0.0.1", server.local_addr().unwrap().port())).unwrap();
            let from = client.local_addr().unwrap();
            assert_eq!([server.peek_from(&mut [0]).unwrap().1, server.recv_from(&mut [0]).unwrap().1], [from; 2]);
            server.send_to(b"pong", from).and_then(|_| server.connect(from)).unwrap();
            assert_eq!(server.peer_addr().unwrap(), from);
            assert_eq!(client.recv_from(&mut [0; 8]).unwrap(), (4, server.local_addr().unwrap()));
        });
    }
}

#[test]
fn udp_from_listen_and_dial_may_broadcast() {
    let server = net::listen_udp("udp", "127.0.0.1:0").unwrap();
    let client = net::dial("udp", &server.local_addr().unwrap().to_string()).unwrap();
    assert!(server.broadcast().unwrap() && client.downcast_ref::<UdpSocket>().unwrap().broadcast().unwrap());
    let forbidding = ListenConfig::new().control(|fd, _| SockRef::from(&fd).set_broadcast(false));
    assert!(!forbidding.listen_udp("udp", "127.0.0.1:0").unwrap().broadcast().unwrap());
}

#[test]
fn the_methods_of_std_name_the_address_and_keep_the_kind() {
    let (scratch, (_kept, refusing)) = (Scratch::new(), crate::support::ports::refusing("127.0.0.1:0"));
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (taken, taken_udp, path) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap(), scratch.path("no/such"));
    let (named, long) = (format!("localhost:{}", refusing.port()), "x".repeat(200));
    let unbound = net::UnixDatagram::unbound().unwrap();
    let check = |result: io::Result<()>, doing: &str, address: &dyn std::fmt::Display, kind| {
        let error = result.unwrap_err();
        assert!(error.to_string().starts_with(&format!("{doing} \"{address}\": ")), "{error}");
        assert_eq!(error.kind(), kind);
    };
    let for_ever = std::time::Duration::MAX;
    check(TcpStream::connect(refusing).map(drop), "dial tcp", &refusing, ConnectionRefused);
    check(TcpStream::connect(&named).map(drop), "dial tcp", &named, ConnectionRefused);
    check(TcpStream::connect("127.0.0.1").map(drop), "dial tcp", &"127.0.0.1", InvalidInput);
    check(TcpStream::connect_timeout(&refusing, for_ever).map(drop), "dial tcp", &refusing, ConnectionRefused);
    check(TcpListener::bind(("127.0.0.1", taken.port())).map(drop), "listen tcp", &taken, AddrInUse);
    check(UdpSocket::bind(taken_udp).map(drop), "listen udp", &taken_udp, AddrInUse);
    check(udp.connect("127.0.0.1"), "dial udp", &"127.0.0.1", InvalidInput);
    for (path, kind) in [(&path, NotFound), (&long, InvalidInput)] {
        check(net::UnixStream::connect(path).map(drop), "dial unix", path, kind);
        check(UnixListener::bind(path).map(drop), "listen unix", path, kind);
        check(net::UnixDatagram::bind(path).map(drop), "listen unixgram", path, kind);
        check(unbound.connect(path), "dial unixgram", path, kind);
    }
    udp.close().and(unbound.close()).unwrap();
    assert!(
        [udp.connect(taken), unbound.connect(&path)].into_iter().all(|result| net::is_closed(&result.unwrap_err()))
    );
}
