//! Wrappers, what middleware sees of a failure, and what a response carries beside its body.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs};
use gopark::Chan;
use gopark::http::{Handler, Request, RequestExt, ResponseWriter, StatusCode, Trailers, Wrapper, handler_fn, test};
use std::io::{self, Read, Write};

/// Shouts, stamps the status that it sees begin, and counts the bytes in a trailer.
#[derive(Default)]
struct Shouting(usize);

impl Wrapper for Shouting {
    fn begin(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        let status = out.status();
        out.headers_mut().append("x-saw", status.as_u16().into());
        assert!(status != StatusCode::IM_A_TEAPOT, "a wrapper's panic");
        Ok(())
    }

    fn write(&mut self, out: &mut ResponseWriter, bytes: &[u8]) -> io::Result<()> {
        self.0 += bytes.len();
        out.write_all(&bytes.to_ascii_uppercase())
    }

    fn finish(&mut self, out: &mut ResponseWriter) -> io::Result<()> {
        out.trailers_mut().insert("x-count", self.0.into());
        Ok(())
    }
}

fn shouting(next: impl Handler) -> impl Handler {
    handler_fn(move |response, request| response.wrap(Shouting::default()).and_then(|()| next.serve(response, request)))
}

fn troubled(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    set(response, "x-own", "1");
    set(response, "cache-control", "max-age=60");
    match request.uri().path() {
        "/error" => Err(io::Error::other("broken")),
        "/panic" => panic!("broken"),
        "/teapot" => response.error(StatusCode::IM_A_TEAPOT, "short and stout"),
        "/late" => response.write_all(&[b'x'; 32 * 1024 + 1]).and(Err(io::Error::other("broken"))),
        _ => {
            request.body_mut().set_limit(2);
            // This hides the body's error from a search through the causes.
            serde_json::from_reader(request.body_mut()).map_err(io::Error::other)
        }
    }
}

#[test]
fn a_wrapper_streams_and_passes_on_flushes_and_trailers() {
    on_all_procs(|| {
        let heard = Chan::<()>::new(0);
        let hearing = heard.clone();
        let server = test::Server::new(shouting(shouting(handler_fn(move |response, _| {
            response.write_all(b"one").and_then(|()| response.flush())?;
            hearing.recv();
            response.trailers_mut().insert("x-own", 7.into());
            response.write_all(&[b'x'; 100_000])
        }))))
        .unwrap();
        for client in both(&server) {
            let mut response = client.get(&server.url("/")).unwrap();
            assert_eq!(Vec::from_iter(response.headers().get_all("x-saw")), ["200", "200"]);
            let (mut first, mut rest) = ([0; 3], Vec::new());
            response.body_mut().read_exact(&mut first).unwrap();
            heard.send(()).unwrap();
            response.body_mut().read_to_end(&mut rest).unwrap();
            assert!(first == *b"ONE" && rest == [b'X'; 100_000]);
            let trailers = response.body().trailers().unwrap();
            assert!(trailers["x-own"] == "7" && trailers["x-count"] == "100003");
        }
    });
}

#[test]
fn middleware_sees_the_status_of_a_failure_and_keeps_its_headers() {
    on_procs(2, || {
        let log = Chan::new(10);
        let logging = log.clone();
        let running = start(server(move |response, request| {
            let at_end = logging.clone();
            response.on_end(move |sent, error| at_end.send((sent.status().as_u16(), error.is_some())).unwrap());
            set(response, "x-before", "1");
            set(response, "cache-control", "no-store");
            let outcome = troubled.serve(response, request);
            let seen = response.status().as_u16();
            response.headers_mut().insert("x-after", seen.into());
            outcome
        }));
        let too_large = post("content-length: 4") + "null";
        for (request, status, after) in
            [(get("/error"), 500, Some("500")), (too_large, 413, Some("413")), (get("/panic"), 500, None)]
        {
            let reply = running.connect().send(request).reply();
            let headers = ["x-before", "cache-control", "x-own", "x-after"].map(|name| reply.header(name));
            assert_eq!((reply.status, headers), (status, [Some("1"), Some("no-store"), None, after]));
            assert_eq!(log.recv(), Some((status, true)));
        }
    });
}

#[test]
fn a_wrapper_sees_the_servers_own_answer_and_cannot_stop_it() {
    on_procs(2, || {
        let server = test::Server::new(gopark::http::Server::new(shouting(troubled)).on_error(|_| ())).unwrap();
        for client in both(&server) {
            let ask = |path| {
                let response = client.get(&server.url(path)).unwrap();
                (
                    response.status().as_u16(),
                    response.headers().get("x-saw").cloned(),
                    io::read_to_string(response.into_body()).unwrap(),
                )
            };
            assert_eq!(ask("/panic"), (500, Some(500.into()), "500 INTERNAL SERVER ERROR\n".into()));
            assert_eq!(ask("/teapot"), (500, None, "500 internal server error\n".into()));
            // The wrapper had seen a 200 begin, but had passed too little on for that to be sent.
            assert_eq!(ask("/late"), (500, None, "500 internal server error\n".into()));
        }
    });
}

#[test]
fn a_hijack_goes_through_a_wrapper() {
    on_all_procs(|| {
        let running = start(gopark::http::Server::new(shouting(echo_upgrade)));
        let mut wire = running.connect();
        let head = wire.send(get("/") + "early").head();
        assert_eq!((head.status, head.header("x-saw"), wire.bytes(5)), (101, Some("101"), b"early".to_vec()));
    });
}

