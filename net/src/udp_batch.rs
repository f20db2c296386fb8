//! UDP datagrams in batches, and what their IP headers say.

use crate::UdpSocket;
use gopark_runtime::fd::Direction;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};

/// A UDP datagram that has been put in a buffer. The optional fields need [`UdpSocket::set_recv_details`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// How much of the buffer it fills.
    pub len: usize,
    /// Whether it was longer than the buffer.
    pub is_truncated: bool,
    /// Its sender.
    pub from: SocketAddr,
    /// The address that it was sent to: one of this host's, a broadcast address or a group.
    pub to: Option<IpAddr>,
    /// The number of the interface that it came in on.
    pub interface: Option<u32>,
    /// IPv6's traffic class or IPv4's type of service. The two lowest bits are ECN's.
    pub traffic_class: Option<u8>,
    /// IPv6's hop limit or IPv4's time to live.
    pub hop_limit: Option<u8>,
    pub(crate) reply_from: Option<IpAddr>,
}

impl Received {
    pub(crate) fn new(len: usize, is_truncated: bool, from: SocketAddr) -> Received {
        Received {
            len,
            is_truncated,
            from,
            to: None,
            interface: None,
            traffic_class: None,
            hop_limit: None,
            reply_from: None,
        }
    }

    /// A datagram for its sender. If [`Received::to`] is known, it comes from that address, which a client expects
    /// and which a socket that listens on all of them would not always choose.
    pub fn reply<'a>(&self, buf: &'a [u8]) -> Outgoing<'a> {
        Outgoing { from: self.reply_from, ..Outgoing::new(buf).to(self.from) }
    }
}

/// A UDP datagram to send. All but [`Outgoing::to`] need Linux, and elsewhere make sending give `Unsupported`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Outgoing<'a> {
    pub(crate) buf: &'a [u8],
    pub(crate) to: Option<SocketAddr>,
    pub(crate) from: Option<IpAddr>,
    pub(crate) interface: Option<u32>,
    pub(crate) traffic_class: Option<u8>,
    pub(crate) hop_limit: Option<u8>,
}

impl<'a> Outgoing<'a> {
    /// One for the connected address, with the socket's own settings.
    pub fn new(buf: &'a [u8]) -> Self {
        Outgoing { buf, to: None, from: None, interface: None, traffic_class: None, hop_limit: None }
    }

    /// Sets where it goes.
    pub fn to(self, addr: SocketAddr) -> Self {
        Outgoing { to: Some(addr), ..self }
    }

    /// Sets which of this host's addresses it comes from.
    pub fn source(self, ip: IpAddr) -> Self {
        Outgoing { from: Some(ip), ..self }
    }

    /// Sets the number of the interface that it leaves by.
    pub fn interface(self, index: u32) -> Self {
        Outgoing { interface: Some(index), ..self }
    }

    /// Sets its traffic class or type of service.
    pub fn traffic_class(self, class: u8) -> Self {
        Outgoing { traffic_class: Some(class), ..self }
    }

    /// Sets its hop limit or time to live.
    pub fn hop_limit(self, hops: u8) -> Self {
        Outgoing { hop_limit: Some(hops), ..self }
    }

    pub(crate) fn has_details(&self) -> bool {
        self.from.is_some() || self.interface.is_some() || self.traffic_class.is_some() || self.hop_limit.is_some()
    }
}

impl UdpSocket {
    /// Sets whether a [`Received`] has its optional fields. Set it before the datagrams come. Only Linux has them, and
    /// elsewhere this gives `Unsupported`.
    ///
    /// For other control messages, such as those of segmentation offload, make the call through
    /// [`Polled`](crate::Polled).
    #[doc(alias("SetControlMessage", "IP_PKTINFO"))]
    pub fn set_recv_details(&self, is_on: bool) -> io::Result<()> {
        self.0.control(|socket| socket.set_recv_details(is_on))
    }

    /// Like [`UdpSocket::recv_from`], but says more about the datagram. Parks.
    #[doc(alias("ReadMsgUDP", "recvmsg"))]
    pub fn recv_message(&self, buf: &mut [u8]) -> io::Result<Received> {
        self.recv_batch(&mut [buf]).map(|batch| batch[0])
    }

    /// Parks until there is a datagram, and then takes as many as have come, one into each of `bufs` in order.
    /// On Linux that is one system call. Elsewhere it takes one datagram.
    ///
    /// This server answers each datagram from the address that it was sent to:
    ///
    /// ```no_run
    /// let socket = gopark::net::listen_udp("udp", ":5353")?;
    /// socket.set_recv_details(true)?;
    /// let mut bufs = vec![[0; 1500]; 32];
    /// loop {
    ///     let batch = socket.recv_batch(&mut bufs)?;
    ///     let echoes: Vec<_> = batch.iter().zip(&bufs).map(|(datagram, buf)| datagram.reply(&buf[..datagram.len])).collect();
    ///     let mut done = 0;
    ///     while done < echoes.len() {
    ///         done += socket.send_batch(&echoes[done..]).unwrap_or(1); // Go on past one that is refused.
    ///     }
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias("ReadBatch", "recvmmsg"))]
    pub fn recv_batch(&self, bufs: &mut [impl AsMut<[u8]>]) -> io::Result<Vec<Received>> {
        if bufs.is_empty() {
            return self.0.control(|_| Ok(Vec::new()));
        }
        let mut bufs: Vec<_> = bufs.iter_mut().map(|buf| IoSliceMut::new(buf.as_mut())).collect();
        self.0.retry(Direction::Read, |socket| socket.receive_datagrams(&mut bufs))
    }

    /// Sends one datagram. Parks.
    #[doc(alias("WriteMsgUDP", "sendmsg"))]
    pub fn send_message(&self, datagram: Outgoing<'_>) -> io::Result<()> {
        self.send_batch(&[datagram]).map(drop)
    }

    /// Sends `datagrams` in order, on Linux many for each system call, and returns their number. Parks.
    ///
    /// An error after the first gives a short count. Call again with the rest to learn it, or go on past that one.
    #[doc(alias("WriteBatch", "sendmmsg"))]
    pub fn send_batch(&self, datagrams: &[Outgoing<'_>]) -> io::Result<usize> {
        if datagrams.is_empty() {
            return self.0.control(|_| Ok(0));
        }
        self.0.write_whole(datagrams.len(), |socket, sent| socket.send_datagrams(&datagrams[sent..]))
    }
}
