//! UDP.

use super::addresses::Protocol;
use super::wire::Route;
use super::world::{Chore, Id, World, errno, lost};
use crate::Received;
use crate::setup::Setup;
use gopark_runtime::fd::Direction;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::net::SocketAddr;

const LARGEST_DATAGRAM: usize = 65_507;
/// About as many small ones as Linux's default buffer holds.
const MOST_UNREAD: usize = 256;

#[derive(Default)]
pub(super) struct Mailbox {
    pub(super) peer: Option<SocketAddr>,
    unread: VecDeque<(SocketAddr, Vec<u8>)>,
}

impl World {
    pub(super) fn bind_udp(&mut self, host: usize, setup: &Setup, addr: SocketAddr) -> io::Result<Id> {
        self.bind(host, Protocol::Udp, setup, addr).inspect(|&id| drop(self.mailboxes.insert(id, Mailbox::default())))
    }

    pub(super) fn connect_udp(&mut self, id: Id, peer: SocketAddr) -> io::Result<()> {
        let route = self.route(self.bindings.get(&id).ok_or_else(lost)?, peer)?;
        self.bindings.entry(id).and_modify(|binding| binding.local = route.source);
        self.mailboxes.entry(id).and_modify(|mailbox| mailbox.peer = Some(route.destination));
        Ok(())
    }

    pub(super) fn send_datagram(&mut self, id: Id, bufs: &[IoSlice<'_>], to: Option<SocketAddr>) -> io::Result<usize> {
        let to = to.or(self.mailboxes.get(&id).ok_or_else(lost)?.peer).ok_or_else(|| errno(libc::EDESTADDRREQ))?;
        let route = self.route(&self.bindings[&id], to)?;
        let bytes = Vec::from_iter(bufs.iter().map(|buf| &**buf)).concat();
        if bytes.len() > LARGEST_DATAGRAM {
            return Err(errno(libc::EMSGSIZE));
        }
        let is_doubled = !route.is_local() && self.happens(self.faults.datagram_duplication);
        for _ in 0..=u8::from(is_doubled) {
            let arrival = self.arrival(route);
            self.plan(arrival, Chore::Datagram(route, bytes.clone()));
        }
        Ok(bytes.len())
    }

    pub(super) fn receive_datagram(&mut self, route: Route, bytes: Vec<u8>) {
        let is_lost = !self.is_clear(route) || !route.is_local() && self.happens(self.faults.datagram_loss);
        let is_open = |it: &Mailbox| it.peer.is_none_or(|peer| peer == route.source) && it.unread.len() < MOST_UNREAD;
        let open = self.mailboxes.iter().filter(|(_, mailbox)| is_open(mailbox)).map(|(&id, _)| id).collect();
        let Some(id) = self.addressee(route, open).filter(|_| !is_lost) else {
            return self.log.note(format_args!("udp {route} lost"), &bytes);
        };
        self.log.note(format_args!("udp {route}"), &bytes);
        self.mailboxes.entry(id).or_default().unread.push_back((route.source, bytes));
        self.wake(id, Direction::Read);
    }

    pub(super) fn take_datagram(&mut self, id: Id, bufs: &mut [IoSliceMut<'_>], is_peek: bool) -> io::Result<Received> {
        let unread = &mut self.mailboxes.get_mut(&id).ok_or_else(lost)?.unread;
        let (sender, bytes) = unread.front().ok_or(ErrorKind::WouldBlock)?;
        let len = (&bytes[..]).read_vectored(bufs)?;
        let received = Received::new(len, len < bytes.len(), *sender);
        if !is_peek {
            unread.pop_front();
        }
        Ok(received)
    }
}
