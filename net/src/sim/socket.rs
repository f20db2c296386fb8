//! The handle to a virtual socket, with the calls that [`Backend`] passes on.

use super::tcp::{Stream, any_address_for};
use super::world::{Id, OUTSIDE, Shared, World, errno, lost, unsupported};
use crate::backend::Backend;
use crate::setup::Setup;
use crate::{Outgoing, Received};
use gopark_runtime::fd::PollFd;
use gopark_runtime::sim::hosts;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::{fmt, slice};

type Fd<S> = PollFd<Backend<S>>;

/// The caller's host.
pub(crate) struct Here {
    shared: Arc<Shared>,
    host: usize,
}

/// `None` unless the caller is in a simulation that has a network.
#[inline]
pub(crate) fn here() -> Option<Here> {
    let (network, host) = hosts::network()?;
    Some(Here { shared: network.downcast().expect("there is one type of network"), host })
}

impl Here {
    pub(crate) fn look_up(&self, name: &str) -> io::Result<IpAddr> {
        self.shared.with(|world| world.look_up(name))
    }

    pub(crate) fn listen(&self, setup: &Setup, addr: SocketAddr) -> io::Result<Fd<net::TcpListener>> {
        self.open(setup, |world| world.listen(self.host, setup, addr))
    }

    /// Starts to connect. The socket has a peer or an error once that is over.
    pub(crate) fn dial(
        &self,
        setup: &Setup,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> io::Result<Fd<net::TcpStream>> {
        self.open(setup, |world| world.dial(self.host, setup, local, peer))
    }

    pub(crate) fn bind_udp(&self, setup: &Setup, addr: SocketAddr) -> io::Result<Fd<net::UdpSocket>> {
        self.open(setup, |world| world.bind_udp(self.host, setup, addr))
    }

    pub(crate) fn dial_udp(
        &self,
        setup: &Setup,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> io::Result<Fd<net::UdpSocket>> {
        let fd = self.bind_udp(setup, local.unwrap_or(any_address_for(peer)))?;
        fd.control(|socket| socket.connect(peer)).map(|()| fd)
    }

    fn open<S: AsFd>(&self, setup: &Setup, open: impl FnOnce(&mut World) -> io::Result<Id>) -> io::Result<Fd<S>> {
        self.shared.with(open).map(|id| Socket::polled(&self.shared, id, setup.broadcast))
    }
}

/// Dropping it closes the socket.
pub(crate) struct Socket {
    shared: Arc<Shared>,
    id: Id,
    /// These are kept for their getters, and change nothing.
    ttl: AtomicU8,
    nodelay: AtomicBool,
    broadcast: AtomicBool,
}

/// Calls that give `Unsupported`.
macro_rules! lacking {
    ($($what:literal: $(fn $name:ident($($type:ty),*) -> $result:ty;)*)*) => {$($(
        pub(crate) fn $name(&self, $(_: $type),*) -> io::Result<$result> {
            Err(unsupported($what))
        }
    )*)*};
}

impl Socket {
    fn polled<S: AsFd>(shared: &Arc<Shared>, id: Id, broadcast: bool) -> Fd<S> {
        let socket =
            Socket { shared: shared.clone(), id, ttl: 64.into(), nodelay: true.into(), broadcast: broadcast.into() };
        let (fd, edges) = PollFd::without_descriptor(Backend::Virtual(Box::new(socket)));
        shared.with(|world| _ = world.bindings.entry(id).and_modify(|binding| binding.edges = Some(edges)));
        fd
    }

    fn with<T>(&self, call: impl FnOnce(&mut World, Id) -> io::Result<T>) -> io::Result<T> {
        if !self.shared.has_caller() {
            return Err(io::Error::new(io::ErrorKind::NetworkDown, OUTSIDE));
        }
        self.shared.with(|world| call(world, self.id))
    }

    pub(crate) fn accept(&self) -> io::Result<(Fd<net::TcpStream>, SocketAddr)> {
        self.with(World::accept).map(|(id, peer)| (Socket::polled(&self.shared, id, false), peer))
    }

    pub(crate) fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        self.with(|world, id| world.connect_udp(id, peer))
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.with(|world, id| world.shutdown(id, how))
    }

    pub(crate) fn reset_on_close(&self) -> io::Result<()> {
        self.with(|world, id| world.stream(id).map(|stream| stream.resets_on_close = true))
    }

    pub(crate) fn local_addr(&self) -> io::Result<SocketAddr> {
        self.with(|world, id| world.bindings.get(&id).map(|binding| binding.local).ok_or_else(lost))
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SocketAddr> {
        let peer = self.with(|world, id| match world.mailboxes.get(&id) {
            Some(mailbox) => Ok(mailbox.peer),
            None => world.stream(id).map(|stream| stream.peer()),
        });
        peer?.ok_or_else(|| errno(libc::ENOTCONN))
    }

    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.local_addr()?;
        self.with(|world, id| Ok(world.streams.get_mut(&id).and_then(Stream::take_error)))
    }

    pub(crate) fn send(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.with(|world, id| match world.mailboxes.contains_key(&id) {
            true => world.send_datagram(id, bufs, None),
            false => world.write(id, bufs),
        })
    }

    pub(crate) fn send_to(&self, buf: &[u8], to: SocketAddr) -> io::Result<usize> {
        self.with(|world, id| world.send_datagram(id, &[IoSlice::new(buf)], Some(to)))
    }

    /// Sends the first alone.
    pub(crate) fn send_datagrams(&self, datagrams: &[Outgoing<'_>]) -> io::Result<usize> {
        match datagrams[0] {
            first if first.has_details() => Err(unsupported("IP headers")),
            first => self.with(|world, id| world.send_datagram(id, &[IoSlice::new(first.buf)], first.to)).map(|_| 1),
        }
    }

    fn receive(&self, bufs: &mut [IoSliceMut<'_>], is_peek: bool) -> io::Result<usize> {
        self.with(|world, id| match world.mailboxes.contains_key(&id) {
            true => world.take_datagram(id, bufs, is_peek).map(|datagram| datagram.len),
            false => world.read(id, bufs, is_peek),
        })
    }

    pub(crate) fn recv_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.receive(bufs, false)
    }

    pub(crate) fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.receive(&mut [IoSliceMut::new(buf)], false)
    }

    pub(crate) fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.receive(&mut [IoSliceMut::new(buf)], true)
    }

