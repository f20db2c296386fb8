//! Many streams on one HTTP/2 connection, frame by frame, and many connections on one server.

use crate::fixtures::*;
use crate::http2::{handshake, receive, send};
use crate::support::{on_all_procs, on_procs};
use gopark::Chan;
use gopark::context::Context;
use gopark::http::{RequestExt, StatusCode};
use std::io::{self, Write};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// `POST http://a/`, from HPACK's static table.
fn open(stream: u32, flags: u8) -> Vec<u8> {
    frame(HEADERS, END_HEADERS | flags, stream, b"\x83\x86\x84\x01\x01a")
}

fn cancelled(count: u32) -> Vec<u8> {
    (0..count)
        .flat_map(|n| [open(2 * n + 3, END_STREAM), frame(RESET, 0, 2 * n + 3, &[0, 0, 0, 8])])
        .flatten()
        .collect()
}

fn connect(running: &Running) -> Wire {
    let mut wire = running.connect();
    wire.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").send(frame(SETTINGS, 0, 0, &[]));
    wire
}

fn next_frame(wire: &mut Wire) -> (u8, Vec<u8>) {
    let head = wire.bytes(9);
    (head[3], wire.bytes(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize))
}

/// The next frame that is DATA or a GOAWAY.
fn outcome(wire: &mut Wire) -> (u8, Vec<u8>) {
    std::iter::repeat_with(|| next_frame(wire)).find(|(kind, _)| matches!(*kind, DATA | GO_AWAY)).unwrap()
}

#[test]
fn hundreds_of_cancelled_requests_harm_no_other_and_a_flood_ends_the_connection() {
    on_all_procs(|| {
        let running = start(server(collect));
        let survivor_among = |count| [open(1, 0), cancelled(count), frame(DATA, END_STREAM, 1, b"alive")].concat();
        assert_eq!(outcome(connect(&running).send(survivor_among(250))), (DATA, b"alive".into()));
        let (mut wire, flood) = (connect(&running), survivor_among(50_000));
        let mut conn = wire.conn.clone();
        gopark::go(move || conn.write_all(&flood));
        // Where the flood came slowly enough to be cleared as it came, it did no harm either.
        let (kind, payload) = outcome(&mut wire);
        assert!(payload == b"alive" || kind == GO_AWAY && payload.ends_with(b"too_many_resets"));
    });
}

#[test]
fn uploads_in_thousands_of_small_pieces_are_read_whole() {
    on_procs(2, || {
        let running = start(server(|response, request| {
            // Every piece is queued before the first is read, unless the window is full.
            gopark::yield_now();
            write!(response, "{}", io::copy(request.body_mut(), &mut io::sink())?)
        }));
        let pieces = [open(1, 0), frame(DATA, 0, 1, &[0; 80]).repeat(3200), frame(DATA, END_STREAM, 1, &[])].concat();
        let mut wire = connect(&running);
        while next_frame(&mut wire).0 != WINDOW_UPDATE {}
        assert_eq!(outcome(wire.send(frame(SETTINGS, 1, 0, &[])).send(pieces)), (DATA, b"256000".into()));
        let signed = format!("1;chunk-signature={}\r\na\r\n", "0".repeat(64)).repeat(1000);
        assert_eq!(
            running.connect().send(post("transfer-encoding: chunked") + &signed + "0\r\n\r\n").reply().text(),
            (200, "1000")
        );
    });
}

#[test]
fn unread_streams_of_tiny_frames_do_not_end_the_connection() {
    on_procs(2, || {
        let running = start(server(|response, request| match request.method().as_str() {
            "POST" => request.context().done().recv().map_or(Ok(()), Ok),
            _ => hello(response, request),
        }));
        let mut wire = connect(&running);
        while next_frame(&mut wire).0 != WINDOW_UPDATE {}
        // Kept apart, these would cost more than the connection may spend.
        wire.send(frame(SETTINGS, 1, 0, &[])).send(open(1, 0)).send(frame(DATA, 0, 1, &[0]).repeat(280_000));
        wire.send(frame(HEADERS, END_HEADERS | END_STREAM, 3, b"\x82\x86\x84\x01\x01a"));
        assert_eq!(outcome(&mut wire), (DATA, b"hello".into()));
    });
}

