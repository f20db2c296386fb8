//! Batches of UDP datagrams with their control messages: `recvmmsg` and `sendmmsg`.

use super::count;
use super::message::{Plain, Slot, decode, entries, push, space};
use crate::addr::unmapped;
use crate::{Outgoing, Received};
use libc::{IPPROTO_IP, IPPROTO_IPV6, c_int, in_pktinfo, in6_pktinfo, mmsghdr};
use socket2::{SockAddr, SockRef};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{mem, ptr};

/// The most that the kernel takes in one call, `UIO_MAXIOV`.
const LARGEST_BATCH: usize = 1024;
/// Room for the four that an IPv4 datagram has on an IPv6 socket, and as much again for any that the user turns on.
const CONTROL: usize = 8 * space(size_of::<in6_pktinfo>());

// SAFETY: it is three 32-bit integers.
unsafe impl Plain for in_pktinfo {}
// SAFETY: it is 16 bytes and a 32-bit integer.
unsafe impl Plain for in6_pktinfo {}

pub(crate) fn set_recv_details(socket: &UdpSocket, is_on: bool) -> io::Result<()> {
    let set = |level, option| {
        let (value, len) = (c_int::from(is_on), size_of::<c_int>() as _);
        // SAFETY: `value` has that length, and outlives the call.
        count(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, (&raw const value).cast(), len) } as _)
            .map(drop)
    };
    // An IPv6 socket needs these too, for its IPv4 traffic.
    [libc::IP_PKTINFO, libc::IP_RECVTOS, libc::IP_RECVTTL]
        .into_iter()
        .try_for_each(|option| set(IPPROTO_IP, option))?;
    if SockRef::from(socket).local_addr()?.is_ipv4() {
        return Ok(());
    }
    let options = [libc::IPV6_RECVPKTINFO, libc::IPV6_RECVTCLASS, libc::IPV6_RECVHOPLIMIT];
    options.into_iter().try_for_each(|option| set(IPPROTO_IPV6, option))
}

/// Fills as many of `bufs` as there are datagrams.
pub(crate) fn receive_datagrams(socket: &UdpSocket, bufs: &mut [IoSliceMut<'_>]) -> io::Result<Vec<Received>> {
    let mut slots: Vec<_> = bufs.iter().take(LARGEST_BATCH).map(|_| Slot::<CONTROL>::new()).collect();
    let mut headers: Vec<_> =
        slots.iter_mut().zip(bufs).map(|(slot, buf)| mmsghdr { msg_hdr: slot.header(buf), msg_len: 0 }).collect();
    let (fd, len) = (socket.as_raw_fd(), headers.len() as _);
    // SAFETY: there are that many headers, and all that they point at outlives the call.
    let filled = count(unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), len, 0, ptr::null_mut()) } as _)?;
    let describe = |(slot, header): (&mut Slot<CONTROL>, &mmsghdr)| {
        // SAFETY: the call has filled this one.
        let (sender, control) = unsafe { slot.contents(&header.msg_hdr) };
        let from = sender.as_socket().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "not an IP socket"))?;
        let is_truncated = header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0;
        let mut received = Received::new(header.msg_len as usize, is_truncated, unmapped(from));
        entries(control).for_each(|(level, kind, data)| _ = note(&mut received, level, kind, data));
        Ok(received)
    };
    slots.iter_mut().zip(&headers[..filled]).map(describe).collect()
}

fn note(received: &mut Received, level: c_int, kind: c_int, data: &[u8]) -> Option<()> {
    let number = || u8::try_from(decode::<c_int>(data)?).ok();
    match (level, kind) {
        (IPPROTO_IP, libc::IP_PKTINFO) => {
            let info: in_pktinfo = decode(data)?;
            let ip = |addr: libc::in_addr| Some(IpAddr::from(addr.s_addr.to_ne_bytes()));
            // They differ for a broadcast or a multicast, whose address cannot be a reply's source.
            (received.to, received.reply_from) = (ip(info.ipi_addr), ip(info.ipi_spec_dst));
            received.interface = info.ipi_ifindex.try_into().ok();
        }
        (IPPROTO_IPV6, libc::IPV6_PKTINFO) if received.from.is_ipv6() => {
            let info: in6_pktinfo = decode(data)?;
            received.to = Some(info.ipi6_addr.s6_addr.into());
            received.reply_from = received.to.filter(|to| !to.is_multicast());
            received.interface = Some(info.ipi6_ifindex);
        }
        (IPPROTO_IP, libc::IP_TOS) => received.traffic_class = data.first().copied(),
        (IPPROTO_IPV6, libc::IPV6_TCLASS) => received.traffic_class = number(),
        (IPPROTO_IP, libc::IP_TTL) | (IPPROTO_IPV6, libc::IPV6_HOPLIMIT) => received.hop_limit = number(),
        _ => {}
    }
    Some(())
}

