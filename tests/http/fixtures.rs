//! A server on loopback, and a client that shows the bytes on the wire.

use gopark::http::{Client, HeaderValue, Request, ResponseWriter, Server, StatusCode, test};
use gopark::net::{AnyConn, Listener, SocketAddr, TcpListener, TcpStream};
use gopark::{Chan, JoinHandle, go, goroutine_local};
use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

/// For a time-out that the test waits for.
pub const SOON: Duration = Duration::from_millis(30);

pub struct Running {
    pub server: Server,
    pub address: SocketAddr,
    /// What the server reported.
    pub errors: Chan<String>,
    pub serving: JoinHandle<io::Result<()>>,
}

/// A server with no time-outs, so that only the one that a test sets can end its wait.
pub fn server(handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static) -> Server {
    Server::new(handler).header_timeout(None).idle_timeout(None).stall_timeout(None)
}

pub fn start(server: Server) -> Running {
    start_with(server, |listener| listener)
}

pub fn start_with<L: Listener>(server: Server, wrap: fn(TcpListener) -> L) -> Running {
    let (listener, errors) = (TcpListener::bind("127.0.0.1:0").unwrap(), Chan::new(100));
    let reports = errors.clone();
    let server = server.on_error(move |error| drop(reports.try_send(error.to_string())));
    let address = listener.local_addr().unwrap();
    Running { address, errors, serving: keep_serving(server.clone(), wrap(listener)), server }
}

/// Serves until the calling goroutine ends, and so leaves nothing over.
pub fn keep_serving(server: Server, listener: impl Listener) -> JoinHandle<io::Result<()>> {
    struct Closes(Server);
    impl Drop for Closes {
        fn drop(&mut self) {
            self.0.close();
        }
    }
    goroutine_local!(static SERVERS: RefCell<Vec<Closes>> = RefCell::default());
    SERVERS.with(|servers| servers.borrow_mut().push(Closes(server.clone())));
    go(move || server.serve(listener))
}

impl Running {
    pub fn connect(&self) -> Wire {
        Wire::new(AnyConn::new(TcpStream::connect(self.address).unwrap()))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.connect().send(get(path)).reply()
    }
}

pub fn hello(response: &mut ResponseWriter, _: &mut Request) -> io::Result<()> {
    response.write_all(b"hello")
}

pub fn set(response: &mut ResponseWriter, name: &'static str, value: &'static str) {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
}

/// Switches to a protocol that echoes.
pub fn echo_upgrade(response: &mut ResponseWriter, _: &mut Request) -> io::Result<()> {
    response.set_status(StatusCode::SWITCHING_PROTOCOLS);
    set(response, "connection", "upgrade");
    set(response, "upgrade", "echo");
    let conn = response.hijack()?;
    io::copy(&mut &conn, &mut &conn).map(drop)
}

/// A client for HTTP/1.1, and one for HTTP/2.
pub fn both(server: &test::Server) -> [Client; 2] {
    [server.client(), server.client().unencrypted_http2(true)]
}

/// Answers with the body, once it has all come.
pub fn collect(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
    let mut body = Vec::new();
    request.body_mut().read_to_end(&mut body)?;
    response.write_all(&body)
}

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")
}

/// The head of a POST, with these header lines.
pub fn post(headers: &str) -> String {
    format!("POST / HTTP/1.1\r\nhost: test\r\n{headers}\r\n\r\n")
}

/// Bytes in which a lost, repeated or misplaced piece shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat(length / 251 + 1)[..length].to_vec()
}

pub struct Wire {
    pub conn: AnyConn,
    pub reader: BufReader<AnyConn>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    lines: Vec<String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn with_body(self, body: String) -> Reply {
        Reply { body: body.into(), ..self }
    }

    pub fn text(&self) -> (u16, &str) {
        (self.status, str::from_utf8(&self.body).unwrap())
    }
}

impl Wire {
    pub fn new(conn: AnyConn) -> Wire {
        Wire { reader: BufReader::new(conn.clone()), conn }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Wire {
        self.conn.write_all(bytes.as_ref()).unwrap();
        self
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        line.strip_suffix("\r\n").unwrap_or_else(|| panic!("the stream ended with {line:?}")).into()
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.reader.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub fn head(&mut self) -> Reply {
        let status = self.line()[9..12].parse().unwrap();
        let lines = std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty()).collect();
        Reply { status, lines, body: Vec::new() }
    }

    pub fn chunk(&mut self) -> Vec<u8> {
        let size = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.bytes(size);
        assert_eq!(self.line(), "");
        chunk
    }

    pub fn reply(&mut self) -> Reply {
        let head = self.head();
        let body = match head.header("content-length") {
            Some(length) => self.bytes(length.parse().unwrap()),
            None => {
                Vec::from_iter(std::iter::repeat_with(|| self.chunk()).take_while(|chunk| !chunk.is_empty())).concat()
            }
        };
        Reply { body, ..head }
    }

    /// What comes before the server closes or resets the connection.
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        let _ = self.reader.read_to_end(&mut rest);
        String::from_utf8_lossy(&rest).into()
    }
}
