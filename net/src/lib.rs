//! Sockets that park a goroutine where std's would block a thread.
//!
//! They have the methods of their twins in `std::net`, and add Go's `close` and deadlines. A clone is
//! another handle to the same socket. They need no runtime: on a plain thread they block it.
#![deny(unsafe_code)]

#[macro_use]
mod common;
mod connect;
#[cfg(feature = "futures-io")]
mod futures;
mod resolve;
mod tcp_listener;
mod tcp_stream;

pub use gopark_runtime::fd::is_closed;
pub use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs};
pub use tcp_listener::{Incoming, TcpListener};
pub use tcp_stream::TcpStream;
