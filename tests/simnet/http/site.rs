//! A backend, and a reverse proxy in front of it.

use crate::fixtures::*;
use gopark::context::Context;
use gopark::http::{self, Client, Handler, HeaderValue, Request, ResponseWriter, ReverseProxy, Server, StatusCode};
use gopark::net::sim::{Host, Network};
use gopark::{net, sim, time};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

/// What a client and a server speak.
#[derive(Clone, Copy, PartialEq)]
pub enum Hop {
    Http1,
    Http2,
    #[cfg(feature = "tls")]
    Tls(&'static str),
}

impl Hop {
    pub fn random() -> Hop {
        match sim::random(..6) {
            #[cfg(feature = "tls")]
            4 => Hop::Tls("http/1.1"),
            #[cfg(feature = "tls")]
            5 => Hop::Tls("h2"),
            choice => [Hop::Http1, Hop::Http2][choice as usize % 2],
        }
    }

    pub fn client(self) -> Client {
        match self {
            #[cfg(feature = "tls")]
            Hop::Tls(protocol) => Client::new().tls(&crate::certs::client_config().with_alpn([protocol])),
            _ => Client::new().unencrypted_http2(self == Hop::Http2),
        }
    }

    pub fn url(self, host: &Host) -> String {
        let is_plain = matches!(self, Hop::Http1 | Hop::Http2);
        format!("{}://{}", if is_plain { "http" } else { "https" }, host.name())
    }

    /// Each server takes plain connections too.
    fn serve(self, server: &Server) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Hop::Tls(protocol) = self {
            let config = crate::certs::server_config().with_alpn([protocol, "http/1.1"]);
            let (server, listener) = (server.clone(), net::tls::TlsListener::bind("0.0.0.0:443", &config)?);
            gopark::go(move || server.serve(listener).unwrap());
        }
        server.serve(net::listen("tcp", ":80")?)
    }
}

/// The numbers of the POSTs that the backend has begun to handle. It outlives crashes.
pub type Ledger = Arc<Mutex<BTreeSet<u64>>>;

pub struct Site {
    pub backend: Host,
    pub proxy: Host,
    pub ledger: Ledger,
    /// The latest on each host.
    servers: Arc<Mutex<BTreeMap<&'static str, Server>>>,
}

impl Site {
    pub fn start(network: &Network, [front, back]: [Hop; 2]) -> Site {
        let (ledger, servers) = (Ledger::default(), Arc::new(Mutex::new(BTreeMap::new())));
        let start = |name, hop: Hop, make: Box<dyn Fn() -> Server + Send + Sync>| {
            let servers = servers.clone();
            network.start_host(name, move || {
                let server = make().on_error(|error| assert!(!error.to_string().contains("panicked"), "{error}"));
                servers.lock().unwrap().insert(name, server.clone());
                hop.serve(&server)
            })
        };
        let backends_ledger = ledger.clone();
        let backend =
            start("backend.example.test", back, Box::new(move || Server::new(Backend(backends_ledger.clone()))));
        let target = back.url(&backend);
        let proxy = move || Server::new(ReverseProxy::new(&target).unwrap().client(back.client()));
        Site { backend, proxy: start("proxy.example.test", front, Box::new(proxy)), ledger, servers }
    }

    pub fn shut_down(self) {
        let servers = std::mem::take(&mut *self.servers.lock().unwrap());
        servers.into_values().for_each(|server| server.shutdown(&Context::background()).unwrap());
    }
}

struct Backend(Ledger);

impl Handler for Backend {
    /// Paths are `/ROUTE/NUMBER/LENGTH`, which also name the pattern that is to be sent or received.
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        let path = request.uri().path().to_owned();
        let [_, route, number, len] = Vec::from_iter(path.split('/'))[..] else {
            return http::file_server(env!("CARGO_MANIFEST_DIR")).serve(response, request);
        };
        let number = number.parse().unwrap();
        let content = pattern(number, len.parse().unwrap());
        if request.method() == "POST" {
            let is_new = self.0.lock().unwrap().insert(number);
            assert!(is_new, "a POST has come twice");
        }
        match route {
            "whole" => {
                response.headers_mut().insert("content-length", content.len().into());
                response.write_all(&content)
            }
            "pieces" => content.chunks(content.len() / 3 + 1).try_for_each(|piece| {
                time::sleep(MILLISECOND * sim::random(..50) as u32);
                response.write_all(piece).and_then(|()| response.flush())
            }),
            "broken" => {
                response.write_all(&content[..content.len() / 2])?;
                response.flush().and(Err(io::Error::other("the disk has failed")))
            }
            "echo" => {
                let mut body = Vec::new();
                request.body_mut().read_to_end(&mut body)?;
                assert!(body == content, "a request's body has come to its end, and is wrong");
                response.write_all(&body)
            }
            "refuse" => response.error(StatusCode::FORBIDDEN, "unread"),
            "tunnel" => {
                response.set_status(StatusCode::SWITCHING_PROTOCOLS);
                for (name, value) in [("connection", "upgrade"), ("upgrade", "echo")] {
                    response.headers_mut().insert(name, HeaderValue::from_static(value));
                }
                let conn = response.hijack()?;
                net::copy(&conn, &conn).map(drop)
            }
            _ => unreachable!("{route}"),
        }
    }
}
