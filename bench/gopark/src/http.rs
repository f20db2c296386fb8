//! The HTTP servers.

use std::io::{self, Write};

use bench_common::{CERTIFICATE, Item, KEY, ROUTES};
use gopark::http::{Handler, HeaderValue, Mux, Request, RequestExt, ResponseWriter, Server, StatusCode, handler_fn};
use gopark::net::TcpListener;
use gopark::net::tls::{Identity, ServerConfig, TlsListener};

fn hello(response: &mut ResponseWriter, _: &mut Request) -> io::Result<()> {
    response.headers_mut().insert("content-type", HeaderValue::from_static("text/plain"));
    response.write_all(b"Hello, World!")
}

fn item(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
    response.write_all(&Item::json(request.path_value("id").unwrap_or_default()))
}

fn require_key(next: impl Handler) -> impl Handler {
    handler_fn(move |response, request| {
        if request.headers().get("x-key").is_none_or(|key| key != "open") {
            return response.error(StatusCode::UNAUTHORIZED, "no key");
        }
        response.headers_mut().insert("cache-control", HeaderValue::from_static("no-store"));
        next.serve(response, request)
    })
}

pub fn serve(workload: &str) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    match workload {
        "serve-json" => {
            let mut mux = Mux::new();
            for route in ROUTES {
                mux.handle(&format!("GET {route}"), item);
            }
            Server::new(require_key(mux)).serve(listener)
        }
        "serve-tls" => {
            let config = ServerConfig::new(&Identity::from_pem(CERTIFICATE, KEY)?);
            Server::new(hello).serve(TlsListener::new(listener, &config))
        }
        _ => Server::new(hello).serve(listener),
    }
}
