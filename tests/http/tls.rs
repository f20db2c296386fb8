//! The server over TLS.

use crate::certs::{client_config, roots, server_config};
use crate::fixtures::*;
use crate::http2;
use crate::support::on_all_procs;
use gopark::context::Context;
use gopark::http::{RequestExt, Server, Version};
use gopark::net::tls::{ClientConfig, TlsListener, TlsStream};
use gopark::net::{AnyConn, TcpStream};
use gopark::{Chan, go};
use std::io::{self, Read, Write};

fn start_tls(server: Server) -> Running {
    start_with(server, |listener| TlsListener::new(listener, &server_config().with_alpn(["h2", "http/1.1"])))
}

fn dial(running: &Running, protocol: &str) -> AnyConn {
    let tcp = TcpStream::connect(running.address).unwrap();
    let stream = TlsStream::client(tcp, "localhost", &client_config().with_alpn([protocol])).unwrap();
    stream.handshake().unwrap();
    assert_eq!(stream.alpn_protocol(), Some(protocol.into()));
    AnyConn::new(stream)
}

#[test]
fn http1_is_kept_alive_and_ends_with_close_notify() {
    on_all_procs(|| {
        let running = start_tls(server(collect));
        let mut wire = Wire::new(dial(&running, "http/1.1"));
        for body in [0, 1, 300_000].map(pattern) {
            assert!(wire.send(post(&format!("content-length: {}", body.len()))).send(&body).reply().body == body);
        }
        assert_eq!(wire.send(post("connection: close")).reply().status, 200);
        assert_eq!(wire.reader.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn http2_streams_are_echoed_side_by_side() {
    on_all_procs(|| {
        let running = start_tls(server(|response, request| {
            assert_eq!(request.version(), Version::HTTP_2);
            io::copy(request.body_mut(), response).map(drop)
        }));
        let (client, _) = http2::handshake(dial(&running, "h2"));
        gopark::scope(|scope| {
            for body in [0, 1, 100_000, 300_000].map(pattern) {
                let response = http2::send(&client, "/", &body);
                scope.go(move || assert!(http2::receive(response).unwrap() == (200, body)));
            }
        });
    });
}

#[test]
fn a_hijacked_connection_keeps_its_session_and_its_early_bytes() {
    on_all_procs(|| {
        let running = start_tls(server(|response, _| {
            let conn = response.hijack()?;
            io::copy(&mut &conn, &mut &conn).map(drop)
        }));
        let mut wire = Wire::new(dial(&running, "http/1.1"));
        assert_eq!(wire.send(get("/") + "early").bytes(5), b"early");
        assert_eq!(wire.send("late").bytes(4), b"late");
    });
}

#[test]
fn the_context_ends_when_the_client_leaves() {
    on_all_procs(|| {
        let contexts = Chan::new(0);
        let report = contexts.clone();
        let running = start_tls(server(move |_, request| {
            report.send(request.context()).unwrap();
            request.context().done().recv();
            Ok(())
        }));
        let mut conn = dial(&running, "http/1.1");
        conn.write_all(get("/").as_bytes()).unwrap();
        let context = contexts.recv().unwrap();
        assert!(context.err().is_none());
        conn.close().unwrap();
        context.done().recv();
    });
}

#[test]
fn a_failed_handshake_is_reported_and_spares_the_server() {
    on_all_procs(|| {
        let running = start_tls(server(hello));
        let tcp = TcpStream::connect(running.address).unwrap();
        let wary = TlsStream::client(tcp, "localhost", &ClientConfig::new(&roots("stranger"))).unwrap();
        assert!(wary.handshake().is_err());
        assert!(running.errors.recv().unwrap().contains("tls:"));
        assert!(!running.connect().send(get("/")).rest().contains("hello"));
        assert!(running.errors.recv().unwrap().contains("tls:"));
        assert_eq!(Wire::new(dial(&running, "http/1.1")).send(get("/")).reply().text(), (200, "hello"));
    });
}

#[test]
fn a_handshake_that_stalls_is_timed_out() {
    on_all_procs(|| {
        let running = start_tls(server(hello).header_timeout(SOON));
        assert_eq!(running.connect().rest(), "");
    });
}

#[test]
fn shutdown_closes_an_idle_connection() {
    on_all_procs(|| {
        let running = start_tls(server(hello));
        let mut wire = Wire::new(dial(&running, "http/1.1"));
        assert_eq!(wire.send(get("/")).reply().status, 200);
        let shutdown = go(move || running.server.shutdown(&Context::background()));
        assert_eq!(wire.reader.read(&mut [0]).unwrap(), 0);
        drop(wire);
        shutdown.join().unwrap().unwrap();
    });
}

#[test]
fn a_connection_dozes_before_its_handshake_and_between_requests() {
    on_all_procs(|| {
        let running = start_tls(server(hello));
        let mut plain = running.connect();
        // Once a later one has been served, that one has been accepted.
        assert_eq!(Wire::new(dial(&running, "http/1.1")).send(get("/")).reply().status, 200);
        crate::idle::wait_until_all_doze();
        plain = Wire::new(AnyConn::new(TlsStream::client(plain.conn, "localhost", &client_config()).unwrap()));
        for _ in 0..2 {
            assert_eq!(plain.send(get("/")).reply().text(), (200, "hello"));
            crate::idle::wait_until_all_doze();
        }
    });
}

#[test]
fn a_handler_sees_the_clients_certificate() {
    on_all_procs(|| {
        let telling = server(|response, request| {
            let tls = request.tls().map(|tls| (tls.peer_certificates.len(), tls.server_name));
            write!(response, "{tls:?}")
        });
        assert_eq!(start(telling.clone()).get("/").text(), (200, "None"));
        let running = start_with(telling, |listener| {
            let config = gopark::net::tls::ServerConfig::mutual(&crate::certs::identity("server"), &roots("ca"));
            TlsListener::new(listener, &config.with_alpn(["h2", "http/1.1"]))
        });
        for protocol in ["h2", "http/1.1"] {
            let config = client_config().with_identity(&crate::certs::identity("client")).with_alpn([protocol]);
            let response =
                gopark::http::Client::new().tls(&config).get(&format!("https://localhost:{}/", running.address.port()));
            assert_eq!(io::read_to_string(response.unwrap().into_body()).unwrap(), "Some((1, Some(\"localhost\")))");
        }
    });
}

#[test]
fn an_encrypted_key_is_refused_with_its_cure() {
    let chain = std::fs::read(crate::certs::path("server.pem")).unwrap();
    let key = "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n";
    let error = gopark::net::tls::Identity::from_pem(&chain, key.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("encrypted") && error.contains("openssl pkey"), "{error}");
}
