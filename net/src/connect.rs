//! Connecting a TCP socket to one address without blocking.

use crate::backend::Backend;
use crate::setup::Setup;
use crate::sim;
use gopark_runtime::context::Context;
use gopark_runtime::fd::{Direction, PollFd};
use gopark_runtime::time;
use socket2::{Domain, Type};
use std::io::{self, ErrorKind};
use std::net::{self, SocketAddr};
use std::time::Instant;

/// How many times to try, when the kernel's choice of a local port was the trouble.
const ATTEMPTS: usize = 3;

/// How to connect.
#[derive(Default)]
pub(crate) struct Connect<'a> {
    pub(crate) setup: Setup,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) context: Option<&'a Context>,
}

impl Connect<'_> {
    pub(crate) fn to(&self, addr: SocketAddr) -> io::Result<PollFd<Backend<net::TcpStream>>> {
        for _ in 1..ATTEMPTS {
            match self.once(addr) {
                Err(error) if error.kind() == ErrorKind::AddrNotAvailable => {}
                result => return result,
            }
        }
        self.once(addr)
    }

    fn start(&self, addr: SocketAddr) -> io::Result<PollFd<Backend<net::TcpStream>>> {
        if let Some(host) = sim::here() {
            return host.dial(&self.setup, self.local, addr);
        }
        self.setup.open(Domain::for_address(addr), Type::STREAM, addr.into(), |socket| {
            self.local.map_or(Ok(()), |local| socket.bind(&local.into()))?;
            match socket.connect(&addr.into()) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR)) => Ok(()),
                result => result,
            }
        })
    }

    fn once(&self, addr: SocketAddr) -> io::Result<PollFd<Backend<net::TcpStream>>> {
        let fd = self.start(addr)?;
        fd.set_deadline(Direction::Write, self.deadline)?;
        let interrupter = self.context.map(|context| {
            let fd = fd.clone();
            context.on_done(move || drop(fd.set_deadline(Direction::Write, Some(time::now()))))
        });
        // Readiness can be false, so only having a peer proves the connection.
        let peer = fd.retry(Direction::Write, |stream| {
            stream.peer_addr().or_else(|_| Err(stream.take_error()?.unwrap_or_else(|| ErrorKind::WouldBlock.into())))
        });
        drop(interrupter);
        // If the context has not ended by now, the interrupter never runs, and cannot spoil a later write.
        self.context.map_or(Ok(()), Context::check)?;
        let peer = peer?;
        fd.set_deadline(Direction::Write, None)?;
        // With nothing listening, the kernel may pick the very port that is being dialled.
        if fd.control(|stream| stream.local_addr())? == peer {
            return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED));
        }
        Ok(fd)
    }
}
