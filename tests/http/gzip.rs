//! `compress`, and the client's undoing of it.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs};
use flate2::Compression;
use flate2::write::GzEncoder;
use gopark::Chan;
use gopark::http::{Client, Method, ResponseWriter, Server, compress, handler_fn, test};
use std::io::{self, ErrorKind, Read, Write};

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn each_flush_reaches_the_client_whole() {
    on_all_procs(|| {
        let events = Chan::<Vec<u8>>::new(1);
        let coming = events.clone();
        let server = test::Server::new(compress(handler_fn(move |response, _| {
            set(response, "content-type", "text/event-stream");
            response.flush()?;
            coming.iter().take(3).try_for_each(|event| response.write_all(&event).and_then(|()| response.flush()))
        })))
        .unwrap();
        for client in both(&server) {
            let mut response = client.get(&server.url("/")).unwrap();
            assert!(
                response.headers()["vary"] == "Accept-Encoding" && !response.headers().contains_key("content-encoding")
            );
            for event in [1, 200_000, 10].map(pattern) {
                let mut heard = vec![0; event.len()];
                events.send(event.clone()).unwrap();
                response.body_mut().read_exact(&mut heard).unwrap();
                assert!(heard == event);
            }
            assert_eq!(response.body_mut().read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn only_what_is_accepted_and_worth_it_is_compressed() {
    let ask = |accepted: &str, size: usize, (name, value): (&'static str, &'static str)| {
        let handler = compress(handler_fn(move |response, _| {
            set(response, name, value);
            response.write_all(&vec![b'a'; size])
        }));
        let mut request = test::request("GET /").header("accept-encoding", accepted).build();
        let (head, body) = ResponseWriter::record(&handler, &mut request).unwrap().into_parts();
        let is_compressed = head.headers.get("content-encoding").is_some_and(|coding| coding == "gzip");
        let plain = if is_compressed {
            io::read_to_string(flate2::read::GzDecoder::new(&body[..])).unwrap().into()
        } else {
            body
        };
        assert!(plain == vec![b'a'; size]);
        is_compressed.then_some(head.headers)
    };
    let tag = ("etag", "\"1\"");
    for accepted in ["gzip", "br, GZip ; q=0.5", "*"] {
        let headers = ask(accepted, 1000, tag).unwrap();
        assert!(headers["etag"] == "W/\"1\"" && headers["content-type"] == "text/plain; charset=utf-8");
    }
    ["", "br", "gzip;q=0", "*, gzip;q=0.0"].into_iter().for_each(|accepted| assert_eq!(ask(accepted, 1000, tag), None));
    assert_eq!(ask("gzip", 10, tag), None);
    for header in [("content-type", "image/PNG"), ("content-encoding", "br"), ("cache-control", "no-transform")] {
        assert_eq!(ask("gzip", 1000, header), None);
    }
}

#[test]
fn a_head_has_no_false_length_and_an_upgrade_is_left_alone() {
    on_procs(2, || {
        let running = start(Server::new(compress(handler_fn(|response, request| match request.uri().path() {
            "/up" => echo_upgrade(response, request),
            _ => response.write_all(&[b'a'; 1000]),
        }))));
        let mut wire = running.connect();
        let head = wire.send("HEAD / HTTP/1.1\r\nhost: a\r\naccept-encoding: gzip\r\n\r\n").head();
        assert_eq!((head.header("content-encoding"), head.header("content-length")), (Some("gzip"), None));
        let head = wire.send("GET /up HTTP/1.1\r\nhost: a\r\naccept-encoding: gzip\r\n\r\nping").head();
        assert_eq!((head.status, head.header("content-encoding"), wire.bytes(4)), (101, None, b"ping".to_vec()));
    });
}

#[test]
fn a_handler_has_room_for_flate2() {
    on_procs(1, || {
        assert_eq!(start(server(|response, _| response.write_all(&gzipped(b"a")))).get("/").body, gzipped(b"a"))
    });
}

#[test]
fn the_client_refuses_bombs_and_broken_bodies_and_leaves_what_it_did_not_ask_for() {
    on_procs(2, || {
        let server = test::Server::new(handler_fn(|response, request| {
            set(response, "content-encoding", "gzip");
            collect(response, request)
        }))
        .unwrap();
        let (client, url) = (server.client().gzip_limit(1 << 20), server.url("/"));
        let fetch = |client: &Client, body: &[u8]| {
            let mut content = Vec::new();
            client.post(&url, "a/b", body)?.body_mut().read_to_end(&mut content).map(|_| content)
        };
        let (whole, megabyte) = (gzipped(b"whole"), gzipped(&vec![0; 1 << 20]));
        assert_eq!(fetch(&client, &whole.repeat(2)).unwrap(), b"wholewhole");
        assert_eq!(fetch(&client, b"").unwrap(), b"");
        assert_eq!(fetch(&client, &megabyte).unwrap().len(), 1 << 20);
        assert_eq!(fetch(&client, &megabyte.repeat(1000)).unwrap_err().kind(), ErrorKind::FileTooLarge);
        for broken in [&whole[..whole.len() - 1], &whole[..5], b"plain text, and no gzip"] {
            assert!(fetch(&client, broken).unwrap_err().to_string().contains("not valid gzip"));
        }
        assert_eq!(fetch(&client.clone().gzip(false), &whole).unwrap(), whole);
        let mut own = Client::request(Method::POST, &url, whole.clone()).unwrap();
        own.headers_mut().insert("accept-encoding", "gzip".parse().unwrap());
        assert_eq!(client.send(own).unwrap().body().content_length(), Some(whole.len() as u64));
    });
}
