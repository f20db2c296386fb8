//! HTTP/2, against the `h2` crate's client.

use crate::fixtures::*;
use crate::support::on_all_procs;
use bytes::Bytes;
use gopark::context::Context;
use gopark::http::{RequestExt, Version};
use gopark::net::AnyConn;
use gopark::{Chan, JoinHandle, block_on, go};
use h2::client::{ResponseFuture, SendRequest};
use std::io::{self, ErrorKind, Write};
use tokio_util::compat::FuturesAsyncReadCompatExt;

fn connect(running: &Running) -> (SendRequest<Bytes>, JoinHandle<()>) {
    handshake(running.connect().conn)
}

/// The handle ends with the connection.
pub fn handshake(conn: AnyConn) -> (SendRequest<Bytes>, JoinHandle<()>) {
    let (client, connection) = block_on(h2::client::handshake(conn.compat())).unwrap();
    (client, go(move || drop(block_on(connection))))
}

pub fn send(client: &SendRequest<Bytes>, path: &str, body: &[u8]) -> ResponseFuture {
    let request = ::http::Request::post(format!("http://test{path}")).body(()).unwrap();
    let (response, mut stream) = block_on(client.clone().ready()).unwrap().send_request(request, false).unwrap();
    // A server that does not want the body may have reset the stream already.
    let _ = stream.send_data(body.to_vec().into(), true);
    response
}

pub fn receive(response: ResponseFuture) -> Result<(u16, Vec<u8>), h2::Error> {
    let (mut response, mut body) = (block_on(response)?, Vec::new());
    while let Some(chunk) = block_on(response.body_mut().data()).transpose()? {
        response.body_mut().flow_control().release_capacity(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok((response.status().as_u16(), body))
}

#[test]
fn streams_are_echoed_side_by_side() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            assert_eq!((request.version(), request.host()), (Version::HTTP_2, Some("test")));
            assert_eq!(response.hijack().unwrap_err().kind(), ErrorKind::Unsupported);
            io::copy(request.body_mut(), response).map(drop)
        }));
        let (client, _) = connect(&running);
        gopark::scope(|scope| {
            for body in [0, 1, 32 << 10, 100_000, 3 << 20].map(pattern) {
                let response = send(&client, "/", &body);
                scope.go(move || assert!(receive(response).unwrap() == (200, body)));
            }
        });
    });
}

#[test]
fn a_reset_or_a_failure_ends_one_stream_only() {
    on_all_procs(|| {
        let contexts = Chan::new(1);
        let report = contexts.clone();
        let handler = server(move |response, request| match request.uri().path() {
            "/wait" => {
                report.send(request.context()).unwrap();
                request.context().done().recv();
                Ok(())
            }
            "/cut" => response.flush().and(Err(io::Error::other("no luck"))),
            _ => collect(response, request),
        });
        let (client, _) = connect(&start(handler.max_body_bytes(4)));
        let (waiting, context) = (send(&client, "/wait", b""), contexts.recv().unwrap());
        assert!(receive(send(&client, "/cut", b"")).unwrap_err().is_reset());
        assert_eq!(receive(send(&client, "/", b"12345")).unwrap().0, 413);
        assert!(context.err().is_none());
        drop(waiting);
        context.done().recv();
        assert_eq!(receive(send(&client, "/", b"on")).unwrap(), (200, b"on".into()));
    });
}

#[test]
fn resetting_streams_cannot_pile_up_handlers() {
    on_all_procs(|| {
        let (started, release) = (Chan::new(0), Chan::<()>::new(0));
        let (report, held) = (started.clone(), release.clone());
        let stuck = server(move |_, request| {
            report.send(request.context()).unwrap();
            held.recv();
            Ok(())
        });
        let (client, _) = connect(&start(stuck.max_concurrent_streams(1)));
        for _ in 0..4 {
            let (response, context) = (send(&client, "/", b""), started.recv().unwrap());
            drop(response);
            context.done().recv();
        }
        assert_eq!(receive(send(&client, "/", b"")).unwrap().0, 503);
        release.close();
    });
}

#[test]
fn an_idle_connection_is_closed() {
    on_all_procs(|| {
        let (client, connection) = connect(&start(server(hello).idle_timeout(SOON)));
        connection.join().unwrap();
        assert!(block_on(client.ready()).is_err());
    });
}

#[test]
fn shutdown_finishes_a_stream() {
    on_all_procs(|| {
        let gate = Chan::new(0);
        let handlers_gate = gate.clone();
        let running = start(server(move |response, request| {
            handlers_gate.send(()).unwrap();
            handlers_gate.recv();
            collect(response, request)
        }));
        let (mut idle, (client, _), body) = (running.connect(), connect(&running), pattern(200_000));
        let response = send(&client, "/", &body);
        gate.recv();
        let shutdown = go(move || running.server.shutdown(&Context::background()));
        assert_eq!(idle.rest(), "");
        drop(idle);
        gate.close();
        assert!(receive(response).unwrap() == (200, body));
        shutdown.join().unwrap().unwrap();
    });
}

#[test]
fn two_hosts_get_a_400() {
    on_all_procs(|| {
        let (client, _) = connect(&start(server(hello)));
        let request = ::http::Request::get("http://a/").header("host", "a").header("host", "b").body(()).unwrap();
        let (response, _) = block_on(client.ready()).unwrap().send_request(request, true).unwrap();
        assert_eq!(receive(response).unwrap().0, 400);
    });
}
