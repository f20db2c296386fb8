//! `Network`.

use super::world::Shared;
use super::{Capture, Faults, Host};
use crate::resolver;
use gopark_runtime::sim::hosts;
use std::sync::Arc;
use std::{fmt, io};

/// The virtual network of one simulation. Clones are handles to it, and it lasts as long as the simulation.
///
/// Goroutines that no [`Host`] has started, the test's own among them, are on the host `main`, at 10.0.0.1.
/// See the [module](super) for an example. No method parks, unless it says so. Adding a host, partitioning and healing
/// panic outside its own simulation.
#[derive(Clone)]
pub struct Network(pub(super) Arc<Shared>);

impl Network {
    /// Makes every TCP and UDP socket that the caller's simulation opens from now on virtual, and its name look-ups too.
    ///
    /// # Panics
    /// If the caller is not in a simulation, or that has a network already.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it changes the caller's simulation")]
    pub fn new() -> Network {
        let shared = Shared::new();
        shared.with(|world| world.add_host("main"));
        hosts::install_network(shared.clone());
        Network(shared)
    }

    /// Adds a host that runs nothing yet. It gets the next address from 10.0.0.2 on, and `name` resolves to that.
    ///
    /// ```
    /// use gopark::net::{UdpSocket, sim::Network};
    ///
    /// gopark::sim::run(1, || {
    ///     let client = Network::new().add_host("client");
    ///     assert!(client.run(|| UdpSocket::bind("client:53").is_ok()));
    /// });
    /// ```
    ///
    /// # Panics
    /// If `name` is not a host name, or is taken. `main` and `localhost` are.
    #[track_caller]
    pub fn add_host(&self, name: &str) -> Host {
        self.0.expect_caller();
        let name = name.trim();
        assert!(matches!(resolver::literal(name), Ok(None)), "{name:?} is not a host name");
        let Some(number) = self.0.with(|world| world.add_host(name)) else {
            panic!("there is a host {name:?} already")
        };
        Host::new(self.0.clone(), number, name)
    }

    /// Adds a host that runs `program` as a goroutine, now and at each [restart](Host::restart). An error from
    /// `program` fails the simulation, as a panic does. What it captures outlives a crash, and so can stand for a disk.
    ///
    /// # Panics
    /// As [`Network::add_host`] does.
    #[track_caller]
    pub fn start_host(&self, name: &str, program: impl Fn() -> io::Result<()> + Send + Sync + 'static) -> Host {
        let host = self.add_host(name);
        host.install(Arc::new(program));
        host
    }

    /// Sets what may happen to packets from now on. At first that is [`Faults::new`].
    pub fn set_faults(&self, faults: Faults) {
        self.0.with(|world| world.faults = faults);
    }

    /// Lets no packet pass between a host of `left` and one of `right`, either way, until [`Network::heal`].
    ///
    /// Datagrams are lost. TCP data waits, and a connection that is cut for 150 seconds has given `TimedOut`.
    #[track_caller]
    pub fn partition(&self, left: &[&Host], right: &[&Host]) {
        let numbers = |hosts: &[&Host]| Vec::from_iter(hosts.iter().map(|host| host.number()));
        self.separate(&numbers(left), &numbers(right));
    }

    /// [Partitions](Network::partition) `host` from every other that there is now, `main` included.
    #[track_caller]
    pub fn isolate(&self, host: &Host) {
        let others = (0..self.0.with(|world| world.hosts.len())).filter(|&other| other != host.number());
        self.separate(&[host.number()], &Vec::from_iter(others));
    }

    #[track_caller]
    fn separate(&self, left: &[usize], right: &[usize]) {
        self.0.expect_caller();
        self.0.with(|world| {
            let names = |side: &[usize]| Vec::from_iter(side.iter().map(|&host| &*world.hosts[host].name)).join(", ");
            world.log.note(format_args!("partition: {} | {}", names(left), names(right)), &[]);
            let pairs = left.iter().flat_map(|&a| right.iter().flat_map(move |&b| [(a, b), (b, a)]));
            world.cuts.extend(pairs.filter(|(a, b)| a != b));
            world.plan_probes();
        });
    }

    /// Ends every partition. TCP data that has waited arrives within 200 ms.
    #[track_caller]
    pub fn heal(&self) {
        self.0.expect_caller();
        self.0.with(|world| {
            world.log.note(format_args!("the partitions heal"), &[]);
            world.cuts.clear();
            world.plan_retransmissions();
        });
    }

    /// Starts to record packets and faults, for as long as the result lasts.
    #[must_use]
    pub fn capture(&self) -> Capture {
        self.0.with(|world| world.log.capture())
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.with(|world| Vec::from_iter(world.hosts.iter().map(|host| host.name.clone())));
        f.debug_tuple("Network").field(&names).finish()
    }
}
