//! A JSON API with server-sent events, middleware and a graceful shutdown.
//!
//! `cargo run --release --features http --example http_server [ADDRESS [CERTIFICATE.pem KEY.pem]]`.
//! The two files need the feature `tls` too.
//!
//! ```text
//! curl -N localhost:8080/events &
//! curl localhost:8080/items -d '{"name": "gopher"}'
//! curl localhost:8080/items/1
//! curl localhost:8080/echo --data-binary @FILE
//! ```

use gopark::context::Context;
use gopark::http::{Handler, HeaderValue, Mux, Request, RequestExt, ResponseWriter, Server, StatusCode, handler_fn};
use gopark::net::{self, AnyListener};
use gopark::signal::{self, Signal};
use gopark::sync::Mutex;
use gopark::{Chan, Runtime, defer, go, select, time};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// How many events a subscriber may fall behind before it is dropped.
const BACKLOG: usize = 64;

struct App {
    store: Mutex<Store>,
    stopping: Context,
}

#[derive(Default)]
struct Store {
    last_item: u64,
    items: BTreeMap<u64, Value>,
    last_subscriber: u64,
    subscribers: BTreeMap<u64, Chan<String>>,
}

impl Store {
    fn publish(&mut self, kind: &str, item: &Value) {
        let event = format!("event: {kind}\ndata: {item}\n\n");
        for subscriber in self.subscribers.values() {
            if subscriber.try_send(event.clone()).is_err() {
                subscriber.close();
            }
        }
    }
}

impl App {
    fn list(&self, response: &mut ResponseWriter, _: &mut Request) -> io::Result<()> {
        let items = self.store.lock().items.values().cloned().collect();
        write_json(response, &items)
    }

    fn create(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        let mut item: Value = match serde_json::from_reader(request.body_mut()) {
            Ok(item @ Value::Object(_)) => item,
            Ok(_) => return response.error(StatusCode::BAD_REQUEST, "an item must be a JSON object"),
            // The server makes a 408 or a 413 of it.
            Err(error) if error.is_io() => return Err(error.into()),
            Err(error) => return response.error(StatusCode::BAD_REQUEST, format_args!("bad JSON: {error}")),
        };
        let mut store = self.store.lock();
        store.last_item += 1;
        let id = store.last_item;
        item["id"] = json!(id);
        store.items.insert(id, item.clone());
        store.publish("created", &item);
        drop(store);
        response.set_status(StatusCode::CREATED);
        write_json(response, &item)
    }

    fn get(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        match item_id(request).and_then(|id| self.store.lock().items.get(&id).cloned()) {
            Some(item) => write_json(response, &item),
            None => response.error(StatusCode::NOT_FOUND, "no such item"),
        }
    }

    fn delete(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        let mut store = self.store.lock();
        let Some(item) = item_id(request).and_then(|id| store.items.remove(&id)) else {
            return response.error(StatusCode::NOT_FOUND, "no such item");
        };
        store.publish("deleted", &item);
        response.set_status(StatusCode::NO_CONTENT);
        Ok(())
    }

    fn events(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        let (events, context) = (Chan::new(BACKLOG), request.context());
        let mut store = self.store.lock();
        store.last_subscriber += 1;
        let id = store.last_subscriber;
        store.subscribers.insert(id, events.clone());
        drop(store);
        defer! { self.store.lock().subscribers.remove(&id); }

        response.headers_mut().insert("content-type", HeaderValue::from_static("text/event-stream"));
        loop {
            response.flush()?;
            select! {
                recv(events) -> event => match event {
                    Some(event) => response.write_all(event.as_bytes())?,
                    None => return Ok(()),
                },
                recv(context.done()) => return Ok(()),
                // A shutdown waits for handlers, and this one would never end.
                recv(self.stopping.done()) => return Ok(()),
            }
        }
    }
}

fn item_id(request: &Request) -> Option<u64> {
    request.path_value("id")?.parse().ok()
}

fn write_json(response: &mut ResponseWriter, value: &Value) -> io::Result<()> {
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
    writeln!(response, "{value}")
}

/// Holds little of the body at a time, so it needs no limit.
fn echo(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    request.body_mut().set_limit(None);
    io::copy(request.body_mut(), response).map(drop)
}

fn logged(next: impl Handler) -> impl Handler {
    handler_fn(move |response, request| {
        let start = time::now();
        let result = next.serve(response, request);
        let outcome = result.as_ref().map_or_else(ToString::to_string, |()| response.status().to_string());
        eprintln!("{} {}: {outcome} in {:.1?}", request.method(), request.uri(), time::since(start));
        result
    })
}

fn routes(app: &Arc<App>) -> Mux {
    let bound = |method: fn(&App, &mut ResponseWriter, &mut Request) -> io::Result<()>| {
        let app = app.clone();
        handler_fn(move |response, request| method(&app, response, request))
    };
    let mut mux = Mux::new();
    mux.handle("GET /items", bound(App::list))
        .handle("POST /items", bound(App::create))
        .handle("GET /items/{id}", bound(App::get))
        .handle("DELETE /items/{id}", bound(App::delete))
        .handle("GET /events", bound(App::events))
        .handle("/echo", echo)
        .handle_fn("GET /{$}", |response, request| writeln!(response, "Hello over {:?}", request.version()));
    mux
}

fn listen(arguments: &[String]) -> io::Result<AnyListener> {
    match arguments {
        [] => net::listen("tcp", DEFAULT_ADDRESS),
        [address] => net::listen("tcp", address),
        #[cfg(feature = "tls")]
        [address, certificate, key] => {
            use net::tls::{Identity, ServerConfig, TlsListener};
            let config = ServerConfig::new(&Identity::from_pem_files(certificate, key)?).with_alpn(["h2", "http/1.1"]);
            Ok(AnyListener::new(TlsListener::new(net::listen("tcp", address)?, &config)))
        }
        _ => Err(io::Error::other("usage: http_server [ADDRESS [CERTIFICATE KEY]], the files with the feature `tls`")),
    }
}

fn serve(arguments: &[String]) -> io::Result<()> {
    let (stopping, _cancel) = signal::notify_context(&Context::background(), &[Signal::Interrupt, Signal::Terminate])?;
    let listener = listen(arguments)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");

    let server = Server::new(logged(routes(&Arc::new(App { store: Mutex::default(), stopping: stopping.clone() }))));
    let stoppable = server.clone();
    let shutdown = go(move || {
        stopping.done().recv();
        let (grace, _cancel) = Context::background().with_timeout(SHUTDOWN_GRACE);
        stoppable.shutdown(&grace)
    });
    server.serve(listener)?;
    shutdown.join().expect("a shutdown does not panic")
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(&arguments))) else { return ExitCode::SUCCESS };
    eprintln!("http_server: {error}");
    ExitCode::FAILURE
}
