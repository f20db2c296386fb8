//! `net::tls`, over sockets and over an in-memory pipe.

#[path = "../support/certs.rs"]
mod certs;
#[path = "../support/mod.rs"]
mod support;

mod certificates;
mod conformance;
mod dialing;
mod flights;
mod pem;
mod polling;
mod providers;
mod streams;

use gopark::net::tls::{ClientConfig, ServerConfig, TlsStream};
use gopark::net::{self, AnyConn, TcpListener, TcpStream, UnixStream};
use std::io;

type Pair<T> = (T, T);

fn tcp() -> Pair<AnyConn> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (AnyConn::new(near), AnyConn::new(listener.accept().unwrap().0))
}

fn unix() -> Pair<AnyConn> {
    UnixStream::pair().map(|(near, far)| (AnyConn::new(near), AnyConn::new(far))).unwrap()
}

/// It has no buffer: a write lasts until it has been read.
fn pipe() -> Pair<AnyConn> {
    let (near, far) = net::pipe();
    (AnyConn::new(near), AnyConn::new(far))
}

/// A client and a server that have not made their handshake.
fn secure_with((near, far): Pair<AnyConn>, client: &ClientConfig, server: &ServerConfig) -> Pair<TlsStream> {
    (TlsStream::client(near, "localhost", client).unwrap(), TlsStream::server(far, server).unwrap())
}

fn secure(conns: Pair<AnyConn>) -> Pair<TlsStream> {
    secure_with(conns, &certs::client_config(), &certs::server_config())
}

fn handshake((client, server): &Pair<TlsStream>) -> Pair<io::Result<()>> {
    gopark::scope(|scope| {
        let serving = scope.go(|| server.handshake());
        (client.handshake(), serving.join().unwrap())
    })
}

fn established(conns: Pair<AnyConn>) -> Pair<TlsStream> {
    let pair = secure(conns);
    let (client, server) = handshake(&pair);
    client.and(server).unwrap();
    pair
}

/// Bytes in which a loss or a repeat shows.
fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn settle() {
    support::settle(&gopark::Handle::current().unwrap());
}
