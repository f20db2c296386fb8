//! `ReverseProxy`. `.ci/against-go` compares it with Go's.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs};
use gopark::http::{Client, Method, RequestBody, RequestExt, ReverseProxy, Server, StatusCode, Version};
use gopark::net::{self, Shutdown, TcpListener};
use gopark::{Chan, go};
use std::io::{self, Read, Write};

fn in_front_of(backend: &Running, base: &str) -> Server {
    Server::new(ReverseProxy::new(&format!("http://{}{base}", backend.address)).unwrap())
}

#[test]
fn hop_by_hop_headers_and_claims_of_forwarding_are_dropped() {
    on_procs(2, || {
        let backend = start(server(|response, request| {
            [
                ("connection", "x-hop"),
                ("x-hop", "1"),
                ("keep-alive", "timeout=1"),
                ("content-type", ""),
                ("location", "/b"),
            ]
            .into_iter()
            .for_each(|(name, value)| set(response, name, value));
            response.set_status(StatusCode::FOUND);
            let mut lines = Vec::from_iter(
                request.headers().iter().map(|(name, value)| format!("{name}={}", value.to_str().unwrap())),
            );
            lines.sort();
            write!(response, "{} {}", request.uri(), lines.join(" "))
        }));
        let reply = start(in_front_of(&backend, "/base/?k=1"))
            .connect()
            .send("GET /a%2Fb?q=2;r HTTP/1.1\r\nhost: front\r\nconnection: X-Hop, x-forwarded-for, upgrade\r\nx-hop: 1\r\nupgrade: h2c\r\n")
            .send("te: gzip, trailers\r\nproxy-authorization: a\r\nforwarded: for=a\r\nx-forwarded-for: a\r\nx-forwarded-port: 1\r\n")
            .send("x_forwarded_host: a\r\ncookie: a=1\r\ncookie: b=2\r\n\r\n")
            .reply();
        let forwarded = "x-forwarded-for=127.0.0.1 x-forwarded-host=front x-forwarded-proto=http";
        let expected =
            format!("/base/a%2Fb?k=1&q=2%3Br cookie=a=1; b=2 host={} te=trailers {forwarded}", backend.address);
        assert_eq!(reply.text(), (302, &*expected));
        assert_eq!(["x-hop", "keep-alive", "content-type"].map(|name| reply.header(name)), [None; 3]);
    });
}

#[test]
fn both_ways_stream_at_once_with_their_trailers() {
    on_all_procs(|| {
        let backend = start(server(|response, request| {
            let (version, mut word) = (request.version(), [0; 4]);
            response.headers_mut().insert("x-is-http2", u16::from(version == Version::HTTP_2).into());
            response.flush()?;
            while request.body_mut().read_exact(&mut word).is_ok() {
                response.write_all(&word).and_then(|()| response.flush())?;
            }
            response.trailers_mut().extend(request.body().trailers().cloned().unwrap());
            Ok(())
        }));
        let front = start(in_front_of(&backend, ""));
        let [http1, http2] = crate::client::clients();
        for (client, content_type, is_http2) in
            [(&http1, "a/b", "0"), (&http2, "a/b", "0"), (&http1, "application/grpc", "1")]
        {
            let (mut near, far) = net::pipe();
            let body =
                RequestBody::with_trailers(far, |_| [("x-sum".parse().unwrap(), 7.into())].into_iter().collect());
            let mut request = Client::request(Method::POST, &format!("http://{}/", front.address), body).unwrap();
            request.headers_mut().insert("content-type", content_type.parse().unwrap());
            request.headers_mut().insert("trailer", "x-sum".parse().unwrap());
            let mut response = client.send(request).unwrap();
            assert_eq!(response.headers()["x-is-http2"], is_http2);
            for word in [b"ping", b"pong"] {
                let mut echoed = [0; 4];
                near.write_all(word).and_then(|()| response.body_mut().read_exact(&mut echoed)).unwrap();
                assert_eq!(&echoed, word);
            }
            drop(near);
            assert_eq!(io::read_to_string(response.body_mut()).unwrap(), "");
            assert_eq!(response.body().trailers().unwrap()["x-sum"], "7");
        }
    });
}

