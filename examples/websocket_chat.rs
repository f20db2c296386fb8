//! A WebSocket chat room: one hub, and a read pump and a write pump for each client.
//!
//! `cargo run --release --features http --example websocket_chat [ADDRESS]`, and then open
//! `http://127.0.0.1:8080` in two tabs.

use gopark::http::{Mux, Request, RequestExt, ResponseWriter, Server, StatusCode};
use gopark::net::{self, AnyConn};
use gopark::time::{self, Ticker};
use gopark::{Chan, Runtime, defer, go, select};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const MAX_MESSAGE: usize = 64 * 1024;
/// How many messages a client may fall behind before it is dropped.
const BACKLOG: usize = 256;
const WRITE_LIMIT: Duration = Duration::from_secs(10);
const PING_PERIOD: Duration = Duration::from_secs(30);
/// A live client answers pings, so it is never silent for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(70);

const PAGE: &str = r#"<!doctype html><title>Chat</title><pre id=log></pre><input id=line autofocus>
<script>
const socket = new WebSocket(`ws://${location.host}/ws`);
socket.onmessage = event => log.append(event.data + "\n");
line.onkeydown = event => { if (event.key == "Enter") { socket.send(line.value); line.value = ""; } };
</script>
"#;

enum Event {
    Joined(u64, Chan<Message>),
    Said(u64, String),
    Left(u64),
}

/// Owns the room, so that nothing needs a lock.
fn hub(events: Chan<Event>) {
    let mut outboxes = BTreeMap::new();
    for event in &events {
        let line = match event {
            Event::Joined(id, outbox) => {
                outboxes.insert(id, outbox);
                format!("guest {id} joined")
            }
            Event::Said(id, text) => format!("guest {id}: {text}"),
            Event::Left(id) => {
                outboxes.remove(&id);
                format!("guest {id} left")
            }
        };
        let message = Message::text(line);
        for outbox in outboxes.values() {
            if outbox.try_send(message.clone()).is_err() {
                outbox.close();
            }
        }
    }
}

fn join(hub: &Chan<Event>, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    static GUESTS: AtomicU64 = AtomicU64::new(1);
    // A browser lets any site open a WebSocket, and says here which one did.
    let origin = request.headers().get("origin").map(|origin| origin.to_str().ok()?.split("://").nth(1));
    if origin.is_some_and(|origin| origin != request.host()) {
        return response.error(StatusCode::FORBIDDEN, "the page is from another site");
    }
    let accept = match create_response_with_body(request, || ()) {
        Ok(accept) => accept,
        Err(error) => return response.error(StatusCode::BAD_REQUEST, error),
    };
    response.set_status(accept.status());
    *response.headers_mut() = accept.headers().clone();
    let conn = response.hijack()?;

    let (id, outbox) = (GUESTS.fetch_add(1, Relaxed), Chan::new(BACKLOG));
    let (writing, messages) = (conn.clone(), outbox.clone());
    go(move || drop(write_pump(writing, &messages)));
    let _ = hub.send(Event::Joined(id, outbox.clone()));
    // However it ends, the client has left.
    let _ = read_pump(conn, &outbox, |text| drop(hub.send(Event::Said(id, text))));
    outbox.close();
    let _ = hub.send(Event::Left(id));
    Ok(())
}

fn read_pump(conn: AnyConn, outbox: &Chan<Message>, say: impl Fn(String)) -> tungstenite::Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(4096);
    let config = config.max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    let mut socket = WebSocket::from_raw_socket(ReadOnly(conn.clone()), Role::Server, Some(config));
    loop {
        conn.set_read_deadline(Some(time::now() + SILENCE_LIMIT))?;
        match socket.read()? {
            Message::Text(text) => say(text.to_string()),
            Message::Ping(data) => drop(outbox.try_send(Message::Pong(data))),
            Message::Close(_) => return Ok(()),
            _ => {}
        }
    }
}

fn write_pump(conn: AnyConn, outbox: &Chan<Message>) -> tungstenite::Result<()> {
    // This also ends the read pump.
    defer! { let _ = conn.close(); }
    let config = WebSocketConfig::default().read_buffer_size(0);
    let (mut socket, pings) = (WebSocket::from_raw_socket(&conn, Role::Server, Some(config)), Ticker::new(PING_PERIOD));
    loop {
        let message = select! {
            recv(outbox) -> message => message,
            recv(pings.chan()) => Some(Message::Ping(Default::default())),
        };
        conn.set_write_deadline(Some(time::now() + WRITE_LIMIT))?;
        match message {
            Some(message) => socket.send(message)?,
            None => return socket.close(None),
        }
    }
}

/// tungstenite answers pings and closes as it reads. This drops those answers, so that only the write pump writes.
struct ReadOnly(AnyConn);

impl Read for ReadOnly {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for ReadOnly {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn serve(address: &str) -> io::Result<()> {
    let listener = net::listen("tcp", address)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");

    let events = Chan::new(0);
    let inbox = events.clone();
    go(move || hub(inbox));
    let mut mux = Mux::new();
    mux.handle_fn("GET /ws", move |response, request| join(&events, response, request));
    mux.handle_fn("GET /{$}", |response, _| {
        response.headers_mut().insert("content-type", gopark::http::HeaderValue::from_static("text/html"));
        response.write_all(PAGE.as_bytes())
    });
    Server::new(mux).serve(listener)
}

fn main() -> ExitCode {
    let address = std::env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(&address))) else { return ExitCode::SUCCESS };
    eprintln!("websocket_chat: cannot serve on {address:?}: {error}");
    ExitCode::FAILURE
}
