//! Connections between requests, and what one request leaves for the next.

use crate::fixtures::*;
use crate::support::{alone, on_all_procs, on_procs, wait_until};
use crate::{connections, heap};
use gopark::context::Context;
use gopark::http::{Body, RequestExt};
use gopark::net::Shutdown;
use gopark::{Chan, Handle, go, goroutine_local, time};
use std::cell::Cell;
use std::io::{self, Read, Write};
use std::time::Duration;

/// Parks until only the test and the accept loop are left.
pub fn wait_until_all_doze() {
    wait_until(|| Handle::current().unwrap().stats().goroutines == 2);
}

#[test]
fn an_idle_connection_has_no_goroutine_and_no_buffers() {
    alone(|| {
        on_procs(2, || {
            let running = start(server(collect));
            let mut wires = Vec::from_iter((0..200).map(|_| running.connect()));
            let body = pattern(20_000);
            let mut exchange = || {
                for wire in &mut wires {
                    assert!(wire.send(post("content-length: 20000")).send(&body).reply().body == body);
                }
                wait_until_all_doze();
            };
            exchange();
            exchange();
            let dozing = heap::bytes_in_use();
            running.server.close();
            running.serving.join().unwrap().unwrap();
            assert!(dozing.saturating_sub(heap::bytes_in_use()) < 200 * 2000);
        })
    });
}

#[test]
fn a_dozing_connection_sees_an_end_a_shutdown_and_a_close() {
    on_all_procs(|| {
        let (stopped, closed) = (start(server(hello)), start(server(hello)));
        let [mut leaving, mut silent, mut idle] = [(); 3].map(|()| stopped.connect());
        let mut last = closed.connect();
        for wire in [&mut leaving, &mut idle, &mut last] {
            assert_eq!(wire.send(get("/")).reply().status, 200);
        }
        wait_until(|| Handle::current().unwrap().stats().goroutines == 3);
        leaving.conn.shutdown(Shutdown::Write).unwrap();
        assert_eq!(leaving.rest(), "");
        closed.server.close();
        assert_eq!(last.rest(), "");
        stopped.server.shutdown(&Context::background()).unwrap();
        assert_eq!((&*silent.rest(), &*idle.rest()), ("", ""));
    });
}

#[test]
fn time_outs_run_on_through_a_doze() {
    on_procs(2, || {
        let limit = Duration::from_millis(600);
        let (running, began) = (start(server(hello).header_timeout(limit).idle_timeout(2 * limit)), time::now());
        let (mut silent, mut idle) = (running.connect(), running.connect());
        idle.send(get("/")).reply();
        assert!(silent.rest().is_empty() && time::since(began) >= limit);
        assert!(idle.rest().is_empty() && time::since(began) >= 2 * limit);
    });
}

#[test]
fn a_request_that_comes_as_its_connection_dozes_off_is_answered() {
    on_all_procs(|| {
        let running = start(server(hello));
        gopark::scope(|scope| {
            for step in 0..100 {
                let mut wire = if step % 10 == 0 { connections::piped(server(hello)) } else { running.connect() };
                scope.go(move || {
                    for _ in 0..3 {
                        assert_eq!(wire.send(get("/")).reply().text(), (200, "hello"));
                        time::sleep(Duration::from_micros(249_000 + 20 * step));
                    }
                });
            }
        });
    });
}

#[test]
fn each_request_has_goroutine_locals_of_its_own() {
    goroutine_local! { static USER: Cell<u32> = Cell::new(0); }
    on_procs(2, || {
        let mut wire = start(server(|response, _| write!(response, "{}", USER.with(|user| user.replace(7))))).connect();
        assert_eq!([(); 2].map(|()| wire.send(get("/")).reply().body), [b"0", b"0"]);
    });
}

#[test]
fn a_little_of_a_body_left_unread_is_passed_over_and_much_closes_the_connection() {
    on_all_procs(|| {
        let running = start(server(hello));
        let mut wire = running.connect();
        assert_eq!(wire.send(post("content-length: 18")).reply().header("connection"), None);
        assert_eq!(wire.send("GET / HTTP/9.9\r\n\r\n").send(get("/")).reply().status, 200);
        for head in
            ["content-length: 1000000", "transfer-encoding: chunked", "content-length: 1\r\nexpect: 100-continue"]
        {
            let mut wire = running.connect();
            assert_eq!((wire.send(post(head)).reply().header("connection"), &*wire.rest()), (Some("close"), ""));
        }
    });
}

