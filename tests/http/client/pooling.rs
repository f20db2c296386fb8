use super::{
    OK, answer, assert_fails, clients, counting, listen, read_head, serve, serve_in, serve_on, text, wait_for_close,
};
use crate::support::{self, on_all_procs, on_procs, untidy, watchdog};
use gopark::http::{Client, Method, RequestBody};
use gopark::net::{self, AnyConn};
use gopark::sync::WaitGroup;
use gopark::{go, scope};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

#[test]
fn requests_in_a_row_share_a_connection() {
    on_all_procs(|| {
        let url = serve(|response, _| response.write_all(b"ok"));
        for (client, dials) in clients().map(counting) {
            for _ in 0..30 {
                assert_eq!(text(client.get(&url)), "ok");
                assert_eq!(text(client.send(Client::request(Method::HEAD, &url, ()).unwrap())), "");
            }
            assert_eq!(dials(), 1);
        }
    });
}

#[test]
fn reading_just_the_declared_length_frees_the_connection() {
    on_procs(2, || {
        let ((client, dials), url) = (counting(Client::new()), serve(|response, _| response.write_all(b"ok")));
        (0..3).for_each(|_| client.get(&url).unwrap().into_body().read_exact(&mut [0; 2]).unwrap());
        assert_eq!(dials(), 1);
    });
}

#[test]
fn requests_at_once_take_a_connection_each_or_share_one_in_http_2() {
    on_all_procs(|| {
        for ((client, dials), expected) in clients().map(counting).into_iter().zip([20, 1]) {
            let everyone = WaitGroup::new();
            everyone.add(20);
            let url = serve(move |response, request| {
                if request.uri().path() != "/" {
                    everyone.done();
                    everyone.wait();
                }
                write!(response, "{}", request.uri().path())
            });
            assert_eq!(text(client.get(&url)), "/");
            let (client, url) = (&client, &url);
            scope(|scope| {
                for n in 0..20 {
                    scope.go(move || assert_eq!(text(client.get(&format!("{url}/{n}"))), format!("/{n}")));
                }
            });
            assert_eq!(dials(), expected);
        }
    });
}

/// Sends `request` on a kept connection that the server closes on reading it. A new one is answered.
fn on_a_stale_connection(method: Method, body: RequestBody, key: Option<&str>) -> (io::Result<String>, usize) {
    let ((listener, url), (client, dials)) = (listen(), counting(Client::new()));
    go(move || {
        read_head(&answer(&listener, OK));
        wait_for_close(&answer(&listener, OK));
    });
    assert_eq!(text(client.get(&url)), "ok");
    let mut request = Client::request(method, &url, body).unwrap();
    if let Some(key) = key {
        request.headers_mut().insert("idempotency-key", key.parse().unwrap());
    }
    (client.send(request).and_then(|response| io::read_to_string(response.into_body())), dials())
}

#[test]
fn a_request_that_a_stale_connection_lost_is_sent_again_only_if_that_is_safe() {
    untidy(|| {
        let stream = || RequestBody::from_reader(&b"x"[..]);
        for (method, body, key, is_retried) in [
            (Method::GET, ().into(), None, true),
            (Method::POST, "x".into(), Some("1"), true),
            (Method::POST, "x".into(), None, false),
            (Method::DELETE, ().into(), None, false),
            (Method::POST, stream(), Some("1"), false),
        ] {
            let (result, dials) = on_a_stale_connection(method.clone(), body, key);
            assert_eq!(
                (result.is_ok(), dials),
                (is_retried, 1 + usize::from(is_retried)),
                "{method} {key:?} {result:?}"
            );
        }
    });
}

