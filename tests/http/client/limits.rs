use super::{answer, assert_fails, clients, listen, read_head, serve, text, wait_for_close};
use crate::support::{on_all_procs, on_procs};
use gopark::context::Context;
use gopark::http::{Client, Method, RequestExt};
use gopark::{Chan, go};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

#[test]
fn a_time_out_ends_a_request_that_gets_no_answer() {
    on_all_procs(|| {
        let (_mute, url) = listen();
        for client in clients() {
            assert_fails(
                client.timeout(Duration::from_millis(5)).get(&url),
                ErrorKind::TimedOut,
                &format!("GET {url}"),
            );
        }
        let stalled = Client::new().connect_timeout(Duration::from_millis(2)).dial_with(|context, _| {
            context.done().recv();
            Err(context.err().unwrap().into())
        });
        assert_fails(stalled.get(&url), ErrorKind::TimedOut, "deadline");
    });
}

#[test]
fn a_time_out_lasts_into_the_body() {
    on_procs(2, || {
        let url = serve(|response, _| {
            loop {
                response.write_all(b"more").and_then(|()| response.flush())?;
                gopark::time::sleep(Duration::from_millis(1));
            }
        });
        for client in clients() {
            let response = client.timeout(Duration::from_millis(50)).get(&url);
            assert_fails(
                response.and_then(|response| io::read_to_string(response.into_body())),
                ErrorKind::TimedOut,
                "",
            );
        }
    });
}

#[test]
fn cancelling_a_request_closes_its_connection() {
    on_all_procs(|| {
        let ((listener, url), client) = (listen(), Client::new());
        let (context, cancel) = Context::background().with_cancel();
        let sender = client.clone();
        let sending = go(move || sender.send_context(&context, Client::request(Method::GET, &url, ())?));
        let (conn, _) = listener.accept().unwrap();
        read_head(&conn);
        cancel.cancel();
        assert_fails(sending.join().unwrap(), ErrorKind::Other, "cancel");
        wait_for_close(&conn);
    });
}

#[test]
fn cancelling_ends_a_read_of_the_body_and_the_server_learns_of_it() {
    on_all_procs(|| {
        let left = Chan::new(1);
        let report = left.clone();
        let url = serve(move |response, request| {
            if request.uri().path() == "/stall" {
                let _ = response.flush(); // It fails if the client has read the head and left by then.
                request.context().done().recv();
                report.send(()).unwrap();
            }
            response.write_all(b"ok")
        });
        for client in clients() {
            let (context, cancel) = Context::background().with_cancel();
            let request = Client::request(Method::GET, &format!("{url}/stall"), ()).unwrap();
            let mut body = client.send_context(&context, request).unwrap().into_body();
            let reading = go(move || (body.read(&mut [0]), body));
            cancel.cancel();
            let (result, _body) = reading.join().unwrap();
            assert_fails(result, ErrorKind::Other, "cancel");
            left.recv();
            assert_eq!(text(client.get(&url)), "ok");
        }
    });
}

#[test]
fn a_bad_url_is_an_error_that_says_why() {
    let client = Client::new().dial_with(|_, address| panic!("dialed {address}"));
    for (url, why) in [
        ("localhost:8080", "does not start with http://"),
        ("/path", "does not start with http://"),
        ("ftp://localhost/", "not http or https"),
        ("http://:80/", "no host"),
        ("http://localhost:99999/", "port"),
        ("http://localhost:http/", "port"),
        ("http://a b/", "bad URL"),
    ] {
        assert_fails(client.get(url), ErrorKind::InvalidInput, why);
    }
    assert_fails(client.post("http://localhost/", "a\r\nb: c", ()), ErrorKind::InvalidInput, "content type");
    #[cfg(not(feature = "tls"))]
    assert_fails(client.get("https://localhost/"), ErrorKind::Unsupported, "feature `tls`");
}

#[test]
fn an_error_hides_the_password() {
    let client = Client::new().dial_with(|_, _| Err(ErrorKind::ConnectionRefused.into()));
    assert_fails(client.get("http://me:secret@localhost/x"), ErrorKind::ConnectionRefused, "GET http://localhost/x: ");
}

#[test]
fn a_malformed_or_endless_head_is_an_error() {
    on_procs(2, || {
        let (listener, url) = listen();
        go(move || {
            let _garbage = answer(&listener, "SSH-2.0-what\r\n\r\n");
            let mut endless = answer(&listener, "HTTP/1.1 200 OK\r\nlong: ");
            io::copy(&mut io::repeat(b'x'), &mut endless)
        });
        assert_fails(Client::new().get(&url), ErrorKind::InvalidData, "invalid HTTP version");
        assert_fails(Client::new().get(&url), ErrorKind::InvalidData, "too large");
    });
}
