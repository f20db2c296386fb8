use super::{OK, answer, assert_fails, clients, listen, read_head, serve, text};
use crate::support::{on_all_procs, on_procs};
use gopark::http::{Body, Client, Method, RequestBody};
use gopark::{Chan, go, net};
use std::io::{self, ErrorKind, Read, Write};

fn echo() -> String {
    serve(|response, request| {
        let mut buf = vec![0; 32 * 1024];
        response.flush()?;
        loop {
            match request.body_mut().read(&mut buf)? {
                0 => return Ok(()),
                count => response.write_all(&buf[..count]).and_then(|()| response.flush())?,
            }
        }
    })
}

#[test]
fn a_large_body_is_echoed_from_memory_and_from_a_reader() {
    on_all_procs(|| {
        let (url, sent) = (echo(), (0..=250).collect::<Vec<u8>>().repeat(12_000));
        for client in clients() {
            for body in [sent.clone().into(), RequestBody::from_reader(io::Cursor::new(sent.clone()))] {
                let mut received = Vec::new();
                client.post(&url, "x/y", body).unwrap().into_body().read_to_end(&mut received).unwrap();
                assert!(received == sent);
            }
        }
    });
}

#[test]
fn both_bodies_stream_at_once() {
    on_all_procs(|| {
        for client in clients() {
            let (mut writer, reader) = net::pipe();
            let mut body = client.post(&echo(), "x/y", RequestBody::from_reader(reader)).unwrap().into_body();
            for word in [b"ping", b"pong"] {
                let mut heard = [0; 4];
                writer.write_all(word).and_then(|()| body.read_exact(&mut heard)).unwrap();
                assert_eq!(&heard, word);
            }
            writer.close().unwrap();
            assert_eq!(body.read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn the_head_is_what_a_server_expects() {
    on_procs(2, || {
        let (listener, url) = listen();
        let host = url.strip_prefix("http://").unwrap().to_owned();
        let sent = |method, url: String, body: RequestBody| {
            let sending = go(move || text(Client::new().send(Client::request(method, &url, body).unwrap())));
            let (mut conn, _) = listener.accept().unwrap();
            let head = read_head(&conn);
            conn.write_all(OK.as_bytes()).unwrap();
            assert_eq!(sending.join().unwrap(), "ok");
            head
        };
        let head = sent(Method::GET, format!(" HTTP://me:p%40ss@{host}?a b#top\n"), ().into());
        assert!(head.starts_with("GET /?a%20b HTTP/1.1\r\n") && !head.contains("content-length"), "{head}");
        assert!(head.contains(&format!("host: {host}\r\n")) && head.contains("Basic bWU6cEBzcw=="), "{head}");
        assert!(sent(Method::POST, url.clone(), ().into()).contains("content-length: 0\r\n"));
        assert!(
            sent(Method::GET, url.clone(), RequestBody::from_reader(io::empty()))
                .contains("transfer-encoding: chunked")
        );
    });
}

#[test]
fn a_body_must_have_the_length_that_was_declared() {
    on_procs(2, || {
        let url = serve(|response, request| write!(response, "{}", io::read_to_string(request.body_mut())?));
        for client in clients() {
            let send = |length: u64, body: RequestBody| {
                let mut request = Client::request(Method::PUT, &url, body)?;
                request.headers_mut().insert("content-length", length.into());
                client.send(request)
            };
            let four = || RequestBody::from_reader(b"fo".chain(&b"ur"[..]));
            assert_eq!(text(send(4, four())), "four");
            assert_fails(send(5, four()), ErrorKind::InvalidInput, "shorter");
            (0..4).for_each(|length| assert_fails(send(length, four()), ErrorKind::InvalidInput, "longer"));
            assert_fails(send(3, "four".into()), ErrorKind::InvalidInput, "has 4 bytes");
        }
    });
}

#[test]
fn a_readers_error_is_the_requests() {
    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::new(ErrorKind::PermissionDenied, "the disk says no"))
        }
    }

    on_procs(2, || {
        let url = serve(|_, request| io::copy(request.body_mut(), &mut io::sink()).map(drop));
        for client in clients() {
            let body = RequestBody::from_reader(b"start".chain(Broken));
            assert_fails(client.post(&url, "x/y", body), ErrorKind::PermissionDenied, "the disk says no");
        }
    });
}

#[test]
fn a_response_that_is_cut_short_is_an_error_each_time() {
    on_all_procs(|| {
        for client in clients() {
            let go_on = Chan::<()>::new(0);
            let waiting = go_on.clone();
            let url = serve(move |response, _| {
                response.write_all(b"part").and_then(|()| response.flush())?;
                waiting.recv();
                Err(io::Error::other("gave up"))
            });
            let mut body = client.get(&url).unwrap().into_body();
            go_on.close();
            crate::support::settle(&gopark::Handle::current().unwrap());
            assert!(body.read_to_end(&mut Vec::new()).is_err());
            assert!(body.read(&mut [0]).is_err());
        }
    });
}

#[test]
fn trailers_follow_the_body_and_interim_responses_are_skipped() {
    on_procs(2, || {
        let (listener, url) = listen();
        let response = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nsum: 7\r\n\r\n";
        let _serving = go(move || answer(&listener, response));
        let mut body = gopark::http::get(&url).unwrap().into_body();
        assert_eq!(io::read_to_string(&mut body).unwrap(), "ok");
        assert_eq!((body.content_length(), body.trailers().unwrap()["sum"].as_bytes()), (None, &b"7"[..]));
    });
}

#[test]
fn unread_http_2_responses_do_not_hold_up_another() {
    const STREAM_WINDOW: usize = 2 << 20;
    on_procs(2, || {
        let url = serve(|response, _| response.write_all(&vec![0; STREAM_WINDOW]));
        let client = Client::new().unencrypted_http2(true);
        let mut unread = Vec::new();
        for _ in 0..4 {
            unread.push(client.get(&url).unwrap());
            crate::support::settle(&gopark::Handle::current().unwrap());
        }
        for response in unread.into_iter().rev() {
            assert_eq!(io::copy(&mut response.into_body(), &mut io::sink()).unwrap(), STREAM_WINDOW as u64);
        }
    });
}

#[test]
fn dropping_a_response_ends_an_upload_whose_reader_is_parked() {
    on_all_procs(|| {
        for client in clients() {
            let outcomes = Chan::new(1);
            let report = outcomes.clone();
            let url = serve(move |response, request| {
                let _ = response.flush(); // It fails if the client has read the head and left by then.
                report.send(io::read_to_string(request.body_mut())).unwrap();
                Ok(())
            });
            let (_writer, reader) = net::pipe();
            drop(client.post(&url, "x/y", RequestBody::from_reader(reader)).unwrap());
            assert!(outcomes.recv().unwrap().is_err());
        }
    });
}

#[test]
fn an_upload_goes_on_after_its_response_has_been_read() {
    on_all_procs(|| {
        let uploads = Chan::new(1);
        let report = uploads.clone();
        let url = serve(move |response, request| {
            response.headers_mut().insert("content-length", 2.into());
            response.write_all(b"ok").and_then(|()| response.flush())?;
            report.send(io::read_to_string(request.body_mut())).unwrap();
            Ok(())
        });
        for client in clients() {
            let (mut writer, reader) = net::pipe();
            assert_eq!(text(client.post(&url, "x/y", RequestBody::from_reader(reader))), "ok");
            writer.write_all(b"late").and_then(|()| writer.close()).unwrap();
            assert_eq!(uploads.recv().unwrap().unwrap(), "late");
        }
    });
}

#[test]
fn the_rest_of_a_body_can_be_passed_on() {
    on_procs(2, || {
        let (source, echo) = (serve(|response, _| response.write_all(b"head, rest")), echo());
        for client in clients() {
            let (mut received, mut own) = (client.get(&source).unwrap().into_body(), Body::from("head, rest"));
            received.read_exact(&mut [0; 6]).and(own.read_exact(&mut [0; 6])).unwrap();
            assert_eq!(text(client.post(&echo, "x/y", received)), "rest");
            assert_eq!(text(client.post(&echo, "x/y", own)), "rest");
        }
    });
}
