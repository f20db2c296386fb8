//! `dial` and `Dialer`.

use crate::address::{self, Family, Network, invalid};
use crate::connect::Connect;
use crate::setup::Setup;
use crate::{Addr, AnyConn, Resolver, TcpStream, UdpSocket, UnixDatagram, UnixSocketAddr, UnixStream};
use crate::{resolve, sim, sys};
use gopark_runtime::context::{self, Context};
use gopark_runtime::{Chan, GoBuilder, background, time};
use socket2::{Domain, Type};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

const FALLBACK_DELAY: Duration = Duration::from_millis(300);
/// However many addresses share the time that is left, each gets this much of it.
const SHORTEST_SHARE: Duration = Duration::from_secs(2);

/// Connects to `address` on a `"tcp"`, `"udp"`, `"unix"` or `"unixgram"` network. A 4 or a 6 after the
/// first two keeps to one IP family. An empty host, as in `":8080"`, is this machine. Parks.
///
/// Over TCP, the host's second IP family starts when the first has failed or has had its head start of 300 ms. Within
/// a family the addresses are tried in order, each with an equal share of the time that is left, and at least 2 s of
/// it. If all fail, the error is the first address's.
///
/// # Errors
/// Each names the address, and has the kind of its cause.
pub fn dial(network: &str, address: &str) -> io::Result<AnyConn> {
    Dialer::new().dial(network, address)
}

/// Options for [`dial`].
///
/// ```
/// use gopark::{context::Context, net};
/// use std::time::Duration;
///
/// # let listener = net::listen("tcp", "127.0.0.1:0")?;
/// # let address = listener.local_addr()?.to_string();
/// let dialer = net::Dialer::new().timeout(Duration::from_secs(30));
/// let conn = dialer.dial_context(&Context::background(), "tcp", &address)?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dialer {
    timeout: Option<Duration>,
    local: Option<Addr>,
    fallback_delay: Option<Duration>,
    resolver: Resolver,
    setup: Setup,
}

impl Default for Dialer {
    fn default() -> Dialer {
        let (resolver, setup) = Default::default();
        Dialer { timeout: None, local: None, fallback_delay: Some(FALLBACK_DELAY), resolver, setup }
    }
}

impl Dialer {
    /// No time-out but the system's, any local address, and the system's resolver.
    pub fn new() -> Dialer {
        Dialer::default()
    }

    /// Limits each dial, look-up included. It then gives `TimedOut`. Zero is no limit, as in Go.
    #[doc(alias = "DialTimeout")]
    pub fn timeout(self, timeout: Duration) -> Self {
        Dialer { timeout: (!timeout.is_zero()).then_some(timeout), ..self }
    }

    /// The address to connect from. Port 0 is any. Only peers of its family are tried.
    pub fn local_addr(self, addr: impl Into<Addr>) -> Self {
        Dialer { local: Some(addr.into()), ..self }
    }

    /// How long a host's first IP family has before the other races it: 300 ms by default. With `None`,
    /// the addresses are tried one after another.
    pub fn fallback_delay(self, fallback_delay: Option<Duration>) -> Self {
        Dialer { fallback_delay, ..self }
    }

    /// What looks up names.
    pub fn resolver(self, resolver: Resolver) -> Self {
        Dialer { resolver, ..self }
    }

