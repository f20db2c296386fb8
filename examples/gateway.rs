//! A folder's files, compressed, and a reverse proxy below `/api/`.
//!
//! `cargo run --release --features gzip --example gateway ADDRESS FOLDER BACKEND_URL`

use gopark::http::{Mux, ReverseProxy, Server, compress, file_server, strip_prefix};
use gopark::net;
use std::io;
use std::process::ExitCode;

fn serve() -> io::Result<()> {
    let [address, folder, backend] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err(io::Error::other("usage: gateway ADDRESS FOLDER BACKEND_URL"));
    };
    let mut mux = Mux::new();
    mux.handle("/", compress(file_server(folder))).handle("/api/", strip_prefix("/api", ReverseProxy::new(backend)?));
    let listener = net::listen("tcp", address)?;
    println!("listening on {}", listener.local_addr()?);
    Server::new(mux).serve(listener)
}

fn main() -> ExitCode {
    let Err(error) = gopark::run(serve) else { return ExitCode::SUCCESS };
    eprintln!("gateway: {error}");
    ExitCode::FAILURE
}
