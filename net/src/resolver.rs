//! Name look-up that is bounded in number, and can be abandoned.

use crate::{sim, sys};
use gopark_runtime::background::PerProcess;
use gopark_runtime::context::Context;
use gopark_runtime::sync::Semaphore;
use gopark_runtime::{Chan, GoBuilder, background, blocking, select};
use std::collections::HashMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, SocketAddrV6, ToSocketAddrs};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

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

/// A way to turn names into addresses, with a limit on the look-ups that run at once. Callers that want
/// the same name at the same time share one look-up, and answers are not cached. Clones share the limit and the
/// look-ups.
///
/// The methods that take a [`ToSocketAddrs`] use [`Resolver::system`] for a string or a `(host, port)` pair. A type of
/// your own, and the name of a service, are looked up under `blocking` on the caller's stack, outside the limit.
#[derive(Clone)]
pub struct Resolver {
    look_up: Arc<LookUp>,
    is_system: bool,
    places: Semaphore,
    /// By name, in lower case.
    under_way: Arc<PerProcess<Flights>>,
}

type Flights = Mutex<HashMap<String, Arc<Flight>>>;

/// One look-up.
struct Flight {
    answer: OnceLock<io::Result<Vec<SocketAddr>>>,
    /// Closed once there is an answer.
    landed: Chan<()>,
}

impl Resolver {
    /// The system's resolver, `getaddrinfo`. The whole process shares its limit of 256. On a
    /// [virtual network](crate::sim) it knows the hosts of that, and no others.
    pub fn system() -> Resolver {
        static SYSTEM: PerProcess<OnceLock<Resolver>> = PerProcess::new();
        let look_up = |host: &str| (host, 0).to_socket_addrs().map(Vec::from_iter);
        SYSTEM
            .get()
            .get_or_init(|| Resolver { is_system: true, ..Resolver::limited(SYSTEM_LOOK_UPS, Arc::new(look_up)) })
            .clone()
    }

    /// A resolver of your own. At most `limit` calls of `look_up` run at once, each as if in `blocking`.
    ///
    /// # Panics
    /// If `limit` is 0.
    #[track_caller]
    pub fn new(limit: usize, look_up: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static) -> Resolver {
        assert!(limit > 0, "a resolver's limit must be at least 1");
        let look_up = move |host: &str| Ok(look_up(host)?.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect());
        Resolver::limited(limit, Arc::new(look_up))
    }

    fn limited(limit: usize, look_up: Arc<LookUp>) -> Resolver {
        Resolver { look_up, is_system: false, places: Semaphore::new(limit), under_way: Arc::default() }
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

    pub(crate) fn resolve(&self, context: &Context, host: &str) -> io::Result<Vec<SocketAddr>> {
        context.check()?;
        literal(host)?.map_or_else(|| self.resolve_name(context, host), |addr| Ok(vec![addr]))
    }

    /// Parks.
    pub(crate) fn resolve_name(&self, context: &Context, host: &str) -> io::Result<Vec<SocketAddr>> {
        if let Some(here) = sim::here().filter(|_| self.is_system) {
            return Ok(vec![SocketAddr::new(here.look_up(host)?, 0)]);
        }
        let flight = self.join_or_start(context, host)?;
        select! {
            recv(flight.landed) -> _ => {}
            recv(context.done()) -> _ => {}
        }
        context.check()?;
        match flight.answer.get().expect("it has landed") {
            Ok(addrs) if addrs.is_empty() => Err(io::Error::new(ErrorKind::NotFound, "no such host")),
            Ok(addrs) => Ok(addrs.clone()),
            Err(error) => Err(error
                .raw_os_error()
                .map_or_else(|| io::Error::new(error.kind(), error.to_string()), io::Error::from_raw_os_error)),
        }
    }

    /// Parks while there is no look-up of `host`, and no place for one.
    fn join_or_start(&self, context: &Context, host: &str) -> io::Result<Arc<Flight>> {
        let (name, runtime) = (host.to_ascii_lowercase(), background::lasting()?);
        // A simulation may be abandoned in mid-flight, and must not wait for the real world.
        let under_way = if background::simulation().is_some() { Arc::default() } else { self.under_way.clone() };
        if let Some(flight) = lock(under_way.get()).get(&name) {
            return Ok(flight.clone());
        }
        let place = self.places.acquire_context(context, 1)?;
        let flight = Arc::new(Flight { answer: OnceLock::new(), landed: Chan::new(0) });
        let first = lock(under_way.get()).entry(name.clone()).or_insert(flight.clone()).clone();
        if Arc::ptr_eq(&first, &flight) {
            let (look_up, host) = (self.look_up.clone(), host.to_owned());
            GoBuilder::new().name("lookup").stack_size(STACK_SIZE).go_on(&runtime, move || {
                let answer = blocking(|| panic::catch_unwind(AssertUnwindSafe(|| look_up(&host))));
                lock(under_way.get()).remove(&name);
                drop(place);
                flight.answer.get_or_init(|| answer.unwrap_or_else(|_| Err(io::Error::other("the resolver panicked"))));
                flight.landed.close();
            })?;
        }
        Ok(first)
    }
}

#[inline(never)] // std's lock uses a thread-local, and the callers park.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
pub(crate) fn literal(host: &str) -> io::Result<Option<SocketAddr>> {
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
