//! Requests and responses over HTTP/1.

use crate::fixtures::*;
use crate::support::on_all_procs;
use gopark::context::Context;
use gopark::http::{HeaderValue, RequestExt, StatusCode};
use gopark::net::Shutdown;
use gopark::{Chan, go};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn pipelined_requests_are_answered_in_order_with_lengths() {
    on_all_procs(|| {
        let running = start(server(|response, request| write!(response, "{}", request.uri())));
        let mut wire = running.connect();
        wire.send((0..100).map(|n| get(&format!("/{n}"))).collect::<String>());
        for path in (0..100).map(|n| format!("/{n}")) {
            let reply = wire.reply();
            assert_eq!((reply.text(), reply.header("transfer-encoding")), ((200, &*path), None));
        }
    });
}

#[test]
fn a_request_has_its_peer_host_query_and_base_context() {
    on_all_procs(|| {
        let server = server(|response, request| {
            let (host, query, value) =
                (request.host(), request.query_value("q"), *request.context().value::<u8>().unwrap());
            write!(response, "{} {} {} {value}", request.peer_addr().unwrap(), host.unwrap(), query.unwrap())
        });
        let mut wire = start(server.base_context(&Context::background().with_value(7u8))).connect();
        let expected = format!("{} test a b& 7", wire.conn.local_addr().unwrap());
        assert_eq!(wire.send(get("/?x=1&q=a+b%26")).reply().text(), (200, &*expected));
    });
}

#[test]
fn head_gives_the_length_and_no_body() {
    on_all_procs(|| {
        let mut wire = start(server(hello)).connect();
        assert_eq!(wire.send(get("/").replace("GET", "HEAD")).head().header("content-length"), Some("5"));
        assert_eq!(wire.send(get("/")).reply().text(), (200, "hello"));
    });
}

#[test]
fn a_client_that_has_stopped_sending_is_answered() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            request.context().done().recv();
            hello(response, request)
        }));
        let mut wire = running.connect();
        wire.send("GET / HTTP/1.0\r\n\r\n").conn.shutdown(Shutdown::Write).unwrap();
        assert_eq!((wire.reply().text(), &*wire.rest()), ((200, "hello"), ""));
    });
}

#[test]
fn expect_100_continue_is_answered_when_the_handler_reads() {
    on_all_procs(|| {
        let mut wire = start(server(collect)).connect();
        assert_eq!(wire.send(post("content-length: 4\r\nexpect: 100-continue")).head().status, 100);
        assert_eq!(wire.send("ping").reply().text(), (200, "ping"));

        let mut wire = start(server(hello)).connect();
        assert_eq!(wire.send(post("content-length: 4\r\nexpect: 100-continue")).reply().text(), (200, "hello"));
    });
}

#[test]
fn a_chunked_body_has_its_trailers() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            collect(response, request)?;
            response.write_all(request.body().trailers().unwrap()["sum"].as_bytes())
        }));
        let request = post("transfer-encoding: chunked") + "2\r\nab\r\n1\r\nc\r\n0\r\nsum: 6\r\n\r\n";
        assert_eq!(running.connect().send(request).reply().text(), (200, "abc6"));
    });
}

#[test]
fn a_large_body_streams_both_ways_at_once() {
    on_all_procs(|| {
        let echo = server(|response, request| {
            // With a context to end, the server may also read ahead.
            let _context = request.context();
            io::copy(request.body_mut(), response).map(drop)
        });
        let (mut wire, body) = (start(echo.max_body_bytes(None)).connect(), pattern(20 << 20));
        let (mut conn, sent) = (wire.send(post(&format!("content-length: {}", body.len()))).conn.clone(), body.clone());
        go(move || conn.write_all(&sent).unwrap());
        assert!(wire.reply().body == body);
    });
}

#[test]
fn a_flush_reaches_the_client_while_the_handler_waits() {
    on_all_procs(|| {
        let events = Chan::<&str>::new(0);
        let source = events.clone();
        let running = start(server(move |response, _| {
            response.flush()?;
            source.iter().try_for_each(|event| response.write_all(event.as_bytes()).and_then(|()| response.flush()))
        }));
        let mut wire = running.connect();
        assert_eq!(wire.send(get("/")).head().status, 200);
        for event in ["one", "two"] {
            events.send(event).unwrap();
            assert_eq!(wire.chunk(), event.as_bytes());
        }
        events.close();
        assert_eq!(wire.chunk(), b"");
    });
}