#[test]
fn a_response_that_has_promised_to_keep_the_connection_passes_over_a_little_of_a_chunked_body() {
    on_all_procs(|| {
        let running = start(server(|response, _| response.flush()));
        let chunks = |kib| format!("400\r\n{}\r\n", "x".repeat(1024)).repeat(kib);
        let mut wire = running.connect();
        assert_eq!(wire.send(post("transfer-encoding: chunked")).reply().header("connection"), None);
        assert_eq!(wire.send(chunks(200) + "0\r\n\r\n" + &get("/")).reply().status, 200);
        for rest in [chunks(400), "not a size\r\n".into()] {
            let mut wire = running.connect();
            assert_eq!(wire.send(post("transfer-encoding: chunked")).reply().status, 200);
            assert_eq!(wire.send(rest).rest(), "");
        }
    });
}

#[test]
fn a_body_may_be_read_after_its_handler_has_returned() {
    on_all_procs(|| {
        let bodies = Chan::<Body>::new(2);
        let keep = bodies.clone();
        let running =
            start(server(move |_, request| keep.send(std::mem::take(request.body_mut())).map_err(io::Error::other)));
        let mut wire = running.connect();
        assert_eq!(wire.send(post("content-length: 4")).reply().status, 200);
        wire.send("late".to_owned() + &get("/"));
        let (mut body, mut text) = (bodies.recv().unwrap(), [0; 4]);
        body.read_exact(&mut text).unwrap();
        assert_eq!((&text, wire.reply().status), (b"late", 200));
    });
}

#[test]
fn watching_for_the_client_to_leave_loses_none_of_what_it_sends() {
    on_all_procs(|| {
        let dawdle = |response: &mut _, request: &mut gopark::http::Request| {
            let context = request.context();
            let mut byte = [0];
            while request.body_mut().read(&mut byte)? == 1 {
                context.sleep(Duration::from_millis(u64::from(byte[0] - b'0') * 3))?;
                Write::write_all(response, &byte)?;
            }
            Ok(())
        };
        let running = start(server(move |response, request| dawdle(response, request)));
        for mut wire in
            [running.connect(), connections::piped(server(move |response, request| dawdle(response, request)))]
        {
            let mut conn = wire.conn.clone();
            go(move || {
                for piece in [&post("content-length: 5"), "4", "3", "05", "4"].repeat(3) {
                    conn.write_all(piece.as_bytes()).unwrap();
                    time::sleep(Duration::from_millis(11));
                }
            });
            (0..3).for_each(|_| assert_eq!(wire.reply().text(), (200, "43054")));
        }
    });
}

#[test]
fn a_callback_that_waits_for_a_writing_handler_does_not_hang_it() {
    on_all_procs(|| {
        let ended = Chan::new(1);
        let report = ended.clone();
        let running = start(server(move |response, request| {
            let (writing, report) = (Chan::<()>::new(0), report.clone());
            let has_stopped = writing.clone();
            request.context().on_done(move || report.send(has_stopped.recv()).unwrap()).detach();
            let error = io::copy(&mut io::repeat(0), response).unwrap_err();
            request.context().done().recv();
            writing.close();
            Err(error)
        }));
        running.connect().send(get("/")).head();
        assert_eq!(ended.recv(), Some(None));
    });
}

#[test]
fn a_body_that_has_come_does_not_hold_up_the_next_request() {
    on_all_procs(|| {
        let bodies = Chan::<Body>::new(3);
        let keep = bodies.clone();
        let queue = server(move |_, request| keep.send(std::mem::take(request.body_mut())).map_err(io::Error::other));
        let requests =
            post("content-length: 2") + "ab" + &post("transfer-encoding: chunked") + "1\r\na\r\n1\r\nb\r\n0\r\n\r\n";
        let mut wire = connections::preloaded(queue, &(requests + &get("/")));
        assert_eq!([(); 3].map(|()| wire.reply().status), [200; 3]);
        assert_eq!([(); 3].map(|()| io::read_to_string(bodies.recv().unwrap()).unwrap()), ["ab", "ab", ""]);
    });
}

#[test]
fn a_head_request_whose_body_never_comes_ends_when_its_client_leaves() {
    on_all_procs(|| {
        let running = start(server(|response, _| io::copy(&mut io::repeat(0), response).map(drop)));
        running.connect().send(post("content-length: 1").replace("POST", "HEAD")).head();
        running.server.shutdown(&Context::background()).unwrap();
    });
}

#[test]
fn a_blank_line_after_a_body_is_not_the_start_of_a_head() {
    on_procs(2, || {
        let mut wire =
            connections::preloaded(server(collect).header_timeout(SOON), &(post("content-length: 1") + "a\r\n"));
        assert_eq!(wire.reply().status, 200);
        time::sleep(2 * SOON);
        assert_eq!(wire.send(get("/")).reply().status, 200);
    });
}