#[test]
fn a_recording_has_what_wrappers_wrote_and_cannot_be_hijacked() {
    let recorded = ResponseWriter::record(&shouting(hello), &mut test::request("get /").build()).unwrap();
    assert_eq!(recorded.body(), b"HELLO");
    assert_eq!(recorded.extensions().get::<Trailers>().unwrap().0["x-count"], "5");
    let error = ResponseWriter::record(&shouting(echo_upgrade), &mut Request::default()).unwrap_err();
    assert!(error.to_string().contains("recorded"), "{error}");
}

#[test]
fn trailers_follow_any_body_but_one_whose_length_has_gone_out() {
    on_procs(2, || {
        let running = start(server(|response, request| {
            let path = request.uri().path();
            if path.contains("length") {
                set(response, "content-length", "2");
            }
            if path.contains("declared") {
                set(response, "trailer", "x-sum");
            }
            response.write_all(if path == "/empty" { b"" } else { b"ok" })?;
            if path.contains("flushed") {
                response.flush()?;
            }
            response.trailers_mut().insert("x-sum", 7.into());
            response.trailers_mut().insert("content-length", 9.into());
            Ok(())
        }));
        for client in crate::client::clients() {
            let trailers = |path| {
                let mut body = client.get(&format!("http://{}{path}", running.address)).unwrap().into_body();
                io::read_to_string(&mut body).map(|_| format!("{:?}", body.trailers())).unwrap()
            };
            for path in ["/", "/empty", "/length", "/flushed", "/length-declared-flushed"] {
                assert_eq!(trailers(path), r#"Some({"x-sum": "7"})"#, "{path}");
            }
            assert_eq!(trailers("/length-flushed"), "None");
            assert!(running.errors.recv().unwrap().contains("the trailer x-sum"));
        }
        assert_eq!(running.connect().send("GET / HTTP/1.0\r\n\r\n").reply().text(), (200, "ok"));
    });
}

#[test]
fn interim_responses_come_before_the_real_one() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            set(response, "link", "</a.css>; rel=preload");
            response.set_status(StatusCode::EARLY_HINTS);
            collect(response, request)
        }));
        let mut wire = running.connect();
        let hints = wire.send(post("content-length: 2\r\nexpect: 100-continue")).head();
        assert_eq!((hints.status, hints.header("link").is_some(), wire.head().status), (103, true, 100));
        assert_eq!(wire.send("ok").reply().text(), (200, "ok"));
        assert_eq!(running.connect().send("GET / HTTP/1.0\r\n\r\n").reply().status, 200);

        let (mut client, _) = crate::http2::handshake(running.connect().conn);
        let request = ::http::Request::post("http://test/").header("expect", "100-continue").body(()).unwrap();
        let (mut response, mut body) = client.send_request(request, false).unwrap();
        let mut interim = || {
            gopark::block_on(std::future::poll_fn(|task| response.poll_informational(task))).unwrap().unwrap().status()
        };
        assert_eq!([interim(), interim()], [103, 100]);
        body.send_data("ok".into(), true).unwrap();
        assert_eq!(crate::http2::receive(response).unwrap(), (200, b"ok".to_vec()));
    });
}

#[test]
fn a_missing_type_is_sniffed_and_an_empty_one_is_left_out() {
    let type_of = |body: &'static [u8], header: Option<(&'static str, &'static str)>| {
        let handler = handler_fn(move |response, _| {
            header.into_iter().for_each(|(name, value)| set(response, name, value));
            response.write_all(body)
        });
        let recorded = ResponseWriter::record(&handler, &mut Request::default()).unwrap();
        recorded.headers().get("content-type").map_or("none".into(), |it| it.to_str().unwrap().to_owned())
    };
    for (body, sniffed) in [
        (&b"\n <HtMl>"[..], "text/html; charset=utf-8"),
        (b"<htmlx>", "text/plain; charset=utf-8"),
        (b"<?xml", "text/xml; charset=utf-8"),
        (b"RIFF\x01\x02\x03\x04WEBPVP", "image/webp"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp41", "video/mp4"),
        (b"\x01", "application/octet-stream"),
        (b"", "none"),
    ] {
        assert_eq!(type_of(body, None), sniffed);
    }
    assert_eq!(type_of(b"<p>", Some(("content-type", ""))), "none");
    assert_eq!(type_of(b"<p>", Some(("content-encoding", "br"))), "none");
}

#[test]
fn a_built_request_has_its_peer_context_and_values() {
    let context = gopark::context::Context::background().with_value(7u8);
    let request = test::request("PUT /a?b=c").context(&context).path_value("id", "9").header("Cookie", "k=v").build();
    let seen =
        (request.context().value::<u8>().copied(), request.path_value("id"), request.cookie("k"), request.host());
    assert_eq!(seen, (Some(7), Some("9"), Some("v".into()), Some("server.test")));
    assert_eq!(request.peer_addr().unwrap().to_string(), "192.0.2.1:1234");
}

#[test]
fn a_server_in_memory_works_in_a_simulation_until_it_is_dropped() {
    gopark::sim::run(1, || {
        let server = test::Server::in_memory(hello).unwrap();
        let (client, url) = (server.client(), server.url("/"));
        assert_eq!(io::read_to_string(client.get(&url).unwrap().into_body()).unwrap(), "hello");
        drop(server);
        assert!(client.get(&url).is_err());
    });
}
