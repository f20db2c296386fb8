//! The blocking client. hyper speaks the protocol, on goroutines of the background runtime.

mod arrival;
mod checkout;
mod connect;
mod download;
mod exchange;
mod gunzip;
mod interim;
#[cfg(feature = "cookie-jar")]
mod jar;
mod pool;
mod proxies;
mod redirect;
mod request_body;
mod response_body;
mod streams;
mod target;
mod task;
mod upload;

#[cfg(feature = "cookie-jar")]
pub use jar::CookieJar;
pub use request_body::RequestBody;
pub use response_body::ResponseBody;

use connect::Connector;
use exchange::Call;
use gopark_net::AnyConn;
use gopark_runtime::context::Context;
use gopark_runtime::fd::explain;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Uri};
use interim::OnInterim;
use pool::{Pool, Settings};
use proxies::Proxies;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};
use task::Bounds;

const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// A response, whose body is read as it arrives. Its extensions hold the [`Uri`](crate::Uri) that it
/// came from, after any redirects.
pub type Response = http::Response<ResponseBody>;

/// [`Client::get`] on a client that the whole process shares, or in a simulation on a new one. Parks.
pub fn get(url: &str) -> io::Result<Response> {
    static SHARED: LazyLock<Client> = LazyLock::new(Client::new);
    // Its connections and timers would lead out of a simulation, and from one host to another.
    if gopark_runtime::background::simulation().is_some() { Client::new().get(url) } else { SHARED.get(url) }
}

/// Sends requests, and keeps connections for the next ones. Clones share those, so make one and use it
/// from every goroutine. Settings that concern connections start a new pool.
///
/// ```
/// use gopark::http::{self, Client};
/// use std::io::{self, Write};
/// use std::time::Duration;
///
/// # gopark::run(|| {
/// # let listener = gopark::net::TcpListener::bind("127.0.0.1:0")?;
/// # let url = format!("http://{}/", listener.local_addr()?);
/// # gopark::go(|| http::serve(listener, |response, _| response.write_all(b"hello")));
/// let client = Client::new().timeout(Duration::from_secs(60));
/// let response = client.get(&url)?;
/// assert_eq!(response.status(), 200);
/// assert_eq!(io::read_to_string(response.into_body())?, "hello");
/// # io::Result::Ok(())
/// # })?;
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
#[doc(alias = "Transport")]
pub struct Client {
    timeout: Option<Duration>,
    /// `None` until it is set.
    stall_timeout: Option<Option<Duration>>,
    max_redirects: usize,
    asks_for_gzip: bool,
    gzip_limit: u64,
    #[cfg(feature = "cookie-jar")]
    jar: Option<CookieJar>,
    connector: Connector,
    pool: Arc<Pool>,
}

impl Default for Client {
    fn default() -> Client {
        Client {
            timeout: None,
            stall_timeout: None,
            max_redirects: 10,
            asks_for_gzip: true,
            gzip_limit: 128 << 20,
            #[cfg(feature = "cookie-jar")]
            jar: None,
            connector: Connector::default(),
            pool: Pool::new(Settings { capacity: 100, idle_timeout: Duration::from_secs(90), most_per_host: None }),
        }
    }
}

impl Client {
    /// A client with the defaults that each setting states.
    pub fn new() -> Client {
        Client::default()
    }

    /// Limits each request, from connecting, through any redirects, to the end of the response's body.
    /// It then gives `TimedOut`. By default there is no limit.
    pub fn timeout(self, limit: impl Into<Option<Duration>>) -> Client {
        Client { timeout: limit.into(), ..self }
    }

    /// Limits each wait for the server in which neither the request nor the response moves. It then gives
    /// `TimedOut`. The default is 5 minutes, for a request that has no time-out or deadline of its own.
    #[doc(alias = "ResponseHeaderTimeout")]
    pub fn stall_timeout(self, limit: impl Into<Option<Duration>>) -> Client {
        Client { stall_timeout: Some(limit.into()), ..self }
    }

    /// For a proxy, whose users must not share cookies, and whose quiet streams are for their ends to give up on.
    pub(crate) fn for_passing_on(self) -> Client {
        Client {
            stall_timeout: self.stall_timeout.or(Some(None)),
            #[cfg(feature = "cookie-jar")]
            jar: None,
            ..self.max_redirects(0).gzip(false)
        }
    }

    /// Limits making a connection, with its look-up and its TLS handshake: 30 seconds by default.
    pub fn connect_timeout(mut self, limit: impl Into<Option<Duration>>) -> Client {
        self.connector.timeout = limit.into();
        self
    }

    /// How many redirects a request follows: 10 by default. One more is an error. With 0, a redirect
    /// is returned like any other response.
    ///
    /// A redirect's body is read, to keep its connection, if it declares at most 4 KiB and comes within 100 ms.
    #[doc(alias = "CheckRedirect")]
    pub fn max_redirects(self, max_redirects: usize) -> Client {
        Client { max_redirects, ..self }
    }

