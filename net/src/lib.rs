//! Sockets that park a goroutine where std's would block a thread.
//!
//! They have the methods of their twins in `std::net`, and add Go's `close` and deadlines. A clone is
//! another handle to the same socket. They need no runtime: on a plain thread they block it.
//!
//! [`listen`] and [`dial`] take Go's addresses, and give a [`Listener`] and a [`Conn`] of any kind.
//! In a test, [`sim`] puts them on a virtual network.
#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod common;
#[macro_use]
mod forward;

mod addr;
mod address;
mod backend;
mod conformance;
mod conn;
mod connect;
mod copy;
mod dial;
#[cfg(feature = "futures-io")]
mod futures;
mod incoming;
mod kernel_pipe;
mod listen;
mod listener;
mod pipe;
mod polled;
mod resolve;
mod resolver;
mod setup;
pub mod sim;
mod sys;
mod tcp_listener;
mod tcp_stream;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tokio-io")]
mod tokio;
mod udp;
mod udp_batch;
mod unix;

pub use addr::Addr;
pub use conformance::check_conn;
pub use conn::{AnyConn, Conn, closed_error};
pub use copy::{CopySource, copy, copy_at_most, send_file};
pub use dial::{Dialer, dial};
pub use gopark_runtime::fd::is_closed;
#[doc(hidden)]
pub use incoming::{descriptors_are_scarce, is_shortage};
pub use listen::{ListenConfig, listen, listen_udp};
pub use listener::{AnyListener, Listener};
pub use pipe::{Pipe, buffered_pipe, pipe};
pub use polled::Polled;
pub use resolver::{Resolver, lookup_host};
pub use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs};
pub use std::os::unix::net::SocketAddr as UnixSocketAddr;
pub use tcp_listener::{Incoming, TcpListener};
pub use tcp_stream::TcpStream;
pub use udp::UdpSocket;
pub use udp_batch::{Outgoing, Received};
pub use unix::{UCred, UnixDatagram, UnixIncoming, UnixListener, UnixMessage, UnixStream};
