//! Making a connection, and handing it to hyper.

use super::checkout::{Host, Key};
use super::proxies::{Proxies, Proxy};
use super::streams::Streams;
use super::target::Origin;
use super::task::{Clock, Tasks, io_error, wait};
use super::upload::Upload;
use crate::transport::{Allowance, Transport};
#[cfg(feature = "tls")]
use gopark_net::tls::{ClientConfig, TlsStream};
use gopark_net::{AnyConn, Dialer};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::fd::explain;
use gopark_runtime::{Handle, JoinHandle, background};
use hyper::client::conn::{http1, http2};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// The most that the head of a response may take.
const LARGEST_HEAD: usize = 256 * 1024;
const MOST_HEADERS: usize = 1000;
/// How far an HTTP/2 server may send ahead of the reader of one response.
const STREAM_WINDOW: u32 = 1 << 20;
/// Once unread responses have filled it, no other can arrive. Few servers allow that many streams.
const CONNECTION_WINDOW: u32 = 256 * STREAM_WINDOW;
/// gRPC's messages are often tiny, and `h2` may spend half the connection's window on keeping unread ones apart.
const GRPC_WINDOWS: (u32, u32) = (64 << 10, 1 << 30);
/// What a server may send with no content, beyond what hyper may have read ahead. Under HTTP/2 that includes the
/// rest of responses that have been dropped.
const MOST_FRAMING: usize = 512 << 10;
const MOST_HTTP2_FRAMING: usize = 16 << 20;

const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// gRPC servers hang up on a client that pings more than once in five minutes.
const GRPC_PING_INTERVAL: Duration = Duration::from_secs(360);

/// What a request needs of its connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Any,
    /// HTTP/2.
    Grpc,
    /// HTTP/1, and for this request alone.
    Upgrade,
}

type Dial = dyn Fn(&Context, &str) -> io::Result<AnyConn> + Send + Sync;

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) timeout: Option<Duration>,
    pub(super) dial: Option<Arc<Dial>>,
    pub(super) unencrypted_http2: bool,
    pub(super) ping_interval: Option<Duration>,
    pub(super) proxies: Arc<Proxies>,
    /// If it is not given, it is made from the system's roots when it is first needed.
    #[cfg(feature = "tls")]
    pub(super) tls: Arc<std::sync::OnceLock<ClientConfig>>,
}

/// A handle to a connection. Dropping the last one closes it, whatever it is doing.
pub(super) struct Link {
    pub(super) sender: Sender,
    /// Whether the last request's body may still be going out, or its response's coming in.
    pub(super) may_be_busy: bool,
    pub(super) is_reusable: bool,
    pub(super) state: Arc<LinkState>,
}

pub(super) enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

pub(super) struct LinkState {
    pub(super) key: Key,
    /// The proxy that it leads to, if that is sent whole URLs.
    pub(super) forwarder: Option<Proxy>,
    _host: Arc<Host>,
    pub(super) allowance: Arc<Allowance>,
    pub(super) streams: Arc<Streams>,
    pub(super) runtime: Handle,
    driver: JoinHandle<()>,
    _stop_tasks: Cancel,
}

impl Link {
    /// Another handle, if the connection carries many requests at once.
    pub(super) fn share(&self) -> Option<Link> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Link { sender: Sender::Http2(sender.clone()), state: self.state.clone(), ..*self })
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    /// For the start of a request.
    pub(super) fn renew_allowance(&self) {
        let LinkState { allowance, streams, .. } = &*self.state;
        match self.sender {
            Sender::Http1(_) => allowance.renew(2 * LARGEST_HEAD + MOST_FRAMING),
            Sender::Http2(_) => {
                streams.with_open(|open| allowance.renew(2 * open * STREAM_WINDOW as usize + MOST_HTTP2_FRAMING))
            }
        }
    }

    pub(super) fn is(&self, other: &Link) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }

    pub(super) fn is_dead(&self) -> bool {
        // hyper cannot tell that a goroutine was abandoned with its simulation.
        self.state.driver.is_finished()
            || match &self.sender {
                Sender::Http1(sender) => sender.is_closed(),
                Sender::Http2(sender) => sender.is_closed(),
            }
    }
}

impl Default for Connector {
    fn default() -> Connector {
        Connector {
            timeout: Some(Duration::from_secs(30)),
            dial: None,
            unencrypted_http2: false,
            ping_interval: Some(Duration::from_secs(15)),
            proxies: Arc::new(Proxies::from_environment()),
            #[cfg(feature = "tls")]
            tls: Arc::default(),
        }
    }
}

impl Connector {
    pub(super) fn may_speak_http2(&self, (origin, purpose, _): &Key) -> bool {
        *purpose == Purpose::Grpc || *purpose == Purpose::Any && (origin.is_secure || self.unencrypted_http2)
    }

