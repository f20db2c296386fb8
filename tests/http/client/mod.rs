//! The client, against our server and against scripts that misbehave on cue.

mod bodies;
#[cfg(feature = "cookie-jar")]
mod jar;
mod leftovers;
mod limits;
mod pooling;
mod proxies;
mod redirects;
mod reuse;
#[cfg(feature = "tls")]
mod secure;
mod stalls;

use crate::fixtures::keep_serving;
use gopark::Runtime;
use gopark::http::{self, Client, Request, Response, ResponseWriter};
use gopark::net::{self, Listener, TcpListener, TcpStream};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

fn serve_on(
    listener: impl Listener,
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static,
) {
    keep_serving(http::Server::new(handler).max_body_bytes(None).on_error(|_| ()), listener);
}

/// Starts our server, and returns its URL.
fn serve(handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static) -> String {
    let (listener, url) = listen();
    serve_on(listener, handler);
    url
}

/// Like [`serve`], for as long as `runtime` lasts.
fn serve_in(
    runtime: &Runtime,
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static,
) -> String {
    let (listener, url) = listen();
    runtime.go(move || http::serve(listener, handler));
    url
}

/// One for HTTP/1.1, and one for HTTP/2.
pub fn clients() -> [Client; 2] {
    [Client::new(), Client::new().unencrypted_http2(true)]
}

/// `client`, and the count of the connections that it makes.
fn counting(client: Client) -> (Client, impl Fn() -> usize) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let client = client.dial_with(move |context, address| {
        counter.fetch_add(1, SeqCst);
        net::Dialer::new().dial_context(context, "tcp", address)
    });
    (client, move || count.load(SeqCst))
}

fn text(response: io::Result<Response>) -> String {
    io::read_to_string(response.unwrap().into_body()).unwrap()
}

/// Reads a request's head, and not a byte more.
fn read_head(mut conn: &TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        conn.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

/// Accepts a connection, and sends `response` to its first request.
pub fn answer(listener: &TcpListener, response: &str) -> TcpStream {
    let (mut conn, _) = listener.accept().unwrap();
    read_head(&conn);
    conn.write_all(response.as_bytes()).unwrap();
    conn
}

/// Parks until the client has closed `conn`.
fn wait_for_close(mut conn: &TcpStream) {
    if let Err(error) = io::copy(&mut conn, &mut io::sink()) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: io::Result<T>, kind: io::ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}
