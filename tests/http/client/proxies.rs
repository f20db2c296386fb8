//! Proxies, upgrades and `Expect`.

use super::{OK, answer, assert_fails, listen, read_head, serve, text, wait_for_close};
use crate::fixtures::echo_upgrade;
use crate::support::{in_child, on_all_procs, on_procs};
use gopark::go;
use gopark::http::{Client, HeaderName, Method, Request, RequestBody, test};
use gopark::net::{self, TcpStream};
use std::io::{self, ErrorKind, Read, Write};

fn with_headers(
    method: Method,
    url: &str,
    body: &str,
    headers: &[(&'static str, &str)],
) -> ::http::Request<RequestBody> {
    let mut request = Client::request(method, url, body).unwrap();
    request
        .headers_mut()
        .extend(headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())));
    request
}

#[test]
fn the_environments_proxy_gets_whole_urls_and_its_credentials() {
    let (listener, url) = listen();
    let proxy = std::thread::spawn(move || {
        let (mut conn, _) = listener.accept().unwrap();
        let head = read_head(&conn);
        conn.write_all(OK.as_bytes()).map(|()| head).unwrap()
    });
    let output = in_child(
        |command| {
            command
                .env_remove("HTTP_PROXY")
                .env("NO_PROXY", "other.test")
                .env("http_proxy", url.replace("//", "//u:p@"))
        },
        || assert_eq!(text(Client::new().get("http://site.test:81/a?b")), "ok"),
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let head = proxy.join().unwrap();
    assert!(
        head.starts_with("GET http://site.test:81/a?b HTTP/1.1") && head.contains("proxy-authorization: Basic dTpw"),
        "{head}"
    );
}

#[test]
fn a_tunnel_carries_the_request_and_keeps_the_proxys_credentials_out() {
    on_all_procs(|| {
        let echo_names = |response: &mut gopark::http::ResponseWriter, request: &mut Request| {
            write!(response, "{:?} {}", request.version(), request.headers().contains_key("proxy-authorization"))
        };
        let plain = (serve(echo_names), Client::new().unencrypted_http2(true));
        #[cfg(feature = "tls")]
        let secure = {
            let (listener, url) = listen();
            super::serve_on(
                net::tls::TlsListener::new(listener, &crate::certs::server_config().with_alpn(["h2"])),
                echo_names,
            );
            Some((url.replace("http", "https"), Client::new().tls(&crate::certs::client_config())))
        };
        #[cfg(not(feature = "tls"))]
        let secure = None;
        for (url, client) in [plain].into_iter().chain(secure) {
            let ((listener, proxy), target) = (listen(), url.split_once("//").unwrap().1.to_owned());
            go(move || {
                answer(&listener, "HTTP/1.1 407 No\r\n\r\n");
                let (mut conn, _) = listener.accept().unwrap();
                let head = read_head(&conn);
                assert!(
                    head.starts_with(&format!("CONNECT {target} HTTP/1.1")) && head.contains("Basic dTpw"),
                    "{head}"
                );
                conn.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n").unwrap();
                let far = TcpStream::connect(target).unwrap();
                gopark::scope(|scope| drop((scope.go(|| net::copy(&far, &conn)), net::copy(&conn, &far))));
            });
            let client = client.proxy(&*proxy.replace("//", "//u:p@"));
            assert_fails(client.get(&url), ErrorKind::PermissionDenied, "answered CONNECT with 407");
            assert_eq!(text(client.get(&url)), "HTTP/2.0 false");
        }
    });
}

#[test]
fn an_upgrade_or_a_connect_gives_the_connection_with_its_early_bytes() {
    on_all_procs(|| {
        let upgrade = [("connection", "upgrade"), ("upgrade", "echo")];
        for server in [test::Server::new(echo_upgrade).unwrap(), test::Server::in_memory(echo_upgrade).unwrap()] {
            let request = with_headers(Method::GET, &server.url("/"), "", &upgrade);
            let mut conn =
                server.client().unencrypted_http2(true).send(request).unwrap().into_body().into_conn().unwrap();
            let mut echoed = [0; 4];
            conn.write_all(b"ping").and_then(|()| conn.read_exact(&mut echoed)).unwrap();
            assert_eq!(&echoed, b"ping");
        }
        let (listener, url) = listen();
        let sending =
            go(move || Client::new().send(with_headers(Method::CONNECT, &url, "", &[("host", "far.test:1")])));
        let (mut conn, _) = listener.accept().unwrap();
        assert!(read_head(&conn).starts_with("CONNECT far.test:1 HTTP/1.1"));
        conn.write_all(b"HTTP/1.1 200 OK\r\n\r\nearly").and_then(|()| conn.close()).unwrap();
        assert_eq!(
            io::read_to_string(sending.join().unwrap().unwrap().into_body().into_conn().unwrap()).unwrap(),
            "early"
        );
    });
}

#[test]
fn a_body_waits_for_its_100_and_is_not_sent_after_a_refusal() {
    on_procs(2, || {
        let (listener, url) = listen();
        let ask = || {
            let request = with_headers(Method::PUT, &url, "body", &[("expect", "100-Continue")]);
            go(move || text(Client::new().send(request)))
        };
        // The second is an old server, which sends no 100.
        for go_on in ["HTTP/1.1 100 Continue\r\n\r\n", ""] {
            let (asking, mut body) = (ask(), [0; 4]);
            let mut conn = answer(&listener, go_on);
            conn.read_exact(&mut body).and_then(|()| conn.write_all(OK.as_bytes())).unwrap();
            assert_eq!((&body, &*asking.join().unwrap()), (b"body", "ok"));
            wait_for_close(&conn);
        }
        let asking = ask();
        let conn = answer(&listener, "HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\nno");
        assert_eq!((io::read_to_string(conn).unwrap(), asking.join().unwrap()), ("".into(), "no".into()));
    });
}