    /// Whether to ask for gzip and undo it, as is the default. A HEAD, or a request that has an `Accept-Encoding` or a
    /// `Range`, gets its response as it comes.
    #[doc(alias = "DisableCompression")]
    pub fn gzip(self, asks_for_gzip: bool) -> Client {
        Client { asks_for_gzip, ..self }
    }

    /// Guards against gzip bombs. Reading a body gives `FileTooLarge` once it has grown past both `bytes` and 100 times
    /// its compressed size. The default is 128 MiB.
    pub fn gzip_limit(self, bytes: u64) -> Client {
        Client { gzip_limit: bytes, ..self }
    }

    /// Keeps the cookies of responses in `jar`, and sends them with requests, redirected ones too. By default none are kept.
    #[cfg(feature = "cookie-jar")]
    #[doc(alias = "Jar")]
    pub fn cookie_jar(self, jar: &CookieJar) -> Client {
        Client { jar: Some(jar.clone()), ..self }
    }

    /// Sends every request through the `http://` or `https://` proxy at `url`, or with `None` through no proxy.
    ///
    /// The URL may have `user:password@`, or be a bare `host:port`. SOCKS is an error. HTTPS, HTTP/2 and upgrades go
    /// through a CONNECT tunnel.
    ///
    /// By default `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` decide, in upper or lower case, as they were when the
    /// client was made. Under CGI, where a request can set it, `HTTP_PROXY` in upper case is ignored. Loopback is
    /// reached directly, and so is what `NO_PROXY` lists: `example.com` with its subdomains, `.example.com` for those
    /// alone, an address, any of these with a port, a network such as `10.0.0.0/8`, or `*`.
    #[doc(alias("ProxyURL", "ProxyFromEnvironment"))]
    pub fn proxy<'u>(mut self, url: impl Into<Option<&'u str>>) -> Client {
        self.connector.proxies = Arc::new(url.into().map(Proxies::only).unwrap_or_default());
        self.with_new_pool()
    }

    /// How many connections to one host and port may be in use or being made. Further requests wait. By default there is no
    /// limit. One that requests share under HTTP/2 does not count.
    ///
    /// # Panics
    /// If `count` is 0.
    #[doc(alias = "MaxConnsPerHost")]
    pub fn max_connections_per_host(self, count: impl Into<Option<usize>>) -> Client {
        let most_per_host = count.into();
        assert!(most_per_host != Some(0), "max_connections_per_host must be at least 1");
        Client { pool: Pool::new(Settings { most_per_host, ..self.pool.settings }), ..self }
    }

    /// How long an HTTP/2 connection may be silent before it is pinged: 15 seconds by default. It is closed if no
    /// answer comes in 10 seconds, or in this interval if that is shorter. One for gRPC is pinged after 6 minutes at
    /// the soonest, since gRPC servers hang up on a client that pings often.
    #[doc(alias("ReadIdleTimeout", "SendPingTimeout"))]
    pub fn ping_interval(mut self, interval: impl Into<Option<Duration>>) -> Client {
        self.connector.ping_interval = interval.into();
        self.with_new_pool()
    }

    /// How many connections are kept for later requests, to all hosts together: 100 by default.
    /// With 0, none is kept.
    #[doc(alias("MaxIdleConns", "DisableKeepAlives"))]
    pub fn max_idle_connections(self, count: usize) -> Client {
        Client { pool: Pool::new(Settings { capacity: count, ..self.pool.settings }), ..self }
    }

    /// How long a connection is kept unused: 90 seconds by default.
    #[doc(alias = "IdleConnTimeout")]
    pub fn idle_timeout(self, limit: Duration) -> Client {
        Client { pool: Pool::new(Settings { idle_timeout: limit, ..self.pool.settings }), ..self }
    }

    /// Makes connections with `dial`, which is given `host:port`, in place of TCP. It should give up
    /// when its context ends. TLS, if the URL asks for it, goes on top. The environment's proxies are then not used.
    #[doc(alias = "DialContext")]
    pub fn dial_with(mut self, dial: impl Fn(&Context, &str) -> io::Result<AnyConn> + Send + Sync + 'static) -> Client {
        self.connector.dial = Some(Arc::new(dial));
        if self.connector.proxies.are_from_environment() { self.proxy(None) } else { self.with_new_pool() }
    }

    /// Speaks HTTP/2 to `http://` servers, which must be known to accept it.
    pub fn unencrypted_http2(mut self, is_on: bool) -> Client {
        self.connector.unencrypted_http2 = is_on;
        self.with_new_pool()
    }

    /// The settings for `https://`, in place of the system's roots. If they name no application
    /// protocols, HTTP/2 and HTTP/1.1 are offered.
    #[cfg(feature = "tls")]
    #[doc(alias = "TLSClientConfig")]
    pub fn tls(mut self, config: &gopark_net::tls::ClientConfig) -> Client {
        self.connector.tls = Arc::new(connect::offering_http(config.clone()).into());
        self.with_new_pool()
    }

    /// A connection that was made under other settings, such as another's certificate, must not be used.
    fn with_new_pool(self) -> Client {
        Client { pool: Pool::new(self.pool.settings), ..self }
    }

    /// Sends a GET. Parks until the head of the response is here.
    pub fn get(&self, url: &str) -> io::Result<Response> {
        self.send(Client::request(Method::GET, url, ())?)
    }

    /// Sends a POST. Parks until the head of the response is here.
    pub fn post(&self, url: &str, content_type: &str, body: impl Into<RequestBody>) -> io::Result<Response> {
        let mut request = Client::request(Method::POST, url, body)?;
        let content_type =
            HeaderValue::try_from(content_type).map_err(|_| invalid("the content type is not a header value"))?;
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        self.send(request)
    }

    /// A request to add headers to and [`send`](Client::send). Spaces and other characters that a
    /// URL's path and query may not hold are escaped, and `user:password@` becomes an `Authorization` header.
    ///
    /// ```
    /// use gopark::http::{Client, HeaderValue, Method};
    ///
    /// let mut request = Client::request(Method::PUT, "http://localhost/notes/to do", "milk")?;
    /// request.headers_mut().insert("if-match", HeaderValue::from_static("*"));
    /// assert_eq!(request.uri().path(), "/notes/to%20do");
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias = "NewRequest")]
    pub fn request(method: Method, url: &str, body: impl Into<RequestBody>) -> io::Result<Request<RequestBody>> {
        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut()) = (method, target::parse(url)?);
        let credentials = target::take_credentials(request.uri_mut())?;
        request.headers_mut().extend(credentials.map(|credentials| (AUTHORIZATION, credentials)));
        Ok(request)
    }

    /// Sends `request`, and follows redirects. Parks until the head of the response is here.
    ///
    /// With `Expect: 100-continue`, an HTTP/1 body waits up to a second for the 100, and is not sent after a refusal.
    /// Under HTTP/2 it is sent at once, and a refusal resets its stream.
    ///
    /// One HTTP/2 connection serves a host, and a second one its gRPC requests. Requests that start together share one
    /// dial. Those past the server's limit of streams wait their turn, and one that is given up meanwhile is never
    /// sent.
    ///
    /// # Errors
    /// An error has the kind of its cause. Unless the request itself is malformed, it names the method, and the URL
    /// without any password or query. A status is never an error.
    #[doc(alias = "Do")]
    pub fn send(&self, request: Request<impl Into<RequestBody>>) -> io::Result<Response> {
        self.send_context(&Context::background(), request)
    }

    /// Like [`Client::send`], but the request, and reading the response's body, fail when `context` ends. Parks.
    #[doc(alias = "NewRequestWithContext")]
    pub fn send_context(&self, context: &Context, request: Request<impl Into<RequestBody>>) -> io::Result<Response> {
        self.exchange(context, request.map(Into::into), &mut |_, _| ())
    }

    /// Parks.
    pub(crate) fn exchange(
        &self,
        context: &Context,
        request: Request<RequestBody>,
        on_interim: OnInterim<'_>,
    ) -> io::Result<Response> {
        let (limited, cancel) = self.timeout.map(|limit| context.with_timeout(limit)).unzip();
        let mut call = Call::new(request)?;
        match self.follow(limited.as_ref().unwrap_or(context), &mut call, on_interim) {
            Ok(mut response) => {
                response.body_mut().timeout = cancel;
                response.extensions_mut().insert(call.uri);
                Ok(response)
            }
            Err(cause) => {
                Err(explain(format!("{} {}", call.method, target::without_query(&call.uri.to_string())), cause))
            }
        }
    }

    fn follow(&self, context: &Context, call: &mut Call, on_interim: OnInterim<'_>) -> io::Result<Response> {
        let stall = self.stall_timeout.unwrap_or(context.deadline().is_none().then_some(STALL_TIMEOUT));
        let (bounds, mut followed) = (Bounds { context: context.clone(), stall }, 0);
        loop {
            let response = exchange::round_trip(self, &bounds, call, on_interim)?;
            let location = redirect::location(call, &response).filter(|_| self.max_redirects > 0);
            let Some(location) = location else { return Ok(response) };
            if followed == self.max_redirects {
                return Err(io::Error::other(format!("stopped after {followed} redirects")));
            }
            followed += 1;
            redirect::turn(call, response.status(), location)?;
            response.into_body().download.discard();
        }
    }

    /// Closes the connections that are kept for later requests. Requests that are under way go on.
    /// Dropping the last clone of a client does the same.
    pub fn close_idle_connections(&self) {
        self.pool.clear();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Client { timeout, max_redirects, .. } = self;
        f.debug_struct("Client").field("timeout", timeout).field("max_redirects", max_redirects).finish_non_exhaustive()
    }
}

/// A URL that requests can be sent to.
pub(crate) fn parse_url(url: &str) -> io::Result<Uri> {
    target::parse(url).and_then(|uri| target::Origin::of(&uri).map(|_| uri))
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
