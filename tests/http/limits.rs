//! Requests that are malformed, too large or too slow.

use crate::fixtures::*;
use crate::support::{on_all_procs, settle};
use gopark::{Chan, Handle, go, time};
use std::io::Write;
use std::time::Duration;

#[test]
fn malformed_requests_get_a_400() {
    on_all_procs(|| {
        let running = start(server(collect));
        for request in [
            "nonsense\r\n\r\n".into(),
            "GET / HTTP/1.1\r\n\r\n".into(),
            post("host: second"),
            post("bad header: 1"),
            post("content-length: -1"),
            post("content-length: 1\r\ncontent-length: 2"),
            post("transfer-encoding: gzip"),
            post("transfer-encoding: chunked") + "xyz\r\n",
        ] {
            assert_eq!(running.connect().send(&request).head().status, 400, "{request:?}");
        }
        assert_eq!((running.get("/").status, running.errors.len()), (200, 0));
    });
}

#[test]
fn a_large_head_gets_a_431() {
    on_all_procs(|| {
        let running = start(server(hello).max_header_bytes(2000));
        let status = |size| running.connect().send(post(&format!("x: {}", "x".repeat(size)))).head().status;
        assert_eq!([1900, 2000, 20_000].map(status), [200, 431, 431]);
    });
}

#[test]
fn a_large_body_gets_a_413_unless_its_handler_allows_it() {
    on_all_procs(|| {
        let collect = server(|response, request| {
            if request.headers().contains_key("trusted") {
                request.body_mut().set_limit(5);
            }
            collect(response, request)
        });
        let running = start(collect.max_body_bytes(4));
        for (request, status) in [
            (post("content-length: 4") + "1234", 200),
            (post("content-length: 5\r\nexpect: 100-continue"), 413),
            (post("transfer-encoding: chunked") + "3\r\n123\r\n2\r\n45\r\n", 413),
            (post("content-length: 5\r\ntrusted: yes") + "12345", 200),
        ] {
            assert_eq!(running.connect().send(&request).head().status, status, "{request:?}");
        }
    });
}

#[test]
fn a_silent_or_dripping_client_is_closed_by_the_header_timeout() {
    on_all_procs(|| {
        let running = start(server(hello).header_timeout(SOON));
        assert_eq!(running.connect().rest(), "");
        let mut wire = running.connect();
        let mut conn = wire.conn.clone();
        go(move || {
            while conn.write_all(b"G").is_ok() {
                time::sleep(SOON / 10);
            }
        });
        assert_eq!(wire.rest(), "");
    });
}

#[test]
fn the_header_timeout_starts_with_each_later_head_and_spares_an_idle_connection() {
    // The first request is there before the clock starts, however slow the machine.
    on_all_procs(|| {
        let mut wire = crate::connections::preloaded(server(hello).header_timeout(SOON), &get("/"));
        assert_eq!(wire.reply().status, 200);
        time::sleep(2 * SOON);
        assert_eq!(wire.send(get("/")).reply().status, 200);
        assert_eq!(wire.send("GET / HT").rest(), "");
    });
}

#[test]
fn an_idle_connection_is_closed_but_a_slow_handler_is_not() {
    on_all_procs(|| {
        let slow = server(|response, request| {
            time::sleep(2 * SOON);
            hello(response, request)
        });
        let mut wire = start(slow.idle_timeout(SOON)).connect();
        assert_eq!((wire.send(get("/")).reply().text(), &*wire.rest()), ((200, "hello"), ""));
    });
}

#[test]
fn a_stalled_body_gets_a_408() {
    on_all_procs(|| {
        for server in [server(collect).stall_timeout(SOON), server(collect).read_timeout(SOON)] {
            let mut wire = start(server).connect();
            assert_eq!((wire.send(post("content-length: 9") + "half").reply().status, &*wire.rest()), (408, ""));
        }
    });
}

#[test]
fn a_late_response_is_not_sent_unless_its_handler_moved_the_deadline() {
    on_all_procs(|| {
        let late = server(|response, request| {
            if request.uri() == "/moved" {
                response.set_write_deadline(None);
            }
            hello(response, request)
        });
        let running = start(late.write_timeout(Duration::ZERO));
        assert_eq!(running.connect().send(get("/")).rest(), "");
        assert_eq!(running.get("/moved").text(), (200, "hello"));
    });
}

#[test]
fn others_are_served_while_clients_stall() {
    on_all_procs(|| {
        let running = start(server(collect));
        let mut stalled: Vec<_> = (0..30).map(|_| running.connect()).collect();
        for (wire, part) in stalled.iter_mut().zip(["", "GET /", &post("content-length: 1")].into_iter().cycle()) {
            wire.send(part);
        }
        assert_eq!(running.get("/").status, 200);
    });
}

#[test]
fn a_handler_that_outlasts_its_deadline_after_a_whole_response_spares_the_next_request() {
    on_all_procs(|| {
        let gate = Chan::<()>::new(0);
        let handlers_gate = gate.clone();
        let running = start(server(move |response, request| {
            if request.uri() != "/early" {
                return collect(response, request);
            }
            response.headers_mut().insert("content-length", 5.into());
            hello(response, request).and_then(|()| response.flush())?;
            handlers_gate.recv();
            response.set_write_deadline(Some(time::now()));
            response.flush()
        }));
        let mut wire = running.connect();
        assert_eq!(wire.send(get("/early")).reply().text(), (200, "hello"));
        assert_eq!(wire.send(post("content-length: 4\r\nexpect: 100-continue")).head().status, 100);
        gate.close();
        settle(&Handle::current().unwrap());
        assert_eq!((wire.send("next").reply().text(), running.errors.len()), ((200, "next"), 0));
    });
}

#[test]
fn a_write_that_is_late_cuts_the_response_while_its_handler_goes_on() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            response.flush()?;
            response.set_write_deadline(Some(time::now()));
            let late = hello(response, request).and_then(|()| response.flush());
            gopark::http::RequestExt::context(request).done().recv();
            late
        }));
        let mut wire = running.connect();
        assert_eq!((wire.send(get("/")).head().status, &*wire.rest()), (200, ""));
        assert!(running.errors.recv().unwrap().ends_with("not sent in time"));
    });
}