#[test]
fn a_request_that_a_new_connection_lost_is_not_sent_again() {
    untidy(|| {
        let ((listener, url), (client, dials)) = (listen(), counting(Client::new()));
        go(move || (0..2).for_each(|_| drop(answer(&listener, ""))));
        assert_fails(client.get(&url), ErrorKind::UnexpectedEof, "closed before");
        assert_eq!(dials(), 1);
    });
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_not_used() {
    on_all_procs(|| {
        let ((listener, url), client) = (listen(), Client::new());
        for _ in 0..2 {
            let conn = scope(|scope| {
                let serving = scope.go(|| answer(&listener, OK));
                assert_eq!(text(client.post(&url, "x/y", ())), "ok");
                serving.join().unwrap()
            });
            conn.shutdown(net::Shutdown::Write).unwrap();
            wait_for_close(&conn);
        }
    });
}

#[test]
fn a_stream_that_an_http_2_server_refuses_is_sent_again() {
    const GOAWAY_BEFORE_ANY_STREAM: &[u8] = b"\0\0\0\x04\0\0\0\0\0\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
    on_all_procs(|| {
        let ((listener, url), (client, dials)) = (listen(), counting(Client::new().unencrypted_http2(true)));
        let reply = go(move || text(client.post(&url, "x/y", "payload")));
        let (mut conn, _) = listener.accept().unwrap();
        let mut received = Vec::new();
        while !received.ends_with(b"payload") {
            assert_eq!((&conn).take(1).read_to_end(&mut received).unwrap(), 1);
        }
        conn.write_all(GOAWAY_BEFORE_ANY_STREAM).unwrap();
        serve_on(listener, |response, request| io::copy(request.body_mut(), response).map(drop));
        assert_eq!((reply.join().unwrap().as_str(), dials()), ("payload", 2));
        wait_for_close(&conn);
    });
}

#[test]
fn a_connection_is_closed_when_nobody_will_use_it() {
    on_all_procs(|| {
        let used = |client: &Client, response| {
            let (listener, url) = listen();
            let serving = go(move || answer(&listener, response));
            client.get(&url).unwrap().into_body().read_exact(&mut [0; 2]).unwrap();
            serving.join().unwrap()
        };
        let client = Client::new();
        wait_for_close(&used(&client, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nunread"));
        let conn = used(&client, OK);
        client.close_idle_connections();
        wait_for_close(&conn);
        let conn = used(&client, OK);
        drop(client);
        wait_for_close(&conn);

        let client = Client::new().idle_timeout(Duration::from_millis(5));
        [used(&client, OK), used(&client, OK)].iter().for_each(wait_for_close);
        wait_for_close(&used(&client, OK));
        let client = Client::new().max_idle_connections(1);
        wait_for_close(&[used(&client, OK), used(&client, OK)][0]);
    });
}

#[test]
fn an_early_answer_to_an_unread_body_does_not_block_the_next_request() {
    on_procs(2, || {
        let ((listener, url), client) = (listen(), Client::new());
        let _serving = go(move || [answer(&listener, OK), answer(&listener, OK)]);
        assert_eq!(text(client.post(&url, "x/y", RequestBody::from_reader(io::repeat(0)))), "ok");
        assert_eq!(text(client.get(&url)), "ok");
    });
}

#[test]
fn a_client_works_on_plain_threads_and_outlives_runtimes() {
    watchdog(|| {
        let server = support::runtime(1);
        let url = serve_in(&server, |response, request| io::copy(request.body_mut(), response).map(drop));
        for client in clients() {
            let echoes = || assert_eq!(text(client.post(&url, "x/y", RequestBody::from_reader(&b"ok"[..]))), "ok");
            for _ in 0..2 {
                let runtime = support::runtime(2);
                runtime.run(echoes);
                support::settle(&runtime.handle());
            }
            echoes();
        }
    });
}

#[test]
fn a_dial_may_give_any_connection() {
    on_procs(2, || {
        let client = Client::new().dial_with(|_, address| {
            assert_eq!(address, "example.test:80");
            let (near, mut far) = net::buffered_pipe(4096);
            go(move || far.read(&mut [0; 4096]).and_then(|_| far.write_all(OK.as_bytes())));
            Ok(AnyConn::new(near))
        });
        assert_eq!(text(client.get("http://Example.Test")), "ok");
    });
}
