//! A virtual network, for tests under [`sim::run`](gopark_runtime::sim::run).
//!
//! Once a simulation has a [`Network`], the TCP and UDP sockets and the name look-ups of its goroutines are virtual.
//! The program under test is unchanged. Delays and [faults](Faults) are drawn from the seed, and deadlines are in
//! virtual time. Each goroutine is on the [`Host`] of whoever started it.
//!
//! ```
//! use gopark::net::{self, sim::Network};
//! use gopark::{sim, time::Duration};
//! use std::io::{self, ErrorKind, Write};
//!
//! sim::run(1, || {
//!     let network = Network::new();
//!     let server = network.start_host("server", || {
//!         net::listen("tcp", ":80")?.incoming().try_for_each(|conn| conn?.write_all(b"hello"))
//!     });
//!     let dialer = net::Dialer::new().timeout(Duration::from_secs(30));
//!     let greeting = || io::read_to_string(dialer.dial("tcp", "server:80")?);
//!
//!     network.isolate(&server);
//!     assert_eq!(greeting().unwrap_err().kind(), ErrorKind::TimedOut);
//!     network.heal();
//!     assert_eq!(greeting().unwrap(), "hello");
//! });
//! ```
//!
//! Each host has its own ports and loopback. TCP has Linux's errors and a window of 64 KiB, and closing with unread data
//! is a reset. HTTP takes its dates from [`system_now`](gopark_runtime::time::system_now). An HTTP client ignores the
//! environment's proxies here, and shares no connection between hosts, or with the real network.
//!
//! # What is not simulated
//! - A virtual socket has no descriptor, so `as_fd` and `as_raw_fd` panic. Conversion to a std socket, `control` hooks,
//!   broadcast, multicast and the details of IP headers give `Unsupported`.
//! - Unix sockets, files, std's sockets and those of other crates, and whatever a plain thread opens, are real. So is the
//!   look-up of a `ToSocketAddrs` type of your own. Building a runtime gives `Unsupported`, since its sockets would be too.
//! - A virtual socket gives `NetworkDown` on a plain thread, and anywhere else outside its simulation.
//! - There is no bandwidth, corruption, ICMP, clock skew or one-way partition. IPv6 has only its loopback address.
//!
//! `docs/simulation.md` has the rest.

mod addresses;
mod capture;
mod faults;
mod havoc;
mod host;
mod network;
mod socket;
mod tcp;
mod udp;
mod wire;
mod world;

pub use capture::Capture;
pub use faults::Faults;
pub use host::Host;
pub use network::Network;
pub(crate) use socket::{Socket, here};
