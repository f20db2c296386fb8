//! Making a socket: Go's defaults, then the user's hook, then the address.

use crate::{Addr, sys};
use gopark_runtime::blocking;
use gopark_runtime::fd::PollFd;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

type Hook = dyn Fn(BorrowedFd<'_>, &Addr) -> io::Result<()> + Send + Sync;

/// The options that listening and dialing share.
#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub(crate) reuse_port: bool,
    /// Whether an IPv6 socket refuses IPv4. `None` leaves that to the system.
    pub(crate) only_v6: Option<bool>,
    pub(crate) reuse_address: bool,
    /// Go's default for UDP, and not std's.
    pub(crate) broadcast: bool,
    pub(crate) hook: Option<Arc<Hook>>,
}

impl Setup {
    /// A socket that is to listen on, or connect to, `addr`. `bind` is the last step. Parks.
    pub(crate) fn open<S: AsFd + From<OwnedFd>>(
        &self,
        domain: Domain,
        kind: Type,
        addr: Addr,
        bind: impl FnOnce(&Socket) -> io::Result<()>,
    ) -> io::Result<PollFd<S>> {
        // The hook may block, and so may a bind that makes a file.
        blocking(|| {
            let socket = sys::socket(domain, kind)?;
            if domain != Domain::UNIX {
                self.set_ip_options(&socket, domain, kind)?;
            }
            self.hook.as_ref().map_or(Ok(()), |hook| hook(socket.as_fd(), &addr))?;
            bind(&socket)?;
            let socket = S::from(socket.into());
            Ok(if self.hook.is_some() { PollFd::adopt(socket) } else { PollFd::new(socket) })
        })
    }

    fn set_ip_options(&self, socket: &Socket, domain: Domain, kind: Type) -> io::Result<()> {
        if kind == Type::STREAM {
            // A socket that a listener accepts inherits both.
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(KEEP_ALIVE))?;
        }
        if self.broadcast {
            socket.set_broadcast(true)?;
        }
        if self.reuse_address {
            socket.set_reuse_address(true)?;
        }
        if self.reuse_port {
            socket.set_reuse_port(true)?;
        }
        self.only_v6.filter(|_| domain == Domain::IPV6).map_or(Ok(()), |only_v6| socket.set_only_v6(only_v6))
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").field("reuse_port", &self.reuse_port).field("hook", &self.hook.is_some()).finish()
    }
}