#[test]
fn handlers_that_do_not_read_hold_up_no_other_stream() {
    on_procs(2, || {
        let running = start(server(|response, request| match request.uri().path() {
            "/deaf" => request.context().done().recv().map_or(Ok(()), Ok),
            _ => collect(response, request),
        }));
        let ((client, _), body) = (handshake(running.connect().conn), pattern(2 << 20));
        let _deaf = [(); 5].map(|()| send(&client, "/deaf", &body));
        assert!(receive(send(&client, "/", &body)).unwrap() == (200, body));
    });
}

#[test]
fn a_shutdown_does_not_wait_for_an_idle_client_that_answers_no_ping() {
    on_procs(2, || {
        let running = start(server(hello));
        let mut wire = connect(&running);
        assert_eq!(outcome(wire.send(open(1, END_STREAM))), (DATA, b"hello".into()));
        // This server has no time-outs.
        running.server.shutdown(&Context::background()).unwrap();
        assert_eq!(outcome(&mut wire).0, GO_AWAY);
    });
}

#[test]
fn a_204_has_no_length_under_http2() {
    on_procs(1, || {
        let running = start(server(|response, _| {
            set(response, "content-length", "0");
            response.set_status(StatusCode::NO_CONTENT);
            Ok(())
        }));
        let response = gopark::block_on(send(&handshake(running.connect().conn).0, "/", b"")).unwrap();
        assert_eq!((response.status().as_u16(), response.headers().get("content-length")), (204, None));
    });
}

#[test]
fn at_the_limit_on_connections_a_client_waits_for_a_busy_one_and_replaces_an_unused_one() {
    on_all_procs(|| {
        let (entered, gate) = (Chan::new(2), Chan::<()>::new(0));
        let (entering, opened) = (entered.clone(), gate.clone());
        let running = start(
            server(move |_, request| {
                entering.send(request.uri().to_string()).unwrap();
                opened.recv();
                Ok(())
            })
            .max_connections(1),
        );
        let (mut first, mut second) = (running.connect(), running.connect());
        first.send(get("/first"));
        assert_eq!(entered.recv().unwrap(), "/first");
        second.send(get("/second"));
        assert!(entered.recv_timeout(SOON).is_err());
        gate.close();
        assert_eq!((first.reply().status, first.rest()), (200, "".into()));
        drop(first);
        assert_eq!(second.reply().status, 200);
    });
}

#[test]
fn handlers_get_the_stack_that_is_asked_for() {
    on_procs(2, || {
        let deep = server(|response, _| {
            response.write_all(&std::hint::black_box(&[7; 1 << 10].map(|byte| [byte; 2 << 10]))[9][..1])
        });
        let running = start(deep.stack_size(32 << 20));
        assert_eq!(running.get("/").body, [7]);
        assert_eq!(receive(send(&handshake(running.connect().conn).0, "/", b"")).unwrap().1, [7]);
    });
}

#[test]
fn a_host_must_be_one_and_a_target_may_lack_its_escapes() {
    on_procs(1, || {
        let running = start(server(|response, request| write!(response, "{}", request.query_value("q").unwrap())));
        let ask = |target: &str, host: &str| {
            running.connect().send(format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n")).reply()
        };
        for host in ["a b", "a/b", "u@a", "a\\b", "a?b", "a#b", "é", "a\tb", "<a>"] {
            assert_eq!(ask("/?q=1", host).status, 400, "{host}");
        }
        ["", "A_b.test:80", "[::1]:80"]
            .into_iter()
            .for_each(|host| assert_eq!(ask("/?q=1", host).status, 200, "{host}"));
        assert_eq!(ask("/<é>[1]?q=\"{é}\"<`|^>", "a").text(), (200, "\"{é}\"<`|^>"));
    });
}