    /// Calls `hook`, as if in `blocking`, with each new socket and the address that it is about to be
    /// connected to, before it is bound. Its error is that attempt's.
    pub fn control(self, hook: impl Fn(BorrowedFd<'_>, &Addr) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Dialer { setup: Setup { hook: Some(Arc::new(hook)), ..self.setup }, ..self }
    }

    /// [`dial`] with these options. Parks.
    pub fn dial(&self, network: &str, address: &str) -> io::Result<AnyConn> {
        self.dial_context(&Context::background(), network, address)
    }

    /// Like [`Dialer::dial`], but fails when `context` ends. A connection that is made outlives it. Parks.
    ///
    /// # Errors
    /// The dialer's time-out gives `TimedOut` with the words `i/o timeout`, and the context's deadline gives it with
    /// `context deadline exceeded`. A cancellation has no kind of its own and gives `Other`, so ask [`Context::err`].
    pub fn dial_context(&self, context: &Context, network: &str, address: &str) -> io::Result<AnyConn> {
        explained(network, address, self.dial_within(context, network, address))
    }

    pub(crate) fn dial_within(&self, context: &Context, network: &str, address: &str) -> io::Result<AnyConn> {
        within(self.timeout, context, |context| self.connect(context, Network::parse(network)?, address))
    }

    fn connect(&self, context: &Context, network: Network, address: &str) -> io::Result<AnyConn> {
        context.check()?;
        let unix_peer = || address::unix_addr(address.as_bytes());
        Ok(match network {
            Network::Tcp(family) => {
                AnyConn::new(self.race(context, self.peers(context, Type::STREAM, family, address)?)?)
            }
            Network::Udp(family) => {
                let peers = self.peers(context, Type::DGRAM, family, address)?;
                AnyConn::new(resolve::first_success(peers, |peer| self.connect_udp(peer))?)
            }
            Network::Unix => AnyConn::new(UnixStream::connect_with(
                context,
                &self.setup,
                self.local_unix()?.as_ref(),
                &unix_peer()?,
            )?),
            Network::Unixgram => AnyConn::new(self.connect_unixgram(unix_peer()?)?),
        })
    }

    fn peers(&self, context: &Context, kind: Type, family: Family, address: &str) -> io::Result<Vec<SocketAddr>> {
        let local = self.local_ip()?;
        let this_machine = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let mut peers = address::ip_addrs(context, &self.resolver, (kind, family), address, this_machine)?;
        peers.retain(|peer| local.is_none_or(|local| local.is_ipv4() == peer.is_ipv4()));
        if peers.is_empty() { Err(invalid("the host has no address in the local address's family")) } else { Ok(peers) }
    }

    /// Happy Eyeballs: the second family starts when the first has failed, or has had its head start.
    /// If both fail, the error is the first's.
    fn race(&self, context: &Context, peers: Vec<SocketAddr>) -> io::Result<TcpStream> {
        let (first, second): (Vec<_>, Vec<_>) = peers.iter().partition(|peer| peer.is_ipv4() == peers[0].is_ipv4());
        let Some(head_start) = self.fallback_delay.filter(|_| !second.is_empty()) else {
            return self.in_turn(context, &peers);
        };
        // Returning stops the loser. If it has connected, its socket is dropped with the channel.
        let (context, _stop_loser) = context.with_cancel();
        let finishers = Chan::new(2);
        let start = |peers: Vec<SocketAddr>, is_first: bool| {
            let (dialer, context, finishers) = (self.clone(), context.clone(), finishers.clone());
            GoBuilder::new().name("dial").go_on(&background::beside_caller()?, move || {
                let result = panic::catch_unwind(AssertUnwindSafe(|| dialer.in_turn(&context, &peers)));
                let _ = finishers
                    .try_send((is_first, result.unwrap_or_else(|_| Err(io::Error::other("the hook panicked")))));
            })
        };
        let next = || finishers.recv().expect("the channel is never closed");
        start(first, true)?;
        let early = match finishers.recv_timeout(head_start).ok() {
            Some((_, Ok(stream))) => return Ok(stream),
            early => early,
        };
        start(second, false)?;
        match early.unwrap_or_else(next) {
            (_, Ok(stream)) => Ok(stream),
            (true, Err(error)) => next().1.map_err(|_| error),
            (false, Err(_)) => next().1,
        }
    }

    /// Tries each of `peers`, of which there is at least one. If all fail, the error is the first's.
    fn in_turn(&self, context: &Context, peers: &[SocketAddr]) -> io::Result<TcpStream> {
        let mut first_error = None;
        for (tried, &peer) in peers.iter().enumerate() {
            context.check()?;
            let deadline = context.deadline().map(|deadline| share_of(deadline, peers.len() - tried));
            let connect =
                Connect { setup: self.setup.clone(), local: self.local_ip()?, deadline, context: Some(context) };
            match connect.to(peer) {
                Ok(fd) => return Ok(TcpStream(fd)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        context.check()?;
        Err(first_error.expect("there was a peer"))
    }

    fn connect_udp(&self, peer: SocketAddr) -> io::Result<UdpSocket> {
        let setup = Setup { broadcast: true, ..self.setup.clone() };
        if let Some(host) = sim::here() {
            return host.dial_udp(&setup, self.local_ip()?, peer).map(UdpSocket);
        }
        let fd = setup.open(Domain::for_address(peer), Type::DGRAM, peer.into(), |socket| {
            self.local_ip()?.map_or(Ok(()), |local| socket.bind(&local.into()))?;
            socket.connect(&peer.into())
        });
        fd.map(UdpSocket)
    }

    fn connect_unixgram(&self, peer: UnixSocketAddr) -> io::Result<UnixDatagram> {
        let fd = self.setup.open(Domain::UNIX, Type::DGRAM, peer.clone().into(), |socket| {
            self.local_unix()?.map_or(Ok(()), |local| socket.bind(&sys::raw_unix_addr(&local)?))?;
            socket.connect(&sys::raw_unix_addr(&peer)?)
        });
        fd.map(UnixDatagram)
    }

    fn local_ip(&self) -> io::Result<Option<SocketAddr>> {
        let ip = |addr: &Addr| addr.as_socket().ok_or_else(|| invalid("the local address is not an IP address"));
        self.local.as_ref().map(ip).transpose()
    }

    fn local_unix(&self) -> io::Result<Option<UnixSocketAddr>> {
        match &self.local {
            None => Ok(None),
            Some(Addr::Unix(path)) => address::unix_addr(path.as_os_str().as_bytes()).map(Some),
            Some(_) => Err(invalid("the local address is not a Unix address")),
        }
    }
}

/// The deadline of the first of `peers` addresses, so that one which never answers leaves time for the rest.
fn share_of(deadline: Instant, peers: usize) -> Instant {
    let now = time::now();
    let left = deadline.saturating_duration_since(now);
    now + (left / u32::try_from(peers).unwrap_or(u32::MAX)).max(SHORTEST_SHARE).min(left)
}

/// Runs `dial` under a context that also ends after `timeout`.
pub(crate) fn within<T>(
    timeout: Option<Duration>,
    context: &Context,
    dial: impl FnOnce(&Context) -> io::Result<T>,
) -> io::Result<T> {
    let limited = timeout.map(|timeout| context.with_timeout(timeout));
    // The caller knows nothing of the context that carries our time-out.
    let is_our_timeout = |error: &io::Error| {
        error.get_ref().and_then(|cause| cause.downcast_ref()) == Some(&context::Error::DeadlineExceeded)
            && context.err() != Some(context::Error::DeadlineExceeded)
    };
    dial(limited.as_ref().map_or(context, |(limited, _)| limited))
        .map_err(|error| if is_our_timeout(&error) { gopark_runtime::fd::timed_out() } else { error })
}

pub(crate) fn explained<T>(network: &str, address: &str, dialed: io::Result<T>) -> io::Result<T> {
    dialed.map_err(|error| address::naming(format_args!("dial {network}"), address, error))
}