    fn receive_from(&self, buf: &mut [u8], is_peek: bool) -> io::Result<(usize, SocketAddr)> {
        let datagram = self.with(|world, id| world.take_datagram(id, &mut [IoSliceMut::new(buf)], is_peek))?;
        Ok((datagram.len, datagram.from))
    }

    pub(crate) fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive_from(buf, false)
    }

    pub(crate) fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive_from(buf, true)
    }

    pub(crate) fn receive_datagrams(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Vec<Received>> {
        self.with(|world, id| {
            let mut taken = bufs.iter_mut().map(|buf| world.take_datagram(id, slice::from_mut(buf), false));
            let first = taken.next().transpose()?;
            Ok(first.into_iter().chain(taken.map_while(Result::ok)).collect())
        })
    }

    pub(crate) fn set_ttl(&self, ttl: u32) -> io::Result<()> {
        let ttl = u8::try_from(ttl).ok().filter(|&ttl| ttl > 0);
        ttl.map(|ttl| self.ttl.store(ttl, Relaxed)).ok_or_else(|| errno(libc::EINVAL))
    }

    pub(crate) fn ttl(&self) -> io::Result<u32> {
        Ok(self.ttl.load(Relaxed).into())
    }

    pub(crate) fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.nodelay.store(nodelay, Relaxed);
        Ok(())
    }

    pub(crate) fn nodelay(&self) -> io::Result<bool> {
        Ok(self.nodelay.load(Relaxed))
    }

    pub(crate) fn set_broadcast(&self, broadcast: bool) -> io::Result<()> {
        self.broadcast.store(broadcast, Relaxed);
        Ok(())
    }

    pub(crate) fn broadcast(&self) -> io::Result<bool> {
        Ok(self.broadcast.load(Relaxed))
    }

    lacking! {
        "IP headers":
        fn set_recv_details(bool) -> ();

        "multicast":
        fn set_multicast_loop_v4(bool) -> ();
        fn multicast_loop_v4() -> bool;
        fn set_multicast_loop_v6(bool) -> ();
        fn multicast_loop_v6() -> bool;
        fn set_multicast_ttl_v4(u32) -> ();
        fn multicast_ttl_v4() -> u32;
        fn join_multicast_v4(&Ipv4Addr, &Ipv4Addr) -> ();
        fn join_multicast_v6(&Ipv6Addr, u32) -> ();
        fn leave_multicast_v4(&Ipv4Addr, &Ipv4Addr) -> ();
        fn leave_multicast_v6(&Ipv6Addr, u32) -> ();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shared.with(|world| world.close(self.id));
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (addr, peer) = (self.local_addr().ok(), self.peer_addr().ok());
        f.debug_struct("VirtualSocket").field("addr", &addr).field("peer", &peer).finish()
    }
}