    /// Parks.
    pub(super) fn connect(&self, context: &Context, key: &Key, _host: Arc<Host>) -> io::Result<Link> {
        let (origin, purpose, _) = key;
        if origin.is_secure && !cfg!(feature = "tls") {
            return Err(no_tls());
        }
        let (proxy, may_speak_http2) = (self.proxies.find(origin)?, self.may_speak_http2(key));
        let forwarder = proxy.filter(|_| *purpose == Purpose::Any && !may_speak_http2).cloned();
        let conn = match proxy {
            Some(proxy) => self
                .dial_proxy(context, proxy, forwarder.is_none().then_some(origin))
                .map_err(|cause| explain(format!("the proxy {}:{}", proxy.origin.host, proxy.origin.port), cause))?,
            None => self.dial(context, origin)?,
        };
        let (conn, is_http2) = if origin.is_secure {
            self.secure(context, conn, origin, may_speak_http2)?
        } else {
            (conn, may_speak_http2)
        };
        let (life, _stop_tasks) = Context::background().with_cancel();
        let tasks = Tasks { runtime: background::lasting()?, life, streams: Arc::default() };
        let allowance = Arc::new(Allowance::unlimited());
        let transport = Transport::new(&conn, allowance.clone(), &tasks.runtime);
        let (sender, driver) = if is_http2 {
            let mut builder = http2::Builder::new(tasks.clone());
            let is_grpc = *purpose == Purpose::Grpc;
            let (of_stream, of_all) = if is_grpc { GRPC_WINDOWS } else { (STREAM_WINDOW, CONNECTION_WINDOW) };
            builder.initial_stream_window_size(of_stream).initial_connection_window_size(of_all);
            // The rest wait for the server to name its limit.
            builder.initial_max_send_streams(1);
            if let Some(memory) = crate::transport::memory_of_resets() {
                builder.reset_stream_duration(memory);
            }
            let interval =
                self.ping_interval.map(|interval| if is_grpc { interval.max(GRPC_PING_INTERVAL) } else { interval });
            builder.timer(Clock).keep_alive_interval(interval).keep_alive_while_idle(!is_grpc);
            builder.keep_alive_timeout(interval.unwrap_or_default().min(PING_TIMEOUT));
            let handshake = builder.max_header_list_size(LARGEST_HEAD as u32).handshake(transport);
            let (sender, connection) = wait(context, handshake)?.map_err(|error| io_error(&error))?;
            (Sender::Http2(sender), tasks.start(tasks.streams.clone().drive(connection)))
        } else {
            let mut builder = http1::Builder::new();
            builder
                .allow_spaces_after_header_name_in_responses(true)
                .allow_obsolete_multiline_headers_in_responses(true);
            let handshake =
                builder.max_buf_size(LARGEST_HEAD).max_headers(MOST_HEADERS).handshake(transport.reading_on());
            let (sender, connection) = wait(context, handshake)?.map_err(|error| io_error(&error))?;
            (Sender::Http1(sender), tasks.start(connection.with_upgrades()))
        };
        let Tasks { streams, runtime, .. } = tasks;
        let state = LinkState { key: key.clone(), forwarder, _host, allowance, streams, runtime, driver, _stop_tasks };
        Ok(Link { sender, may_be_busy: false, is_reusable: *purpose != Purpose::Upgrade, state: Arc::new(state) })
    }

    fn dial_proxy(&self, context: &Context, proxy: &Proxy, tunnel_to: Option<&Origin>) -> io::Result<AnyConn> {
        let mut conn = self.dial(context, &proxy.origin)?;
        if proxy.origin.is_secure {
            conn = self.secure(context, conn, &proxy.origin, false)?.0;
        }
        tunnel_to.map_or(Ok(()), |origin| proxy.tunnel(context, &conn, origin)).map(|()| conn)
    }

    fn dial(&self, context: &Context, origin: &Origin) -> io::Result<AnyConn> {
        let address = format!("{}:{}", origin.host.replace("%25", "%"), origin.port);
        match &self.dial {
            Some(dial) => dial(context, &address),
            None => Dialer::new().dial_context(context, "tcp", &address),
        }
    }

    /// Also says whether the server chose HTTP/2.
    #[cfg(feature = "tls")]
    fn secure(
        &self,
        context: &Context,
        conn: AnyConn,
        origin: &Origin,
        may_speak_http2: bool,
    ) -> io::Result<(AnyConn, bool)> {
        let config = match self.tls.get() {
            Some(config) => config,
            // Reading the roots parks, so it is done outside the cell's lock.
            None => ClientConfig::system().map(|config| self.tls.get_or_init(|| offering_http(config)))?,
        };
        let only_http1 = (!may_speak_http2).then(|| config.clone().with_alpn(["http/1.1"]));
        let stream = TlsStream::client(conn, &origin.host, only_http1.as_ref().unwrap_or(config))?;
        stream.handshake_context(context)?;
        let is_http2 = stream.alpn_protocol().is_some_and(|protocol| protocol == b"h2");
        Ok((AnyConn::new(stream), is_http2))
    }

    #[cfg(not(feature = "tls"))]
    fn secure(&self, _: &Context, _: AnyConn, _: &Origin, _: bool) -> io::Result<(AnyConn, bool)> {
        Err(no_tls())
    }
}

fn no_tls() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "https needs gopark's cargo feature `tls`")
}

#[cfg(feature = "tls")]
pub(super) fn offering_http(config: ClientConfig) -> ClientConfig {
    if config.as_ref().alpn_protocols.is_empty() { config.with_alpn(["h2", "http/1.1"]) } else { config }
}