#[test]
fn a_client_that_does_not_read_holds_its_handler_back_until_the_stall_timeout() {
    on_all_procs(|| {
        let written = Arc::new(AtomicUsize::new(0));
        let count = written.clone();
        let flood = server(move |response, _| {
            while count.fetch_add(1 << 16, SeqCst) < 256 << 20 {
                response.write_all(&[0; 1 << 16])?;
            }
            Err(io::Error::other("nothing held it back"))
        });
        let running = start(flood.stall_timeout(SOON));
        let mut wire = running.connect();
        wire.send(get("/"));
        assert!(running.errors.recv().unwrap().ends_with("not sent in time"));
        assert!(written.load(SeqCst) < 64 << 20);
        assert!(!wire.rest().ends_with("0\r\n\r\n"));
    });
}

#[test]
fn the_context_ends_and_writes_fail_when_the_client_leaves() {
    on_all_procs(|| {
        let (failures, flushed) = (Chan::new(1), Chan::new(0));
        let (report, has_flushed) = (failures.clone(), flushed.clone());
        let running = start(server(move |response, request| {
            response.flush()?;
            has_flushed.send(()).unwrap();
            request.context().done().recv();
            let error = io::copy(&mut io::repeat(0), response).unwrap_err();
            report.send(error.kind()).map_err(|_| error)
        }));
        for method in ["GET", "HEAD"] {
            let mut wire = running.connect();
            wire.send(get("/").replace("GET", method)).head();
            // The head can arrive before `flush` returns, and leaving then would fail that call instead.
            flushed.recv();
            drop(wire);
            assert_eq!(failures.recv(), Some(ErrorKind::BrokenPipe));
        }
    });
}

#[test]
fn the_context_ends_when_the_handler_returns() {
    on_all_procs(|| {
        let contexts = Chan::new(2);
        let report = contexts.clone();
        let running = start(server(move |_, request| {
            let context = request.context();
            Ok(context.check().map(|()| report.send(context).unwrap())?)
        }));
        let mut wire = running.connect();
        for _ in 0..2 {
            assert_eq!(wire.send(get("/")).reply().status, 200);
            assert!(contexts.recv().unwrap().err().is_some());
        }
    });
}

#[test]
fn a_failed_handler_gives_a_500_and_the_connection_goes_on() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            response.headers_mut().insert("secret", HeaderValue::from_static("1"));
            response.write_all(b"unsent")?;
            let mut length = |text| _ = response.headers_mut().insert("content-length", HeaderValue::from_static(text));
            match request.uri().path() {
                "/panic" => std::panic::resume_unwind(Box::new("on purpose")),
                "/error" => return Err(io::Error::other("no luck")),
                "/short" => length("7"),
                "/long" => length("5"),
                "/wordy" => length("six"),
                "/split" => response.redirect(StatusCode::FOUND, "/\r\nset-cookie: x")?,
                _ => response.set_status(StatusCode::NO_CONTENT),
            }
            response.write_all(if request.uri() == "/empty" { b"x" } else { b"" })
        }));
        let mut wire = running.connect();
        for (path, cause) in [
            ("/panic", "panicked: on purpose"),
            ("/error", "no luck"),
            ("/short", "is 7, but 6 bytes"),
            ("/long", "is 5, but 6 bytes"),
            ("/wordy", "not one number"),
            ("/split", "cannot redirect"),
            ("/empty", "has no body"),
        ] {
            let reply = wire.send(get(path)).reply();
            assert_eq!((reply.text(), reply.header("secret")), ((500, "500 internal server error\n"), None));
            let report = running.errors.recv().unwrap();
            assert!(report.contains(path) && report.contains(cause), "{report}");
        }
    });
}

#[test]
fn a_failure_cuts_a_response_that_has_begun() {
    on_all_procs(|| {
        let running = start(server(|response, _| {
            response.write_all(b"half").and_then(|()| response.flush())?;
            std::panic::resume_unwind(Box::new("on purpose"))
        }));
        let mut wire = running.connect();
        assert_eq!(wire.send(get("/")).head().status, 200);
        assert_eq!(wire.rest(), "4\r\nhalf\r\n");
    });
}

#[test]
fn a_body_that_is_cut_short_is_an_error_on_every_read() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            let first = collect(response, request).unwrap_err().kind();
            write!(response, "{first:?} {:?}", request.body_mut().read(&mut [0]).unwrap_err().kind())
        }));
        let mut wire = running.connect();
        wire.send(post("content-length: 9") + "half").conn.shutdown(Shutdown::Write).unwrap();
        assert_eq!(wire.reply().text(), (200, "UnexpectedEof UnexpectedEof"));
    });
}