#[test]
fn an_upgrade_is_carried_with_its_early_bytes_and_its_half_close() {
    on_all_procs(|| {
        let backend = start(server(echo_upgrade));
        let front = start(in_front_of(&backend, ""));
        let asking = |protocol| {
            format!("GET / HTTP/1.1\r\nhost: a\r\nconnection: keep-alive, Upgrade\r\nupgrade: {protocol}\r\n\r\n")
        };
        let mut wire = front.connect();
        let head = wire.send(asking("Echo") + "early").head();
        assert_eq!((head.status, head.header("upgrade"), wire.bytes(5)), (101, Some("echo"), b"early".to_vec()));
        wire.send("last").conn.shutdown(Shutdown::Write).unwrap();
        assert_eq!(wire.rest(), "last");
        assert_eq!(front.connect().send(asking("other")).reply().status, 502);
        assert_eq!(front.get("/").status, 502);
    });
}

#[test]
fn a_dead_backend_gives_a_502_and_a_cut_response_is_cut() {
    on_all_procs(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front =
            start(Server::new(ReverseProxy::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap()));
        let mut wire = front.connect();
        wire.send(get("/"));
        let backend = crate::client::answer(
            &listener,
            "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n",
        );
        assert_eq!((wire.head().status, wire.head().status, wire.chunk()), (103, 200, b"ok".to_vec()));
        drop(backend);
        assert_eq!(wire.rest(), "");
        front.errors.recv();
        for (framing, status) in
            [("content-length: 0\r\ncontent-length: 0", 200), ("transfer-encoding: gzip, chunked", 502)]
        {
            let mut wire = front.connect();
            wire.send(get("/"));
            crate::client::answer(&listener, &format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{framing}\r\n\r\n"));
            assert_eq!(wire.reply().status, status);
        }
        let accepting = listener.clone();
        go(move || accepting.incoming().map_while(Result::ok).for_each(drop));
        assert_eq!(front.get("/").text(), (502, "502 bad gateway\n"));
        listener.close().unwrap();
    });
    assert!(ReverseProxy::new("localhost:80").unwrap_err().to_string().contains("http://"));
}

#[test]
fn a_client_that_leaves_ends_the_backends_request_and_is_no_error() {
    on_all_procs(|| {
        let steps = Chan::new(2);
        let stepping = steps.clone();
        let backend = start(server(move |_, request| {
            stepping.send("began").unwrap();
            request.context().done().recv();
            stepping.send("ended").map_err(io::Error::other)
        }));
        let front = start(in_front_of(&backend, ""));
        let mut wire = front.connect();
        wire.send(get("/"));
        assert_eq!(steps.recv(), Some("began"));
        drop(wire);
        assert_eq!(steps.recv(), Some("ended"));
        front.server.shutdown(&gopark::context::Context::background()).unwrap();
        assert_eq!(front.errors.try_recv().ok(), None);
    });
}

#[test]
fn only_a_limit_that_was_chosen_stops_an_upload() {
    on_procs(2, || {
        let counting =
            server(|response, request| write!(response, "{}", io::copy(request.body_mut(), &mut io::sink())?));
        let backend = start(counting.max_body_bytes(None));
        let upload = |front: Server| {
            let body = RequestBody::from_reader(io::repeat(0).take(11 << 20));
            let response = Client::new().post(&format!("http://{}/", start(front).address), "a/b", body).unwrap();
            (response.status().as_u16(), io::read_to_string(response.into_body()).unwrap())
        };
        assert_eq!(upload(in_front_of(&backend, "")), (200, (11 << 20).to_string()));
        assert_eq!(upload(in_front_of(&backend, "").max_body_bytes(1000)).0, 413);
    });
}