/// Sends some of `datagrams`, from the first on, and says how many.
pub(crate) fn send_datagrams(socket: &UdpSocket, datagrams: &[Outgoing<'_>]) -> io::Result<usize> {
    let mut parts = Vec::with_capacity(datagrams.len().min(LARGEST_BATCH));
    for datagram in datagrams.iter().take(LARGEST_BATCH) {
        match control_for(socket, datagram) {
            Ok(control) => parts.push((IoSlice::new(datagram.buf), datagram.to.map(SockAddr::from), control)),
            Err(error) if parts.is_empty() => return Err(error),
            // Those before it go, as when the kernel refuses one.
            Err(_) => break,
        }
    }
    let header = |(buf, to, control): &(IoSlice<'_>, Option<SockAddr>, Vec<u8>)| {
        // SAFETY: zeroes are a valid `msghdr`.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        if let Some(to) = to {
            (header.msg_name, header.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
        }
        (header.msg_iov, header.msg_iovlen) = (ptr::from_ref(buf).cast_mut().cast(), 1);
        (header.msg_control, header.msg_controllen) = (control.as_ptr().cast_mut().cast(), control.len() as _);
        mmsghdr { msg_hdr: header, msg_len: 0 }
    };
    let mut headers: Vec<_> = parts.iter().map(header).collect();
    let (fd, len) = (socket.as_raw_fd(), headers.len() as _);
    // SAFETY: there are that many headers. What they point at outlives the call, which only reads it.
    count(unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), len, libc::MSG_NOSIGNAL as _) } as _)
}

/// The kernel heeds the messages of the destination's family, whatever the socket's, and ignores the others.
fn control_for(socket: &UdpSocket, datagram: &Outgoing<'_>) -> io::Result<Vec<u8>> {
    let mut control = Vec::new();
    if !datagram.has_details() {
        return Ok(control);
    }
    let is_ipv4 = unmapped(datagram.to.map_or_else(|| socket.peer_addr(), Ok)?).is_ipv4();
    let (level, class, limit, any) = if is_ipv4 {
        (IPPROTO_IP, libc::IP_TOS, libc::IP_TTL, IpAddr::from(Ipv4Addr::UNSPECIFIED))
    } else {
        (IPPROTO_IPV6, libc::IPV6_TCLASS, libc::IPV6_HOPLIMIT, IpAddr::from(Ipv6Addr::UNSPECIFIED))
    };
    let interface = datagram.interface.unwrap_or(0);
    match datagram.from.or(datagram.interface.map(|_| any)).map(|from| from.to_canonical()) {
        None => {}
        Some(IpAddr::V4(from)) if is_ipv4 => {
            let [ipi_spec_dst, ipi_addr] =
                [u32::from_ne_bytes(from.octets()), 0].map(|s_addr| libc::in_addr { s_addr });
            let info = in_pktinfo { ipi_ifindex: interface as _, ipi_spec_dst, ipi_addr };
            push(&mut control, level, libc::IP_PKTINFO, &[info]);
        }
        Some(IpAddr::V6(from)) if !is_ipv4 => {
            let info = in6_pktinfo { ipi6_addr: libc::in6_addr { s6_addr: from.octets() }, ipi6_ifindex: interface };
            push(&mut control, level, libc::IPV6_PKTINFO, &[info]);
        }
        Some(_) => {
            return Err(crate::address::invalid("a datagram's source and destination are of different families"));
        }
    }
    for (kind, value) in [(class, datagram.traffic_class), (limit, datagram.hop_limit)] {
        value.into_iter().for_each(|value| push(&mut control, level, kind, &[c_int::from(value)]));
    }
    Ok(control)
}
