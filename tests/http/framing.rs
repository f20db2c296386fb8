//! Where HTTP/1 messages begin and end.

use crate::fixtures::*;
use crate::support::on_procs;
use gopark::http::{HeaderValue, StatusCode};
use std::io::Write;

#[test]
fn ambiguous_framing_is_refused_and_hides_no_second_request() {
    on_procs(2, || {
        let running = start(server(collect));
        let chunked = |body: &str| post("transfer-encoding: chunked") + body;
        for (request, status) in [
            (post("content-length: 5\r\ntransfer-encoding: chunked") + "0\r\n\r\n", 400),
            (post("transfer-encoding: chunked\r\ncontent-length: 0") + "0\r\n\r\n", 400),
            (post("transfer-encoding: chunked").replace("1.1", "1.0") + "0\r\n\r\n", 400),
            (post("transfer-encoding: chunked, chunked") + "0\r\n\r\n", 400),
            (post("transfer-encoding: chunked\r\ntransfer-encoding: identity") + "0\r\n\r\n", 400),
            (post("transfer-encoding: , chunked") + "0\r\n\r\n", 400),
            (post("transfer-encoding:"), 400),
            (post("transfer-encoding : chunked") + "0\r\n\r\n", 400),
            (post("transfer-encoding:\r\n chunked") + "0\r\n\r\n", 400),
            (post("transfer-encoding: gzip, chunked") + "0\r\n\r\n", 501),
            (post("content-length: +0"), 400),
            (post("content-length: 0, 0"), 400),
            (post("content-length: 18446744073709551616"), 400),
            (post("x: a\rcontent-length: 0"), 400),
            (chunked("1\na\r\n0\r\n\r\n"), 400),
            (chunked("1;x\na\r\n0\r\n\r\n"), 400),
            (chunked("1;x=\"\r\na\r\n0\r\n\r\n"), 400),
            (chunked("1\r\na\n0\r\n\r\n"), 400),
            (chunked("1\r\nab\r\n0\r\n\r\n"), 400),
            (chunked("\r\n\r\n"), 400),
            (chunked("0x0\r\n\r\n"), 400),
            (chunked("10000000000000000\r\n\r\n"), 400),
            (chunked("0\r\n\n"), 400),
            (chunked("0\r\nx: y\n\r\n"), 400),
            (chunked("0\r\n"), 400),
        ] {
            let mut wire = running.connect();
            let reply = wire.send(request.clone() + &get("/smuggled")).reply();
            assert_eq!(
                (reply.status, reply.header("connection"), &*wire.rest()),
                (status, Some("close"), ""),
                "{request:?}"
            );
        }
    });
}

#[test]
fn ordinary_variations_are_read_as_the_clean_form_is() {
    on_procs(2, || {
        let mut wire = start(server(collect)).connect();
        let many = String::from_iter((0..900).map(|n| format!("x{n}: {n}\r\n")));
        for request in [
            "\r\n\r\n".to_owned() + &post("Content-Length: \t002 ") + "ab",
            post("content-length: 2\r\ncontent-length: 2").replace("\r\n", "\n") + "ab",
            post(&(many + "content-length: 2")) + "ab",
            post("Transfer-Encoding: Chunked") + "01 ; x=\"a;\\\"b\" ;y\r\na\r\n1 \r\nb\r\n000;z\r\nX: y\r\n\r\n",
            post("transfer-encoding: chunked") + &format!("2{}\r\nab\r\n0\r\n\r\n", ";name=value".repeat(5000)),
        ] {
            assert_eq!(wire.send(&request).reply().text(), (200, "ab"), "{request:?}");
        }
        let reply = wire.send(post(&"x: y\r\n".repeat(1000))).reply();
        assert_eq!(reply.text(), (431, "the request has over 1,000 header fields\n"));
    });
}

#[test]
fn a_response_says_how_it_ends_and_whether_the_connection_does() {
    on_procs(2, || {
        let running = start(server(|response, request| {
            let mut set = |name, value| _ = response.headers_mut().insert(name, HeaderValue::from_static(value));
            set("date", "today");
            set("content-type", "");
            match request.uri().path() {
                "/close" => set("connection", "Close"),
                "/coded" => set("transfer-encoding", "gzip"),
                "/flush" => response.flush()?,
                "/none" => {
                    set("content-length", "0");
                    response.set_status(StatusCode::NO_CONTENT);
                    return Ok(());
                }
                _ => {}
            }
            response.write_all(b"hi")
        }));
        let (old, new) = ("HTTP/1.0\r\nconnection: Keep-Alive", "HTTP/1.1\r\nhost: test");
        for (path, version, expected, goes_on) in [
            ("/", new, "1.1 200 OK|date: today|content-length: 2||hi", true),
            ("/close", new, "1.1 200 OK|date: today|content-length: 2|connection: close||hi", false),
            ("/coded", new, "1.1 200 OK|date: today|transfer-encoding: gzip, chunked||2|hi|0||", true),
            ("/flush", new, "1.1 200 OK|date: today|transfer-encoding: chunked||2|hi|0||", true),
            ("/none", new, "1.1 204 No Content|date: today||", true),
            ("/", "HTTP/1.0", "1.0 200 OK|date: today|content-length: 2|connection: close||hi", false),
            ("/", old, "1.0 200 OK|date: today|content-length: 2|connection: keep-alive||hi", true),
            ("/flush", old, "1.0 200 OK|date: today|connection: close||hi", false),
        ] {
            let text = running.connect().send(format!("GET {path} {version}\r\n\r\n{}", get("/close"))).rest();
            let responses = Vec::from_iter(text.split("HTTP/").skip(1).map(|response| response.replace("\r\n", "|")));
            assert_eq!((&*responses[0], responses.len() == 2), (expected, goes_on));
        }
        assert!(start(server(hello)).get("/").header("date").unwrap().ends_with(" GMT"));
    });
}
