//! Handlers that change their minds, and clients that never get to the point.

use crate::fixtures::*;
use crate::support::{alone, on_all_procs, on_procs, process};
use crate::{heap, http2};
use gopark::context::Context;
use gopark::http::{HeaderValue, Server, StatusCode};
use gopark::{Chan, go};
use std::io::{self, ErrorKind, Read, Write};

#[test]
fn a_status_that_comes_too_late_cuts_the_response() {
    on_all_procs(|| {
        let running = start(server(|response, _| {
            response.write_all(b"so far").and_then(|()| response.flush())?;
            response.set_status(StatusCode::INTERNAL_SERVER_ERROR);
            Ok(())
        }));
        let text = running.connect().send(post("connection: close")).rest();
        assert!(text.ends_with("so far\r\n"), "{text}");
        assert!(running.errors.recv().unwrap().contains("500"));
        let (client, _) = http2::handshake(running.connect().conn);
        assert!(http2::receive(http2::send(&client, "/", b"")).is_err());
        // Only a reset can tell this client, whose response ends with the connection.
        let mut old = running.connect();
        let ending = old.send("GET / HTTP/1.0\r\n\r\n").reader.read_to_end(&mut Vec::new());
        assert_eq!(ending.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_header_that_comes_too_late_is_reported() {
    on_procs(2, || {
        let running = start(server(|response, _| {
            response.flush()?;
            response.headers_mut().insert("set-cookie", HeaderValue::from_static("id=1"));
            Ok(())
        }));
        assert_eq!(running.get("/").status, 200);
        assert!(running.errors.try_recv().unwrap().contains("set-cookie"));
    });
}

#[test]
fn a_hijacked_connection_starts_with_what_is_left_of_the_body() {
    on_all_procs(|| {
        for taken in [0, 2, 5] {
            let running = start(server(move |response, request| {
                request.body_mut().read_exact(&mut vec![0; taken])?;
                let mut conn = response.hijack()?;
                conn.write_all(b">")?;
                io::copy(&mut &conn, &mut &conn).map(drop)
            }));
            let mut wire = running.connect();
            assert_eq!(wire.send(post("content-length: 10") + "01234").bytes(1), b">");
            wire.send("56789 and on").conn.shutdown(std::net::Shutdown::Write).unwrap();
            assert_eq!(wire.rest(), "0123456789 and on"[taken..]);
        }
    });
}

#[test]
fn a_chunked_body_must_be_read_before_a_hijack() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            assert_eq!(response.hijack().unwrap_err().kind(), ErrorKind::InvalidInput);
            let body = io::read_to_string(request.body_mut())?;
            response.hijack()?.write_all(body.as_bytes())
        }));
        assert_eq!(running.connect().send(post("transfer-encoding: chunked") + "2\r\nab\r\n0\r\n\r\n").rest(), "ab");
    });
}

#[test]
fn a_chunk_size_that_never_ends_is_refused() {
    on_all_procs(|| {
        let ended = Chan::new(1);
        let report = ended.clone();
        let running = start(server(move |_, request| {
            report.send(request.body_mut().read(&mut [0]).unwrap_err().to_string()).map_err(io::Error::other)
        }));
        let mut wire = running.connect();
        wire.send(post("transfer-encoding: chunked"));
        go(move || while wire.conn.write_all(&[b'0'; 1 << 16]).is_ok() {});
        assert!(ended.recv().unwrap().contains("framing with no content"));
        running.server.shutdown(&Context::background()).unwrap();
    });
}

#[test]
fn a_body_of_very_small_chunks_is_read_whole() {
    on_procs(2, || {
        let (running, chunks) = (start(server(collect)), "00000001\r\nx\r\n".repeat(100_000));
        let reply = running.connect().send(post("transfer-encoding: chunked") + &chunks + "0\r\n\r\n").reply();
        assert_eq!(reply.body.len(), 100_000);
    });
}

#[test]
fn near_the_limit_on_descriptors_those_who_dawdle_make_room() {
    alone(|| {
        on_procs(2, || {
            let (entered, release) = (Chan::new(1), Chan::<()>::new(0));
            let (enter, released) = (entered.clone(), release.clone());
            let running = start(server(move |response, request| {
                if request.uri().path() == "/busy" {
                    enter.send(()).unwrap();
                    released.recv();
                }
                collect(response, request)
            }));
            let mut busy = running.connect();
            busy.send(get("/busy"));
            entered.recv();
            for start in [String::new(), "GET / HT".into(), get("/"), post("content-length: 9") + "a"] {
                // Each takes two descriptors here. The last 40 are not accepted until others have been closed.
                let sockets: Vec<_> = (0..100)
                    .map(|_| socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap())
                    .collect();
                let (newcomer, dawdlers) = sockets.split_last().unwrap();
                let (_, hard) = process::open_file_limits();
                process::set_open_file_limits(process::descriptors() as u64 + 60, hard);
                for socket in dawdlers {
                    socket
                        .connect(&running.address.into())
                        .and_then(|()| (&*socket).write_all(start.as_bytes()))
                        .unwrap();
                }
                newcomer.connect(&running.address.into()).unwrap();
                gopark::blocking(|| {
                    (&*newcomer).write_all(get("/").as_bytes()).and((&*newcomer).read_exact(&mut [0; 12]))
                })
                .unwrap();
                process::set_open_file_limits(hard, hard);
            }
            release.close();
            assert_eq!(busy.reply().status, 200);
        })
    });
}

#[test]
fn a_connection_that_is_idle_after_large_messages_holds_little() {
    alone(|| {
        on_procs(2, || {
            let (running, body) = (start(Server::new(collect)), pattern(2 << 20));
            let before = heap::bytes_in_use();
            let exchange = |_| {
                let mut wire = running.connect();
                assert!(wire.send(post(&format!("content-length: {}", body.len()))).send(&body).reply().body == body);
                wire.conn
            };
            let _idle: Vec<_> = (0..20).map(exchange).collect();
            crate::support::wait_until(|| heap::bytes_in_use().saturating_sub(before) < 20 * 50_000);
        })
    });
}

#[test]
fn a_hijack_is_refused_once_part_of_the_body_has_been_lost() {
    on_procs(2, || {
        let running = start(server(|response, request| {
            drop(std::mem::take(request.body_mut()));
            let refusal = response.hijack().unwrap_err();
            write!(response, "{refusal}")
        }));
        assert!(running.connect().send(post("content-length: 9") + "half").reply().text().1.contains("dropped unread"));
    });
}

#[test]
fn a_server_that_closes_resets_a_response_that_has_no_other_end() {
    on_procs(2, || {
        let running = start(server(|response, request| {
            response.flush()?;
            gopark::http::RequestExt::context(request).done().recv();
            Ok(())
        }));
        let mut old = running.connect();
        old.send("GET / HTTP/1.0\r\n\r\n").head();
        running.server.close();
        assert_eq!(old.reader.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_client_that_leaves_in_mid_response_is_no_error_of_the_server() {
    on_all_procs(|| {
        let running = start(server(|response, _| io::copy(&mut io::repeat(0), response).map(drop)));
        running.connect().send(get("/")).head();
        let (client, connection) = crate::http2::handshake(running.connect().conn);
        drop((gopark::block_on(crate::http2::send(&client, "/", b"")).unwrap(), client));
        connection.join().unwrap();
        running.server.shutdown(&gopark::context::Context::background()).unwrap();
        assert_eq!(running.errors.try_recv().ok(), None);
    });
}
