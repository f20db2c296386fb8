//! Names, addresses and ports: who has which, and whom a packet is for.

use super::wire::Route;
use super::world::{Id, Machine, World, errno, unsupported};
use crate::addr::unmapped;
use crate::setup::Setup;
use gopark_runtime::fd::Edges;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const EPHEMERAL_PORTS: RangeInclusive<u16> = 49152..=65535;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Tcp,
    Udp,
}

/// What every kind of socket has.
#[derive(Clone)]
pub(super) struct Binding {
    pub(super) host: usize,
    pub(super) local: SocketAddr,
    /// `None` until it has a handle, as in a backlog.
    pub(super) edges: Option<Edges>,
    protocol: Protocol,
    only_v6: bool,
    shares_port: bool,
}

impl Binding {
    fn covers(&self, ip: IpAddr) -> bool {
        match self.local.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => ip.is_ipv4(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => ip.is_ipv6() || !self.only_v6,
            own => own == ip,
        }
    }

    fn has_port(&self, host: usize, protocol: Protocol, port: u16) -> bool {
        (self.host, self.protocol, self.local.port()) == (host, protocol, port)
    }

    fn clashes_with(&self, other: &Binding) -> bool {
        self.has_port(other.host, other.protocol, other.local.port())
            && (self.covers(other.local.ip()) || other.covers(self.local.ip()))
            && !(self.shares_port && other.shares_port)
    }

    /// That of a connection which has come to this listener, at `local`.
    pub(super) fn accepted_at(&self, local: SocketAddr) -> Binding {
        Binding { local, edges: None, ..*self }
    }
}

pub(super) fn ip_of(host: usize) -> IpAddr {
    Ipv4Addr::from_bits(FIRST_HOST.to_bits() + host as u32).into()
}

fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

impl World {
    /// Returns its number, or `None` if the name is taken.
    pub(super) fn add_host(&mut self, name: &str) -> Option<usize> {
        self.look_up(name).is_err().then(|| {
            self.hosts.push(Machine { name: name.into(), has_power: true, last_port: *EPHEMERAL_PORTS.end() });
            self.hosts.len() - 1
        })
    }

    pub(super) fn look_up(&self, name: &str) -> io::Result<IpAddr> {
        let is_wanted = |known: &str| without_root(known).eq_ignore_ascii_case(without_root(name));
        if is_wanted("localhost") {
            return Ok(Ipv4Addr::LOCALHOST.into());
        }
        let found = self.hosts.iter().position(|host| is_wanted(&host.name)).map(ip_of);
        found.ok_or_else(|| io::Error::new(ErrorKind::NotFound, "no such host on the virtual network"))
    }

    /// The caller adds the socket to the map of its kind.
    pub(super) fn bind(&mut self, host: usize, protocol: Protocol, setup: &Setup, addr: SocketAddr) -> io::Result<Id> {
        let (mut local, only_v6, shares_port) = (unmapped(addr), setup.only_v6 == Some(true), setup.reuse_port);
        if setup.hook.is_some() {
            return Err(unsupported("descriptor to give to a `control` hook"));
        } else if local.ip().is_multicast() {
            return Err(unsupported("multicast"));
        } else if !(local.ip().is_unspecified() || local.ip().is_loopback() || local.ip() == ip_of(host)) {
            return Err(errno(libc::EADDRNOTAVAIL));
        } else if local.port() == 0 {
            local.set_port(self.free_port(host, protocol)?);
        }
        let binding = Binding { host, local, edges: None, protocol, only_v6, shares_port };
        // With address reuse, the connections of an earlier listener are not in the way.
        if self.bindings.iter().any(|(id, other)| !self.streams.contains_key(id) && other.clashes_with(&binding)) {
            return Err(errno(libc::EADDRINUSE));
        }
        let id = self.new_id();
        self.bindings.insert(id, binding);
        Ok(id)
    }

    fn free_port(&mut self, host: usize, protocol: Protocol) -> io::Result<u16> {
        let last = &mut self.hosts[host].last_port;
        for _ in EPHEMERAL_PORTS {
            *last = last.checked_add(1).unwrap_or(*EPHEMERAL_PORTS.start());
            if !self.bindings.values().any(|binding| binding.has_port(host, protocol, *last)) {
                return Ok(*last);
            }
        }
        Err(errno(libc::EADDRNOTAVAIL))
    }

    /// The way from a socket to `addr`.
    pub(super) fn route(&self, sender: &Binding, addr: SocketAddr) -> io::Result<Route> {
        let ip = match unmapped(addr).ip() {
            IpAddr::V4(Ipv4Addr::BROADCAST) => return Err(unsupported("broadcast")),
            ip if ip.is_multicast() => return Err(unsupported("multicast")),
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let (from, bound) = (sender.host, sender.local.ip());
        let to = if ip.is_loopback() { Some(from) } else { (0..self.hosts.len()).find(|&host| ip_of(host) == ip) };
        let to = to.filter(|&to| to == from || !bound.is_loopback()).ok_or_else(|| errno(libc::ENETUNREACH))?;
        let own = Some(bound).filter(|own| !own.is_unspecified());
        let own = own.unwrap_or(if ip.is_loopback() { ip } else { ip_of(from) });
        if !sender.covers(own) || own.is_ipv4() != ip.is_ipv4() {
            return Err(errno(libc::EAFNOSUPPORT));
        }
        Ok(Route { from, to, source: (own, sender.local.port()).into(), destination: (ip, addr.port()).into() })
    }

    /// Which of `candidates` gets what comes along `route`. The seed chooses among those that share a port.
    pub(super) fn addressee(&mut self, route: Route, mut candidates: Vec<Id>) -> Option<Id> {
        candidates.retain(|id| {
            let binding = &self.bindings[id];
            (binding.host, binding.local.port()) == (route.to, route.destination.port())
                && binding.covers(route.destination.ip())
        });
        self.random.choice(candidates)
    }
}
