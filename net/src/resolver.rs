//! Name look-up that is bounded in number, and can be abandoned.

use crate::{helper, sys};
use gopark_runtime::context::Context;
use gopark_runtime::sync::Semaphore;
use gopark_runtime::{Chan, GoBuilder, blocking, select};
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, SocketAddrV6, ToSocketAddrs};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock};

/// Each look-up holds a thread and a descriptor or two.
const SYSTEM_LOOK_UPS: usize = 256;
/// The C library expects a thread's stack, however small the runtime's are.
const STACK_SIZE: usize = 1 << 20;

/// Gives socket addresses with no port, since an `IpAddr` has no room for a zone.
type LookUp = dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync;

/// The addresses of `host`, from the system's resolver. See [`Resolver::lookup_host`]. Parks.
///
/// ```
/// use gopark::{context::Context, net};
///
/// assert!(net::lookup_host(&Context::background(), "localhost")?[0].is_loopback());
/// # std::io::Result::Ok(())
/// ```
#[doc(alias("LookupHost", "LookupIP"))]
pub fn lookup_host(context: &Context, host: &str) -> io::Result<Vec<IpAddr>> {
    Resolver::system().lookup_host(context, host)
}

/// A way to turn names into addresses, with a limit on the look-ups that run at once. Clones share the limit.
#[derive(Clone)]
pub struct Resolver {
    look_up: Arc<LookUp>,
    places: Semaphore,
}

impl Resolver {
    /// The system's resolver, `getaddrinfo`. The whole process shares its limit of 256.
    pub fn system() -> Resolver {
        static SYSTEM: LazyLock<Resolver> = LazyLock::new(|| Resolver {
            look_up: Arc::new(|host| (host, 0).to_socket_addrs().map(Vec::from_iter)),
            places: Semaphore::new(SYSTEM_LOOK_UPS),
        });
        SYSTEM.clone()
    }

    /// A resolver of your own. At most `limit` calls of `look_up` run at once, each as if in `blocking`.
    ///
    /// # Panics
    /// If `limit` is 0.
    #[track_caller]
    pub fn new(limit: usize, look_up: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static) -> Resolver {
        assert!(limit > 0, "a resolver's limit must be at least 1");
        let look_up = move |host: &str| Ok(look_up(host)?.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect());
        Resolver { look_up: Arc::new(look_up), places: Semaphore::new(limit) }
    }

    /// The addresses of `host`, of which there is at least one. A literal address is only parsed. Parks.
    ///
    /// It returns as soon as `context` ends. The look-up cannot be stopped, so it runs on and keeps its place.
    pub fn lookup_host(&self, context: &Context, host: &str) -> io::Result<Vec<IpAddr>> {
        match self.resolve(context, host.trim()) {
            Ok(addrs) => Ok(addrs.iter().map(SocketAddr::ip).collect()),
            Err(error) => Err(gopark_runtime::fd::explain(format!("lookup {host:?}"), error)),
        }
    }

    pub(crate) fn places(&self) -> &Semaphore {
        &self.places
    }

    pub(crate) fn resolve(&self, context: &Context, host: &str) -> io::Result<Vec<SocketAddr>> {
        context.check()?;
        if let Some(addr) = literal(host)? {
            return Ok(vec![addr]);
        }
        let place = self.places.acquire_context(context, 1)?;
        let answer = Chan::new(1);
        let (look_up, host, reply) = (self.look_up.clone(), host.to_owned(), answer.clone());
        helper::spawn(GoBuilder::new().name("lookup").stack_size(STACK_SIZE), move || {
            blocking(move || {
                let result = panic::catch_unwind(AssertUnwindSafe(|| look_up(&host)));
                drop(place);
                let _ = reply.try_send(result.unwrap_or_else(|_| Err(io::Error::other("the resolver panicked"))));
            });
        })?;
        let addrs = select! {
            recv(answer) -> addrs => addrs.expect("the channel is never closed")?,
            recv(context.done()) -> _ => Vec::new(),
        };
        context.check()?;
        if addrs.is_empty() { Err(io::Error::new(ErrorKind::NotFound, "no such host")) } else { Ok(addrs) }
    }
}

impl Default for Resolver {
    fn default() -> Resolver {
        Resolver::system()
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").field("free_places", &self.places.available_permits()).finish()
    }
}

/// An IP address, perhaps with a zone as in `fe80::1%eth0`, or `None` for what may be a name.
fn literal(host: &str) -> io::Result<Option<SocketAddr>> {
    let invalid = |what: String| io::Error::new(ErrorKind::InvalidInput, what);
    if let Ok(ip) = host.parse() {
        return Ok(Some(SocketAddr::new(ip, 0)));
    }
    if let Some((Ok(ip), zone)) = host.split_once('%').map(|(ip, zone)| (ip.parse(), zone)) {
        let index = zone.parse().ok().or_else(|| sys::interface_index(zone));
        let index = index.ok_or_else(|| invalid(format!("there is no interface called {zone:?}")))?;
        return Ok(Some(SocketAddrV6::new(ip, 0, 0, index).into()));
    }
    // Digits and dots are a mistyped address, which the C library might read as octal.
    let is_numeric = host.chars().all(|c| c.is_ascii_digit() || c == '.');
    if is_numeric || host.contains(|c: char| c.is_whitespace() || c.is_control() || ":/%[]@".contains(c)) {
        return Err(invalid(format!("{host:?} is neither an IP address nor a host name")));
    }
    Ok(None)
}
