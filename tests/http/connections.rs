//! Listeners and connections of a user's own, hijacking, and shutdown.

use crate::fixtures::*;
use crate::support::on_all_procs;
use gopark::context::Context;
use gopark::http::{self, HeaderValue, Request, RequestExt, ResponseWriter, Server, StatusCode};
use gopark::net::{self, Addr, AnyConn, Listener, TcpStream, UnixStream};
use gopark::{Chan, go};
use std::io::{self, ErrorKind, Write};

/// A listener that gives what it is sent.
struct Scripted(Chan<io::Result<AnyConn>>);

impl Listener for Scripted {
    fn accept(&self) -> io::Result<(AnyConn, Addr)> {
        Ok((self.0.recv().ok_or_else(net::closed_error)??, self.local_addr()?))
    }

    fn close(&self) -> io::Result<()> {
        self.0.close();
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Addr> {
        Ok(Addr::Other("script".into()))
    }
}

fn scripted(script: Vec<io::Result<AnyConn>>) -> Scripted {
    let results = Chan::new(script.len());
    script.into_iter().for_each(|result| results.send(result).unwrap());
    results.close();
    Scripted(results)
}

/// A Unix socket on which `first` has arrived before the server sees it.
pub fn preloaded(server: Server, first: &str) -> Wire {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(first.as_bytes()).unwrap();
    assert!(net::is_closed(&server.serve(scripted(vec![Ok(AnyConn::new(far))])).unwrap_err()));
    Wire::new(AnyConn::new(near))
}

/// An in-memory connection, which cannot be polled.
pub fn piped(server: Server) -> Wire {
    let (near, far) = net::pipe();
    assert!(net::is_closed(&server.serve(scripted(vec![Ok(AnyConn::new(far))])).unwrap_err()));
    Wire::new(AnyConn::new(near))
}

#[test]
fn a_connection_that_cannot_be_polled_is_served_and_closed() {
    on_all_procs(|| {
        let (mut wire, body) = (piped(server(collect)), pattern(1 << 20));
        assert!(wire.send(post("content-length: 1048576")).send(&body).reply().body == body);
        assert_eq!((wire.send(post("connection: close")).reply().status, &*wire.rest()), (200, ""));
    });
}

#[test]
fn accept_backs_off_while_descriptors_are_short() {
    on_all_procs(|| {
        let ((near, far), reports) = (net::pipe(), Chan::new(10));
        let (shortage, report) = (|| Err(io::Error::from_raw_os_error(libc::EMFILE)), reports.clone());
        let script = vec![shortage(), shortage(), Ok(AnyConn::new(far)), shortage(), Err(io::Error::other("broken"))];
        let server = server(hello).on_error(move |error| report.send(error.to_string()).unwrap());
        assert_eq!(server.serve(scripted(script)).unwrap_err().to_string(), "broken");
        reports.close();
        let waits: Vec<_> = reports.iter().map(|report| report.rsplit(' ').next().unwrap().to_owned()).collect();
        assert_eq!(waits, ["5ms", "10ms", "5ms"]);
        assert_eq!(Wire::new(AnyConn::new(near)).send(get("/")).reply().status, 200);
    });
}

fn upgrade_to_echo(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    let context = request.context();
    response.set_status(StatusCode::SWITCHING_PROTOCOLS);
    response.headers_mut().insert("upgrade", HeaderValue::from_static("echo"));
    let conn = response.hijack()?;
    assert!(context.err().is_none() && response.write(b"x").is_err());
    io::copy(&mut &conn, &mut &conn).map(drop)
}

#[test]
fn a_hijacked_connection_keeps_early_bytes_and_outlives_the_server() {
    on_all_procs(|| {
        let running = start(server(upgrade_to_echo));
        for mut wire in [running.connect(), piped(server(upgrade_to_echo))] {
            let head = wire.send(get("/") + "early").head();
            assert_eq!((head.status, head.header("upgrade")), (101, Some("echo")));
            assert_eq!(wire.bytes(5), b"early");
            running.server.shutdown(&Context::background()).unwrap();
            assert_eq!(wire.send("late").bytes(4), b"late");
        }
    });
}

#[test]
fn a_hijack_sends_nothing_by_itself_and_is_refused_after_a_write() {
    on_all_procs(|| {
        let running = start(server(|response, request| {
            if request.uri() == "/written" {
                hello(response, request)?;
                assert_eq!(response.hijack().unwrap_err().kind(), ErrorKind::InvalidInput);
                return Ok(());
            }
            response.hijack()?.write_all(b"raw")
        }));
        let mut wire = running.connect();
        assert_eq!(wire.send(get("/written") + &get("/")).reply().text(), (200, "hello"));
        assert_eq!(wire.rest(), "raw");
    });
}

#[test]
fn shutdown_closes_idle_connections_and_finishes_requests() {
    on_all_procs(|| {
        let running = start(server(collect));
        let (mut silent, mut idle, mut busy) = (running.connect(), running.connect(), running.connect());
        idle.send(get("/")).reply();
        busy.send(post("content-length: 4\r\nexpect: 100-continue")).head();
        let server = running.server.clone();
        let shutdown = go(move || server.shutdown(&Context::background()));
        assert_eq!((&*idle.rest(), &*silent.rest()), ("", ""));
        assert_eq!((busy.send("last").reply().text(), &*busy.rest()), ((200, "last"), ""));
        drop((silent, idle, busy));
        shutdown.join().unwrap().unwrap();
        running.serving.join().unwrap().unwrap();
    });
}

#[test]
fn a_shutdown_that_runs_out_of_time_closes_what_is_left() {
    on_all_procs(|| {
        let contexts = Chan::new(0);
        let report = contexts.clone();
        let running = start(server(move |_, request| {
            report.send(request.context()).unwrap();
            report.send(request.context()).map_err(|_| io::Error::other("released"))
        }));
        let mut wire = running.connect();
        wire.send(get("/"));
        let context = contexts.recv().unwrap();
        let (limit, _cancel) = Context::background().with_timeout(SOON);
        assert_eq!(running.server.shutdown(&limit).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!((context.err().is_some(), &*wire.rest()), (true, ""));
        running.serving.join().unwrap().unwrap();
        contexts.close();
    });
}

#[test]
fn serve_takes_a_closure_and_ends_when_its_listener_is_closed() {
    on_all_procs(|| {
        let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (conn, served) = (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.clone());
        let serving = go(move || http::serve(served, |response, _| response.write_all(b"hi")));
        assert_eq!(Wire::new(AnyConn::new(conn)).send(get("/")).reply().text(), (200, "hi"));
        listener.close().unwrap();
        assert!(net::is_closed(&serving.join().unwrap().unwrap_err()));
    });
}
