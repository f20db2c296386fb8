use crate::support::{in_child, on_procs};
use crate::{certs, handshake, secure_with, tcp};
use gopark::net::tls::{ClientConfig, Identity, Roots, ServerConfig, TlsStream, rustls};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: io::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn a_bad_certificate_is_an_error_that_says_why_on_both_sides() {
    on_procs(2, || {
        for (identity, roots, name, why) in [
            ("server", "stranger", "localhost", "unknown authority"),
            ("expired", "ca", "localhost", "certificate expired"),
            ("server", "ca", "other.test", "not valid for name \"other.test\""),
            ("stranger", "stranger", "localhost", "CA:TRUE"),
        ] {
            let (near, far) = tcp();
            let client = TlsStream::client(near, name, &ClientConfig::new(&certs::roots(roots))).unwrap();
            let pair = (client, TlsStream::server(far, &ServerConfig::new(&certs::identity(identity))).unwrap());
            let (client, server) = handshake(&pair);
            assert_says(client, why);
            assert_says(server, "the peer rejected our certificate");
            assert_says((&pair.0).write(b"secret"), why);
            assert_eq!(pair.0.peer_certificates(), []);
        }
    });
}

#[test]
fn names_are_taken_as_people_type_them() {
    on_procs(2, || {
        for (name, indicated) in
            [(" WWW.Example.Test ", Some("www.example.test")), ("[::1]", None), ("127.0.0.1", None)]
        {
            let (near, far) = tcp();
            let client = TlsStream::client(near, name, &certs::client_config()).unwrap();
            let pair = (client, TlsStream::server(far, &certs::server_config()).unwrap());
            handshake(&pair).0.unwrap();
            assert_eq!(pair.1.server_name().as_deref(), indicated);
        }
        assert_says(TlsStream::client(tcp().0, "localhost:443", &certs::client_config()), "not a DNS name");
    });
}

#[test]
fn a_mutual_server_requires_a_certificate() {
    on_procs(2, || {
        let server = ServerConfig::mutual(&certs::identity("server"), &certs::roots("ca"));
        let pair = secure_with(tcp(), &certs::client_config().with_identity(&certs::identity("client")), &server);
        handshake(&pair).1.unwrap();
        assert_eq!(pair.1.peer_certificates().len(), 1);
        assert_ne!(pair.1.peer_certificates(), pair.0.peer_certificates());

        let pair = secure_with(tcp(), &certs::client_config(), &server);
        assert_says(handshake(&pair).1, "no certificates");
        assert_says((&pair.0).read(&mut [0]), "the peer requires a certificate");
    });
}

#[test]
fn alpn_picks_the_servers_favourite_or_refuses() {
    on_procs(2, || {
        let server = certs::server_config().with_alpn(["h2", "http/1.1"]);
        let offering = |offer: &[&str]| secure_with(tcp(), &certs::client_config().with_alpn(offer), &server);
        for (offer, agreed) in [(&["http/1.1", "h2"][..], Some(b"h2".to_vec())), (&[], None)] {
            let pair = offering(offer);
            handshake(&pair).0.unwrap();
            assert_eq!((pair.0.alpn_protocol(), pair.1.alpn_protocol()), (agreed.clone(), agreed));
        }
        assert_says(handshake(&offering(&["smtp"])).0, "NoApplicationProtocol");
    });
}

#[test]
fn a_peer_that_speaks_no_tls_or_hangs_up_is_named() {
    on_procs(2, || {
        for (sent, why) in [("GET / HTTP/1.1\r\n\r\n", "does not seem to speak TLS"), ("", "during the handshake")] {
            let (mut near, far) = tcp();
            near.write_all(sent.as_bytes()).and_then(|()| near.close()).unwrap();
            assert_says(TlsStream::server(far, &certs::server_config()).unwrap().handshake(), why);
        }
    });
}

#[test]
fn bad_pem_files_are_named_with_their_fault() {
    let load = |chain, key| Identity::from_pem_files(certs::path(chain), certs::path(key));
    assert_says(load("server.pem", "client.key"), "does not match");
    assert_says(load("server.key", "server.pem"), "server.pem: tls: found no certificate");
    assert_says(load("server.pem", "server.pem"), "no private key");
    assert_says(load("absent.pem", "server.key"), "absent.pem");
    assert_eq!(load("server.pem", "absent.key").unwrap_err().kind(), ErrorKind::NotFound);
    assert_says(Roots::from_pem("-----BEGIN CERTIFICATE-----\nAAAA\n"), "bad PEM");
    assert_says(Roots::from_pem("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"), "unusable root");
}

#[test]
fn the_systems_roots_follow_ssl_cert_file() {
    let output = in_child(
        |command| command.env("SSL_CERT_FILE", certs::path("ca.pem")).env_remove("SSL_CERT_DIR"),
        || {
            let pair = secure_with(tcp(), &ClientConfig::system().unwrap(), &certs::server_config());
            on_procs(2, || handshake(&pair).0.unwrap());
        },
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_resolver_that_parks_stays_on_its_thread() {
    use rustls::server::{ClientHello, ResolvesServerCert};

    #[derive(Debug)]
    struct Slow(Arc<dyn ResolvesServerCert>);

    #[inline(never)]
    fn thread() -> std::thread::ThreadId {
        std::thread::current().id()
    }

    impl ResolvesServerCert for Slow {
        fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<rustls::sign::CertifiedKey>> {
            let before = thread();
            // Whoever comes in between must not find itself on this thread, with rustls in mid-call.
            assert_ne!(gopark::go(thread).join().unwrap(), before);
            assert_eq!(thread(), before);
            self.0.resolve(hello)
        }
    }

    on_procs(1, || {
        let mut config = certs::server_config().as_ref().clone();
        config.cert_resolver = Arc::new(Slow(config.cert_resolver));
        handshake(&secure_with(tcp(), &certs::client_config(), &config.into())).0.unwrap();
    });
}
