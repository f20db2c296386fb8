//! macOS and FreeBSD: one UDP datagram for each call, and no control messages.

use super::message::Slot;
use super::{count, in_own_family, send};
use crate::addr::unmapped;
use crate::{Outgoing, Received};
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

fn no_details() -> io::Error {
    io::Error::new(ErrorKind::Unsupported, "only on Linux do datagrams have details")
}

pub(crate) fn set_recv_details(_socket: &UdpSocket, is_on: bool) -> io::Result<()> {
    if is_on { Err(no_details()) } else { Ok(()) }
}

pub(crate) fn receive_datagrams(socket: &UdpSocket, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Vec<Received>> {
    let mut slot = Slot::<0>::new();
    let mut header = slot.header(&mut bufs[0]);
    // SAFETY: all that the header points at outlives the call.
    let len = count(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, 0) })?;
    // SAFETY: the call has succeeded.
    let from = unsafe { slot.contents(&header) }.0.as_socket();
    let from = from.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "not an IP socket"))?;
    Ok(vec![Received::new(len, header.msg_flags & libc::MSG_TRUNC != 0, unmapped(from))])
}

pub(crate) fn send_datagrams(socket: &UdpSocket, datagrams: &[Outgoing<'_>]) -> io::Result<usize> {
    let sent = match &datagrams[0] {
        datagram if datagram.has_details() => Err(no_details()),
        &Outgoing { buf, to: Some(to), .. } => in_own_family(socket, to, |to| socket.send_to(buf, to)),
        Outgoing { buf, .. } => send(socket, buf),
    };
    sent.map(|_| 1)
}
