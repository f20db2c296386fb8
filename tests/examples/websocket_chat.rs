//! `websocket_chat`.

use crate::launch::{Server, example};
use crate::support::watchdog;
use std::net::TcpStream;
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

fn join(server: &Server, origin: &str) -> Result<WebSocket<TcpStream>, String> {
    let request = ClientRequestBuilder::new("ws://chat/ws".parse().unwrap()).with_header("Origin", origin);
    let joined = tungstenite::client(request, TcpStream::connect(server.address).unwrap());
    joined.map(|(socket, _)| socket).map_err(|error| error.to_string())
}

#[test]
fn guests_hear_each_other_come_speak_and_go() {
    let server = Server::start(example("websocket_chat").env("GOPARK_DEBUG", "tlscheck=1"));
    watchdog(|| {
        let hears = |socket: &mut WebSocket<_>, text: &str| assert_eq!(socket.read().unwrap(), Message::text(text));
        assert!(join(&server, "http://elsewhere").unwrap_err().contains("403"));
        let mut first = join(&server, "http://chat").unwrap();
        hears(&mut first, "guest 1 joined");
        let mut second = join(&server, "http://chat").unwrap();
        second.send(Message::text("hello")).unwrap();
        for socket in [&mut first, &mut second] {
            hears(socket, "guest 2 joined");
            hears(socket, "guest 2: hello");
        }

        second.send(Message::Ping("there?".into())).unwrap();
        assert_eq!(second.read().unwrap(), Message::Pong("there?".into()));
        second.close(None).unwrap();
        assert!(second.read().unwrap().is_close());
        hears(&mut first, "guest 2 left");
    });
}
