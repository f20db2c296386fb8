use crate::certs;
use crate::support::{on_all_procs, on_procs};
use gopark::context::Context;
use gopark::go;
use gopark::net::tls::{self, ClientConfig, TlsDialer, TlsListener, rustls};
use gopark::net::{TcpListener, TcpStream, is_closed};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

/// Greets each client from a goroutine of its own.
fn greeter() -> (TlsListener, String) {
    let listener = TlsListener::bind("127.0.0.1:0", &certs::server_config()).unwrap();
    let accepting = listener.clone();
    go(move || {
        for mut conn in accepting.incoming().map_while(Result::ok) {
            go(move || conn.write_all(b"hello").and_then(|()| conn.close()));
        }
    });
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[test]
fn a_silent_client_does_not_hold_up_the_next() {
    on_all_procs(|| {
        let (listener, address) = greeter();
        let _silent = TcpStream::connect(&address).unwrap();
        let conn = tls::dial("tcp", &address, &certs::client_config()).unwrap();
        assert_eq!(io::read_to_string(conn).unwrap(), "hello");
        listener.close().unwrap();
        assert!(is_closed(&listener.accept().unwrap_err()));
    });
}

#[test]
fn a_dial_checks_the_certificate_and_names_the_address() {
    on_procs(2, || {
        let (listener, address) = greeter();
        gopark::defer!(listener.close().unwrap());
        let error = tls::dial("tcp", &address, &ClientConfig::new(&certs::roots("stranger"))).unwrap_err();
        assert!(error.to_string().contains(&address), "{error}");
        assert_eq!(tls::rustls_error(&error), Some(&rustls::CertificateError::UnknownIssuer.into()));

        let named = |name| TlsDialer::new(&certs::client_config()).server_name(name).dial("tcp", &address);
        named("www.example.test").unwrap();
        assert_eq!(named("other.test").unwrap_err().kind(), ErrorKind::InvalidData);
    });
}

#[test]
fn a_time_out_or_a_cancellation_ends_a_stalled_handshake() {
    on_all_procs(|| {
        let dialer = TlsDialer::new(&certs::client_config());
        let mute =
            || TcpListener::bind("127.0.0.1:0").map(|mute| (mute.local_addr().unwrap().to_string(), mute)).unwrap();
        let (address, _mute) = mute();
        let hasty = dialer.clone().timeout(Duration::from_millis(5));
        let error = hasty.dial("tcp", &address).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(!error.to_string().contains("context"), "the caller made no context: {error}");

        let ((address, mute), (context, cancel)) = (mute(), Context::background().with_cancel());
        let dialing = go(move || dialer.dial_context(&context, "tcp", &address));
        let (mut conn, _) = mute.accept().unwrap();
        conn.read_exact(&mut [0]).unwrap();
        cancel.cancel();
        let error = dialing.join().unwrap().unwrap_err();
        assert!(error.to_string().contains("cancel"), "{error}");
        conn.read_to_end(&mut Vec::new()).unwrap();
    });
}

/// How long a handshake with a peer that reads, and says nothing, takes to fail.
fn silent_handshake(secure: fn(gopark::net::Pipe) -> std::io::Result<gopark::net::tls::TlsStream>) -> Duration {
    gopark::sim::run(1, move || {
        let ((near, _far), start) = (gopark::net::buffered_pipe(1 << 16), gopark::time::now());
        let error = secure(near).unwrap().handshake().unwrap_err();
        assert!(error.kind() == std::io::ErrorKind::TimedOut && error.to_string().contains("handshake"), "{error}");
        gopark::time::since(start)
    })
}

#[test]
fn a_handshake_with_a_silent_peer_fails_after_ten_seconds() {
    use gopark::net::tls::TlsStream;
    assert_eq!(
        silent_handshake(|conn| TlsStream::client(conn, "localhost", &crate::certs::client_config())).as_secs(),
        10
    );
    assert_eq!(silent_handshake(|conn| TlsStream::server(conn, &crate::certs::server_config())).as_secs(), 10);
}

#[test]
fn the_limit_on_a_handshake_can_be_changed() {
    let patient = |conn| {
        let config = crate::certs::server_config().with_handshake_timeout(Duration::from_secs(60));
        gopark::net::tls::TlsStream::server(conn, &config)
    };
    assert_eq!(silent_handshake(patient).as_secs(), 60);
}
