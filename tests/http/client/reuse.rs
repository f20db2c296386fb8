//! How many connections are made, and when they are freed.

use super::{answer, assert_fails, clients, counting, listen, read_head, serve, text, wait_for_close};
use crate::fixtures::hello;
use crate::support::{on_all_procs, on_procs, wait_until};
use gopark::context::Context;
use gopark::http::{Client, Method, RequestBody, RequestExt};
use gopark::net::{self, AnyConn, TcpStream};
use gopark::{Chan, go};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

#[test]
fn first_requests_share_one_http2_dial_and_a_limit_holds_for_http1() {
    on_all_procs(|| {
        let url = serve(hello);
        for (client, most) in
            [(Client::new().unencrypted_http2(true), 1), (Client::new().max_connections_per_host(3), 3)]
        {
            let (client, dials) = counting(client);
            gopark::scope(|scope| (0..50).for_each(|_| drop(scope.go(|| assert_eq!(text(client.get(&url)), "hello")))));
            assert!(dials() <= most, "{} dials", dials());
        }
    });
}

#[test]
fn a_connection_that_dies_in_silence_is_found_by_a_ping() {
    on_procs(2, || {
        let (backend, (listener, url)) = (serve(hello), listen());
        let client = Client::new().unencrypted_http2(true).ping_interval(Duration::from_millis(300));
        for _ in 0..2 {
            let (client, url) = (client.clone(), url.clone());
            let asking = go(move || text(client.get(&url)));
            let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(&backend["http://".len()..]).unwrap());
            gopark::scope(|scope| {
                scope.go(|| net::copy(&far, &near));
                // It returns when the client closes.
                scope.go(|| net::copy(&near, &far));
                assert_eq!(asking.join().unwrap(), "hello");
                far.close().unwrap();
                wait_for_close(&near);
            });
        }
    });
}

#[test]
fn the_end_of_a_context_frees_a_response_that_nobody_reads() {
    on_all_procs(|| {
        let left = Chan::new(1);
        let leaving = left.clone();
        let url = serve(move |response, request| {
            response.flush()?;
            request.context().done().recv();
            leaving.send(()).map_err(io::Error::other)
        });
        for client in clients() {
            let (context, cancel) = Context::background().with_cancel();
            let mut response = client.send_context(&context, Client::request(Method::GET, &url, ()).unwrap()).unwrap();
            cancel.cancel();
            left.recv();
            assert_eq!(response.body_mut().read(&mut [0]).unwrap_err().to_string(), context.err().unwrap().to_string());
        }
    });
}

#[test]
fn a_chunked_body_that_is_read_just_to_its_last_byte_leaves_its_connection() {
    on_all_procs(|| {
        let ((listener, url), (client, dials)) = (listen(), counting(Client::new()));
        const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
        go(move || {
            let mut conn = answer(&listener, CHUNKED);
            read_head(&conn);
            conn.write_all(CHUNKED.as_bytes())
        });
        client.get(&url).unwrap().body_mut().read_exact(&mut [0; 2]).unwrap();
        assert_eq!((text(client.get(&url)), dials()), ("ok".into(), 1));
    });
}

#[test]
fn an_answer_is_read_though_the_upload_has_failed() {
    on_all_procs(|| {
        let (listener, url) = listen();
        for _ in 0..10 {
            let url = url.clone();
            let asking = go(move || text(Client::new().post(&url, "a/b", RequestBody::from_reader(io::repeat(0)))));
            let conn = answer(&listener, "");
            wait_until(|| conn.peek(&mut [0]).is_ok());
            // Closing with bytes unread resets the connection.
            (&conn)
                .write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\nno")
                .and_then(|()| conn.close())
                .unwrap();
            assert_eq!(asking.join().unwrap(), "no");
        }
    });
}

#[test]
fn a_zone_is_dialled_and_not_sent() {
    on_procs(2, || {
        let url = serve(|response, request| write!(response, "{}", request.host().unwrap()));
        for client in clients() {
            let real = url["http://".len()..].to_owned();
            let client = client.dial_with(move |_, address| {
                assert_eq!(address, "[fe80::1%Eth0]:81");
                TcpStream::connect(&real).map(AnyConn::new)
            });
            assert_eq!(text(client.get("http://[FE80::1%25Eth0]:81/")), "[fe80::1]:81");
        }
    });
}

#[test]
fn what_real_servers_send_is_taken_and_a_bad_url_says_why() {
    on_procs(2, || {
        let (listener, url) = listen();
        let asking = go(move || text(Client::new().get(&url)));
        answer(
            &listener,
            "HTTP/1.1 302\r\nLocation : /a b/é[1]?c[]=d e\r\nX-Folded: a\r\n b\r\nConnection: close\r\n\r\n",
        );
        let (mut conn, _) = listener.accept().unwrap();
        assert!(read_head(&conn).starts_with("GET /a%20b/%C3%A9%5B1%5D?c[]=d%20e HTTP/1.1"));
        conn.write_all(b"HTTP/1.0 200 OK\n\nok").and_then(|()| conn.close()).unwrap();
        assert_eq!(asking.join().unwrap(), "ok");
    });
    assert_fails(Client::new().get("localhost:8080/x"), ErrorKind::InvalidInput, "does not start with http://");
    assert_fails(Client::new().get("http://bücher.test/"), ErrorKind::InvalidInput, "xn--");
}
