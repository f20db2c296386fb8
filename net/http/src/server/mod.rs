//! The server.
//!
//! Every connection starts in `http1`, where handlers run on the connection's own goroutine. One that sends HTTP/2's
//! preface moves to `http2`, where each request has a goroutine. Both call the handler through `dispatch`, and give it
//! an `Inflow` to read the body from and an `Outlet` to send the response to.

mod connection;
mod dispatch;
mod exchange;
mod http1;
mod http2;
mod inflow;
mod link;
mod outlet;
mod registry;
mod relief;
mod request;
mod response;

#[cfg(feature = "gzip")]
pub(crate) use http1::number;
pub(crate) use http1::tokens;
pub(crate) use inflow::{Inflow, Piece};
pub use request::RequestExt;
#[cfg(feature = "tls")]
pub use request::TlsState;
pub(crate) use request::{GivenPeer, Route, failure_of, is_secure};
pub use response::{ResponseWriter, Trailers, Wrapper};

use crate::{Handler, Request};
use connection::Connection;
use gopark_net::{Addr, AnyListener, Listener, descriptors_are_scarce, is_shortage};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::sync::{Permit, Semaphore, WaitGroup};
use gopark_runtime::{Handle, background, defer};
use registry::{Accepted, Lists};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const FIRST_BACK_OFF: Duration = Duration::from_millis(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(1);
const SMALLEST_DEFAULT_STACK: usize = if cfg!(debug_assertions) { 1 << 20 } else { 0 };

/// Serves HTTP/1.1 and HTTP/2 on `listener` with the defaults of [`Server`], until it fails or is closed. Parks.
///
/// ```no_run
/// use gopark::{http, net::TcpListener};
/// use std::io::Write;
///
/// http::serve(TcpListener::bind("127.0.0.1:8080")?, |response, request| {
///     writeln!(response, "Hello from {}", request.uri().path())
/// })
/// # ?; std::io::Result::Ok(())
/// ```
///
/// # Panics
/// If the caller is not a goroutine.
#[doc(alias = "ListenAndServe")]
pub fn serve(
    listener: impl Listener,
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<()> {
    Server::new(handler).serve(listener)
}

/// A handler with its time-outs and limits. Clones are shut down together.
///
/// Where a setting takes an `Option`, `None` turns it off.
///
/// These HTTP/1 requests reach no handler. They get a 400 that names the cause, and their connection is closed:
///
/// - One with a malformed head. Its lines may end with a bare LF.
/// - One with several `Host` headers or a malformed one, or under HTTP/1.1 with no host at all.
/// - One whose `Content-Length` is not one number, or comes with a `Transfer-Encoding`.
/// - One with a `Transfer-Encoding` under HTTP/1.0, or with one that does not end with `chunked`. Any other coding
///   before `chunked` gets a 501.
///
/// The server reads on for up to half a second before it closes, so that a reset does not destroy its last response.
///
/// Once seven eighths of the process's descriptors are in use, new connections make room. Up to an eighth of the open
/// ones are closed, from among those that wait for their clients, the longest idle first. One that has made progress
/// within 250 ms is spared, and less than 1 KiB of a body is no progress. When `accept` runs out of descriptors, it
/// waits 5 ms, doubling up to 1 s.
///
/// ```no_run
/// use gopark::http::{Mux, Server};
/// use std::time::Duration;
///
/// let server = Server::new(Mux::new()).read_timeout(Duration::from_secs(30)).max_body_bytes(None);
/// server.serve(gopark::net::TcpListener::bind("127.0.0.1:8080")?)
/// # ?; std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    handler: Arc<dyn Handler>,
    limits: Limits,
    /// A permit for each connection, if they are limited.
    places: Option<Semaphore>,
    base_context: Context,
    on_error: Arc<dyn Fn(&io::Error) + Send + Sync>,
    shutdown: Arc<Shutdown>,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    header_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    stall_timeout: Option<Duration>,
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
    max_header_bytes: usize,
    /// `None` until it is set.
    max_body_bytes: Option<Option<u64>>,
    max_streams: u32,
    /// 0 until it is set, or the runtime is known.
    stack_size: usize,
}

/// The two steps of a shutdown, and what it waits for.
struct Shutdown {
    stopping: (Context, Cancel),
    is_closing: AtomicBool,
    connections: Lists,
    /// The accept loops and the connections.
    tasks: WaitGroup,
}

impl Shutdown {
    /// Tells `connection` what it asks by now, if anything.
    fn apply_to(&self, connection: &Arc<Connection>) {
        if self.is_closing.load(SeqCst) {
            connection.abort();
        } else if self.stopping.0.err().is_some() {
            connection.stop();
        }
    }

    fn begin(&self) {
        self.stopping.1.cancel();
        // One that is listed after this is told by its accept loop.
        self.connections.connections().iter().for_each(|connection| self.apply_to(connection));
    }
}

impl Server {
    /// A server with the default settings. For a closure, see [`handler_fn`](crate::handler_fn).
    pub fn new(handler: impl Handler) -> Server {
        let limits = Limits {
            header_timeout: Some(Duration::from_secs(10)),
            idle_timeout: Some(Duration::from_secs(120)),
            stall_timeout: Some(Duration::from_secs(60)),
            read_timeout: None,
            write_timeout: None,
            max_header_bytes: 64 << 10,
            max_body_bytes: None,
            max_streams: 200,
            stack_size: 0,
        };
        let root = Context::background();
        let shutdown = Arc::new(Shutdown {
            stopping: root.with_cancel(),
            is_closing: AtomicBool::new(false),
            connections: Lists::new(),
            tasks: WaitGroup::new(),
        });
        let (handler, on_error) = (Arc::new(handler), Arc::new(print_error));
        Server { handler, limits, places: None, base_context: root, on_error, shutdown }
    }

    /// How long a request's head may take, from its first byte. On a new connection it runs from the
    /// accept, and so covers a TLS handshake. The default is 10 s.
    #[doc(alias = "ReadHeaderTimeout")]
    pub fn header_timeout(mut self, limit: impl Into<Option<Duration>>) -> Server {
        self.limits.header_timeout = limit.into();
        self
    }

    /// How long a connection is kept with no request. The default is 120 s.
    ///
    /// What HTTP/2 still has buffered when the last handler returns has this time, and then the stall time-out, in
    /// which to leave.
    pub fn idle_timeout(mut self, limit: impl Into<Option<Duration>>) -> Server {
        self.limits.idle_timeout = limit.into();
        self
    }

    /// How long one read of a body, or one write of a response, may wait for the client. The default is 60 s.
    pub fn stall_timeout(mut self, limit: impl Into<Option<Duration>>) -> Server {
        self.limits.stall_timeout = limit.into();
        self
    }

    /// How long after its head a request's body may be read. By default there is no limit.
    pub fn read_timeout(mut self, limit: impl Into<Option<Duration>>) -> Server {
        self.limits.read_timeout = limit.into();
        self
    }

    /// How long after a request's head its response may be written. By default there is no limit.
    pub fn write_timeout(mut self, limit: impl Into<Option<Duration>>) -> Server {
        self.limits.write_timeout = limit.into();
        self
    }

    /// The largest head of a request. A larger one gets a 431. The default is 64 KiB.
    /// Under HTTP/1 a head may also have only 1,000 fields.
    pub fn max_header_bytes(mut self, bytes: usize) -> Server {
        self.limits.max_header_bytes = bytes;
        self
    }

    /// The largest body of a request, unless its handler calls [`Body::set_limit`](crate::Body::set_limit).
    /// The default is 10 MiB, and does not apply to what a [`ReverseProxy`](crate::ReverseProxy) passes on.
    pub fn max_body_bytes(mut self, bytes: impl Into<Option<u64>>) -> Server {
        self.limits.max_body_bytes = Some(bytes.into());
        self
    }

    /// How many requests an HTTP/2 client may have open on one connection. The default is 200.
    ///
    /// Each stream may receive an equal share of 64 MiB ahead of its handler, from 64 KiB to 1 MiB, so one that is not
    /// read holds up no other. A handler may outlive its stream's reset, or a response that it has flushed whole. When
    /// a connection has four times this many handlers, further requests get a 503.
    ///
    /// # Panics
    /// If `streams` is 0.
    pub fn max_concurrent_streams(mut self, streams: u32) -> Server {
        assert!(streams > 0, "max_concurrent_streams must be at least 1");
        self.limits.max_streams = streams;
        self
    }

    /// How many connections are served at once, on all listeners. By default only descriptors limit them.
    ///
    /// Further clients wait, and connections that have had no request under way for 250 ms make room for them.
    /// A hijacked connection does not count.
    ///
    /// # Panics
    /// If `count` is 0.
    #[doc(alias = "LimitListener")]
    pub fn max_connections(mut self, count: impl Into<Option<usize>>) -> Server {
        let count = count.into();
        assert!(count != Some(0), "max_connections must be at least 1");
        self.places = count.map(Semaphore::new);
        self
    }

    /// The size of the stacks that handlers run on. The default is the runtime's, and in a debug build at least 1 MiB,
    /// since unoptimised code such as `flate2`'s copies large values from frame to frame.
    ///
    /// # Panics
    /// If it is not from 16 KiB to 1 GiB.
    pub fn stack_size(mut self, bytes: usize) -> Server {
        self.limits.stack_size = background::checked_stack_size(bytes).unwrap_or_else(|error| panic!("{error}"));
        self
    }

    /// The parent of every request's context.
    pub fn base_context(mut self, context: &Context) -> Server {
        self.base_context = context.clone();
        self
    }

    /// What to do with the errors that have nobody to go to: those of handlers, of `accept` and of TLS handshakes, and
    /// a header or trailer that was set too late. By default they go to standard error. A handler's error is not
    /// reported if it is answered with a 4xx, or once the client has left.
    #[doc(alias = "ErrorLog")]
    pub fn on_error(mut self, report: impl Fn(&io::Error) + Send + Sync + 'static) -> Server {
        self.on_error = Arc::new(report);
        self
    }

    /// Serves the connections of `listener`. It may be called for several listeners at once. Parks.
    ///
    /// It returns `Ok` when a shutdown has *finished*, so `main` may end then. It returns an error if the
    /// listener fails for good or is closed, and the connections that it accepted go on.
    ///
    /// # Panics
    /// If the caller is not a goroutine.
    pub fn serve(&self, listener: impl Listener) -> io::Result<()> {
        self.accept_until_stopped(AnyListener::new(listener))?;
        self.shutdown.tasks.wait();
        Ok(())
    }

    fn accept_until_stopped(&self, listener: AnyListener) -> io::Result<()> {
        let runtime = Handle::current().expect("an HTTP server must run on a goroutine: see `Runtime::run`");
        let (Shutdown { stopping: (stopping, _), tasks, .. }, server) = (&*self.shutdown, self.on(&runtime));
        // While this is counted, a shutdown cannot miss a connection that has just been accepted.
        tasks.add(1);
        defer! { tasks.done() }
        let _closes = stopping.close_on_done(&listener);
        let (accepted, mut back_off) = (Accepted::new(&self.shutdown.connections), FIRST_BACK_OFF);
        relief::stand_by();
        loop {
            // More connections would only take the stacks that others are waiting for.
            while server.is_short_of_stacks(&runtime) && stopping.sleep(FIRST_BACK_OFF).is_ok() {}
            match listener.accept() {
                Ok((conn, peer)) => {
                    let Ok(place) = self.find_place() else { return Ok(()) };
                    let connection = Connection::new(server.clone(), accepted.clone(), conn, peer, place);
                    accepted.add(&connection);
                    self.shutdown.apply_to(&connection);
                    connection.go(http1::serve_new);
                    if descriptors_are_scarce() {
                        registry::close_idlest();
                    }
                    back_off = FIRST_BACK_OFF;
                }
                Err(_) if stopping.err().is_some() => return Ok(()),
                Err(error) if is_temporary(&error) => {
                    if is_shortage(&error) {
                        registry::close_idlest();
                    }
                    let message = format!("cannot accept: {error}; trying again in {back_off:?}");
                    (self.on_error)(&io::Error::new(error.kind(), message));
                    let _ = stopping.sleep(back_off);
                    back_off = (back_off * 2).min(LONGEST_BACK_OFF);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Parks until another connection may be served, or the server stops.
    fn find_place(&self) -> io::Result<Option<Permit>> {
        let (Some(places), (stopping, _)) = (&self.places, &self.shutdown.stopping) else { return Ok(None) };
        let mut place = places.try_acquire();
        while place.is_none() {
            stopping.check()?;
            self.shutdown.connections.stop_unused();
            // By then more connections may have been unused for long enough.
            let (patience, _cancel) = stopping.with_timeout(registry::SHORTEST_IDLENESS);
            place = places.acquire_context(&patience, 1).ok();
        }
        Ok(place)
    }

    /// The copy that the connections of one listener share.
    fn on(&self, runtime: &Handle) -> Arc<Server> {
        let mut server = self.clone();
        if server.limits.stack_size == 0 {
            server.limits.stack_size = background::usual_stack_size(runtime).max(SMALLEST_DEFAULT_STACK);
        }
        Arc::new(server)
    }

    fn is_short_of_stacks(&self, runtime: &Handle) -> bool {
        background::is_short_of_stacks(runtime, self.limits.stack_size.max(background::usual_stack_size(runtime)))
    }

    /// Closes the listeners and the idle connections, and parks until the requests under way have been answered.
    ///
    /// If `context` ends first, this does what [`Server::close`] does and returns the context's error.
    /// Hijacked connections are left alone. The server cannot be used again.
    /// An idle HTTP/2 client has a second to answer the ping that follows its GOAWAY.
    pub fn shutdown(&self, context: &Context) -> io::Result<()> {
        self.shutdown.begin();
        let server = self.clone();
        let closes = context.on_done(move || server.close());
        self.shutdown.tasks.wait();
        if closes.stop() { Ok(()) } else { Ok(context.check()?) }
    }

    /// Closes the listeners and the connections at once, which ends the contexts of their requests. It
    /// does not wait for handlers, and leaves hijacked connections alone.
    /// A TLS client that is not reading has half a second to take its close_notify.
    pub fn close(&self) {
        self.shutdown.is_closing.store(true, SeqCst);
        self.shutdown.begin();
    }

    fn report(&self, subject: impl fmt::Display, peer: &Addr, error: &io::Error) {
        (self.on_error)(&io::Error::new(error.kind(), format!("{subject} from {peer}: {error}")));
    }
}

/// Whether `accept` may work later. The system's errors do pass, a lack of descriptors above all,
/// except the one for a socket that is not listening.
fn is_temporary(error: &io::Error) -> bool {
    match error.kind() {
        ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted => true,
        kind => kind != ErrorKind::InvalidInput && error.raw_os_error().is_some(),
    }
}

fn print_error(error: &io::Error) {
    background::report(format_args!("http: {error}"));
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("limits", &self.limits).finish_non_exhaustive()
    }
}
