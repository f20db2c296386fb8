//! `http_server`.

use crate::launch::{Server, example};
use crate::support::watchdog;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread;

fn start() -> Server {
    Server::start(example("http_server").env("GOPARK_DEBUG", "tlscheck=1").stderr(Stdio::null()))
}

/// HTTP/1.0, so that a body of any length comes without chunks.
fn send_head(server: &Server, line: &str, length: usize) -> TcpStream {
    let mut conn = TcpStream::connect(server.address).unwrap();
    conn.write_all(format!("{line} HTTP/1.0\r\ncontent-length: {length}\r\n\r\n").as_bytes()).unwrap();
    conn
}

fn read_head(conn: TcpStream) -> (u16, BufReader<TcpStream>) {
    let mut reader = BufReader::new(conn);
    let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    (head[0][9..12].parse().unwrap(), reader)
}

fn ask(server: &Server, line: &str, body: &str) -> String {
    let mut conn = send_head(server, line, body.len());
    conn.write_all(body.as_bytes()).unwrap();
    let (status, reader) = read_head(conn);
    format!("{status} {}", io::read_to_string(reader).unwrap().trim_end())
}

#[test]
fn it_keeps_items_streams_events_and_stops_on_a_signal() {
    let mut server = start();
    watchdog(|| {
        let (_, events) = read_head(send_head(&server, "GET /events", 0));
        let item = r#"{"id":1,"name":"gopher"}"#;
        assert_eq!(ask(&server, "POST /items", r#"{"name": "gopher"}"#), format!("201 {item}"));
        assert_eq!(ask(&server, "GET /items/1", ""), format!("200 {item}"));
        assert_eq!(ask(&server, "GET /items", ""), format!("200 [{item}]"));
        assert!(ask(&server, "POST /items", "{").starts_with("400 bad JSON"));
        assert_eq!(read_head(send_head(&server, "POST /items", 11 << 20)).0, 413);
        assert_eq!(ask(&server, "DELETE /items/1", ""), "204 ");
        assert_eq!(ask(&server, "GET /items/1", ""), "404 no such item");

        let mut lines = events.lines().map(Result::unwrap);
        let data = format!("data: {item}");
        assert_eq!(Vec::from_iter(lines.by_ref().take(6)), ["event: created", &data, "", "event: deleted", &data, ""]);
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(server.child.id() as i32, libc::SIGTERM) }, 0);
        assert_eq!(lines.count(), 0);
        assert!(server.child.wait().unwrap().success());
    });
}

#[test]
fn it_echoes_30_megabytes() {
    let server = start();
    watchdog(|| {
        let (body, mut echoed) = (Vec::from_iter(0..251).repeat(120_000), Vec::new());
        let conn = send_head(&server, "POST /echo", body.len());
        thread::scope(|scope| {
            scope.spawn(|| (&conn).write_all(&body).unwrap());
            read_head(conn.try_clone().unwrap()).1.read_to_end(&mut echoed).unwrap();
        });
        assert!(echoed == body);
    });
}
