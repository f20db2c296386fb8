//! The virtual network, and runs over many seeds.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "tls")]
#[path = "../support/certs.rs"]
mod certs;

#[cfg(feature = "futures-io")]
mod adapters;
mod addresses;
mod borders;
mod crashes;
mod explore;
mod fixtures;
#[cfg(feature = "http")]
mod http;
mod partitions;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod remains;
mod tcp;
mod udp;
