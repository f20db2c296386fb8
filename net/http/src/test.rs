//! For testing handlers and clients, as Go's `httptest` is.
//!
//! ```
//! use gopark::http::{Request, RequestExt, ResponseWriter, test};
//! use std::io::{self, Write};
//!
//! fn greet(response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
//!     write!(response, "hello {}", request.path_value("name").unwrap_or("stranger"))
//! }
//!
//! let mut request = test::request("GET /people/ada").path_value("name", "Ada").build();
//! assert_eq!(ResponseWriter::record(&greet, &mut request)?.body(), b"hello Ada");
//!
//! let server = test::Server::in_memory(greet)?;
//! let response = server.client().get(&server.url("/"))?;
//! assert_eq!(io::read_to_string(response.into_body())?, "hello stranger");
//! # io::Result::Ok(())
//! ```

use crate::server::{GivenPeer, Route};
use crate::{Body, Client, Handler, HeaderName, HeaderValue, Request, RequestExt, header};
use gopark_net::{Addr, AnyConn, Conn, Listener, SocketAddr, TcpListener, buffered_pipe, closed_error};
use gopark_runtime::context::Context;
use gopark_runtime::{Chan, background};
use std::io::{self, ErrorKind};

/// As much as a socket might buffer.
const PIPE_SIZE: usize = 64 << 10;
const BACKLOG: usize = 4096;

/// A running server, with a client for it. Dropping it closes the server.
///
/// It runs on the caller's runtime, or on the background one if the caller is a plain thread.
#[derive(Debug)]
#[doc(alias = "NewServer")]
pub struct Server {
    server: crate::Server,
    origin: String,
    client: Client,
}

impl Server {
    /// Serves a handler, or a [`Server`](crate::Server) with its settings, on a free port of 127.0.0.1.
    pub fn new(server: impl Into<crate::Server>) -> io::Result<Server> {
        let listener = TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
        Server::start(server.into(), format!("http://{}", listener.local_addr()?), listener, Client::new())
    }

    /// Like [`Server::new`], but with no socket, so it also works in a simulation. Its client reaches it by any host's name.
    pub fn in_memory(server: impl Into<crate::Server>) -> io::Result<Server> {
        let arrivals = Chan::new(BACKLOG);
        let listener = Memory(arrivals.clone());
        let client = Client::new().dial_with(move |_, _| {
            let (near, far) = buffered_pipe(PIPE_SIZE);
            arrivals.try_send(AnyConn::new(far)).map_err(|_| ErrorKind::ConnectionRefused)?;
            Ok(AnyConn::new(near))
        });
        Server::start(server.into(), "http://server.test".into(), listener, client)
    }

    fn start(server: crate::Server, origin: String, listener: impl Listener, client: Client) -> io::Result<Server> {
        let serving = server.clone();
        background::beside_caller()?.go(move || serving.serve(listener));
        Ok(Server { server, origin, client })
    }

    /// The URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// A client that reaches this server.
    pub fn client(&self) -> Client {
        self.client.clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.server.close();
    }
}

impl<H: Handler> From<H> for crate::Server {
    fn from(handler: H) -> crate::Server {
        crate::Server::new(handler)
    }
}

struct Memory(Chan<AnyConn>);

impl Listener for Memory {
    fn accept(&self) -> io::Result<(AnyConn, Addr)> {
        let conn = self.0.recv().ok_or_else(closed_error)?;
        conn.peer_addr().map(|peer| (conn, peer))
    }

    fn close(&self) -> io::Result<()> {
        self.0.close();
        self.0.iter().for_each(drop);
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Addr> {
        Conn::local_addr(&buffered_pipe(PIPE_SIZE).0)
    }
}

/// Starts a request as a handler would get it, from a method and a target such as `POST /items?draft=1`.
///
/// Its host is `server.test` and its peer 192.0.2.1:1234, until they are set.
///
/// # Panics
/// If `line` is not of that form.
#[track_caller]
#[doc(alias = "NewRequest")]
pub fn request(line: &str) -> RequestBuilder {
    let (method, target) = line.trim().split_once(' ').expect("a request starts with a method, a space and a target");
    let mut request = Request::default();
    *request.method_mut() = method.to_ascii_uppercase().parse().expect("a method is a token");
    *request.uri_mut() = target.trim().parse().expect("a target is a path or a URL, with its spaces escaped");
    RequestBuilder(request).peer(SocketAddr::from(([192, 0, 2, 1], 1234)))
}

/// What [`request`] gives.
#[derive(Debug)]
#[must_use]
pub struct RequestBuilder(Request);

impl RequestBuilder {
    /// Adds a header field.
    ///
    /// # Panics
    /// If it is malformed.
    #[track_caller]
    pub fn header(mut self, name: &str, value: &str) -> RequestBuilder {
        let name = HeaderName::try_from(name).expect("a header's name is a token");
        self.0.headers_mut().append(name, value.parse().expect("a header's value has no control characters"));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Body>) -> RequestBuilder {
        *self.0.body_mut() = body.into();
        self
    }

    /// Sets what [`RequestExt::peer_addr`] gives.
    pub fn peer(mut self, peer: impl Into<Addr>) -> RequestBuilder {
        self.0.extensions_mut().insert(GivenPeer(peer.into()));
        self
    }

    /// Sets what [`RequestExt::context`] gives.
    pub fn context(mut self, context: &Context) -> RequestBuilder {
        self.0.set_context(context.clone());
        self
    }

    /// Sets what [`RequestExt::path_value`] gives for `name`, for a handler that is called with no mux.
    #[doc(alias = "SetPathValue")]
    pub fn path_value(mut self, name: &str, value: &str) -> RequestBuilder {
        self.0.extensions_mut().get_or_insert_default::<Route>().values.insert(0, (name.into(), value.into()));
        self
    }

    /// The request, for [`ResponseWriter::record`](crate::ResponseWriter::record).
    pub fn build(mut self) -> Request {
        self.0.headers_mut().entry(header::HOST).or_insert(HeaderValue::from_static("server.test"));
        self.0
    }
}
