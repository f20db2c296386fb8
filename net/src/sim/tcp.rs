//! TCP, as a program on Linux sees it. [`wire`](super::wire) keeps segments in order, so there are no sequence numbers.

use super::addresses::Protocol;
use super::wire::Route;
use super::world::{Id, World, errno, lost};
use crate::setup::Setup;
use gopark_runtime::fd::Direction;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};

/// How far a writer may get ahead of its reader.
const WINDOW: usize = 64 << 10;

pub(super) enum Segment {
    Syn,
    SynAck,
    Data(Vec<u8>),
    Fin,
    Reset,
    KeepAlive,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Connecting,
    Open,
    Broken,
}

/// One end of a connection.
pub(super) struct Stream {
    pub(super) route: Route,
    pub(super) resets_on_close: bool,
    /// `SO_ERROR`. Only the first call to meet it gets it.
    error: Option<i32>,
    state: State,
    inbox: VecDeque<u8>,
    /// How much of what it has written the peer has yet to read.
    ahead: usize,
    has_had_fin: bool,
    is_read_shut: bool,
    is_write_shut: bool,
}

impl Stream {
    fn new(route: Route, state: State) -> Stream {
        Stream {
            route,
            resets_on_close: false,
            error: None,
            state,
            inbox: VecDeque::new(),
            ahead: 0,
            has_had_fin: false,
            is_read_shut: false,
            is_write_shut: false,
        }
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        (self.state == State::Open).then_some(self.route.destination)
    }

    pub(super) fn take_error(&mut self) -> Option<io::Error> {
        self.error.take().map(errno)
    }
}

/// The program's calls.
impl World {
    pub(super) fn listen(&mut self, host: usize, setup: &Setup, addr: SocketAddr) -> io::Result<Id> {
        self.bind(host, Protocol::Tcp, setup, addr).inspect(|&id| drop(self.backlogs.insert(id, VecDeque::new())))
    }

    pub(super) fn accept(&mut self, listener: Id) -> io::Result<(Id, SocketAddr)> {
        let id = self.backlogs.get_mut(&listener).ok_or_else(lost)?.pop_front().ok_or(ErrorKind::WouldBlock)?;
        Ok((id, self.stream(id)?.route.destination))
    }

    pub(super) fn dial(
        &mut self,
        host: usize,
        setup: &Setup,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> io::Result<Id> {
        let id = self.bind(host, Protocol::Tcp, setup, local.unwrap_or(any_address_for(peer)))?;
        let route = self.route(&self.bindings[&id], peer).inspect_err(|_| self.forget(id))?;
        self.bindings.entry(id).and_modify(|binding| binding.local = route.source);
        self.streams.insert(id, Stream::new(route, State::Connecting));
        self.transmit(id, route, Segment::Syn);
        Ok(id)
    }

    pub(super) fn stream(&mut self, id: Id) -> io::Result<&mut Stream> {
        self.streams.get_mut(&id).ok_or_else(lost)
    }

    /// What came before a reset can still be read.
    pub(super) fn read(&mut self, id: Id, bufs: &mut [IoSliceMut<'_>], is_peek: bool) -> io::Result<usize> {
        let (stream, room) = (self.stream(id)?, bufs.iter().map(|buf| buf.len()).sum::<usize>());
        if stream.inbox.is_empty() {
            return match stream.state {
                _ if stream.has_had_fin || room == 0 => Ok(0),
                State::Broken => stream.take_error().map_or(Ok(0), Err),
                _ if stream.is_read_shut => Ok(0),
                _ => Err(ErrorKind::WouldBlock.into()),
            };
        }
        let most = stream.inbox.len().min(room);
        let (most, inbox) = (self.perhaps_fewer(most), &mut self.stream(id)?.inbox);
        let count = (&inbox.make_contiguous()[..most]).read_vectored(bufs)?;
        if !is_peek {
            inbox.drain(..count);
            self.streams.entry(id ^ 1).and_modify(|peer| peer.ahead -= count);
            self.wake(id ^ 1, Direction::Write);
        }
        Ok(count)
    }

    pub(super) fn write(&mut self, id: Id, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let (stream, len) = (self.stream(id)?, bufs.iter().map(|buf| buf.len()).sum::<usize>());
        if stream.state == State::Broken || stream.is_write_shut {
            return Err(stream.take_error().unwrap_or_else(|| errno(libc::EPIPE)));
        }
        let (route, most) = (stream.route, len.min(WINDOW - stream.ahead));
        if most == 0 {
            return if len == 0 { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        let (count, mut bytes) = (self.perhaps_fewer(most), Vec::new());
        bufs.iter().for_each(|buf| bytes.extend_from_slice(&buf[..buf.len().min(count - bytes.len())]));
        self.stream(id)?.ahead += count;
        self.transmit(id, route, Segment::Data(bytes));
        Ok(count)
    }

    /// It draws a share and not a count, so that a run goes the same way if a message is a byte longer.
    fn perhaps_fewer(&mut self, most: usize) -> usize {
        let share = self.random.f64();
        if self.happens(self.faults.short_transfers) { most.min(1 + (most as f64 * share) as usize) } else { most }
    }

    pub(super) fn shutdown(&mut self, id: Id, how: Shutdown) -> io::Result<()> {
        let stream = self.stream(id)?;
        stream.peer().ok_or_else(|| errno(libc::ENOTCONN))?;
        stream.is_read_shut |= how != Shutdown::Write;
        if how != Shutdown::Read && !stream.is_write_shut {
            stream.is_write_shut = true;
            let route = stream.route;
            self.transmit(id, route, Segment::Fin);
        }
        self.wake_both(id);
        Ok(())
    }

    /// What closing sends, if `id` is a stream. Data that was never read makes it a reset.
    pub(super) fn say_goodbye(&mut self, id: Id) {
        let Some(stream) = self.streams.get(&id).filter(|stream| stream.state != State::Broken) else { return };
        let route = stream.route;
        if self.is_sending_syn(id) {
            // Its SYN has not arrived, and without the handshake no program would hear of it.
            self.flows.remove(&id);
        } else if stream.resets_on_close || !stream.inbox.is_empty() || stream.state == State::Connecting {
            self.abort(id, route);
        } else if !stream.is_write_shut {
            self.transmit(id, route, Segment::Fin);
        }
    }
}

/// The kernel's own work.
impl World {
    pub(super) fn receive_segment(&mut self, id: Id, route: Route, segment: Segment) {
        let (name, bytes) = match &segment {
            Segment::Syn => ("SYN", &[][..]),
            Segment::SynAck => ("SYN-ACK", &[][..]),
            Segment::Data(bytes) => ("data", &bytes[..]),
            Segment::Fin => ("FIN", &[][..]),
            Segment::Reset => ("RST", &[][..]),
            Segment::KeepAlive => ("keep-alive", &[][..]),
        };
        if !bytes.is_empty() && !route.is_local() && self.happens(self.faults.resets) {
            self.log.note(format_args!("tcp {route} is reset in place of"), bytes);
            self.break_stream(id, libc::ECONNRESET);
            return self.transmit(id, route.reversed(), Segment::Reset);
        }
        self.log.note(format_args!("tcp {route} {name}"), bytes);
        match (segment, self.streams.get_mut(&id).filter(|stream| stream.state != State::Broken)) {
            (Segment::Syn, _) => self.answer_syn(id, route),
            (Segment::Reset, _) => self.break_stream(id, libc::ECONNRESET),
            (Segment::Data(_), None) => self.abort(id, route.reversed()),
            (Segment::Fin, None) => {}
            (_, None) => self.transmit(id, route.reversed(), Segment::Reset),
            (Segment::KeepAlive, Some(_)) => {}
            (Segment::SynAck, Some(stream)) => {
                stream.state = State::Open;
                self.wake(id, Direction::Write);
            }
            (Segment::Data(bytes), Some(stream)) => {
                stream.inbox.extend(&bytes);
                self.wake(id, Direction::Read);
            }
            (Segment::Fin, Some(stream)) => {
                stream.has_had_fin = true;
                self.wake(id, Direction::Read);
            }
        }
    }

    fn abort(&mut self, id: Id, route: Route) {
        self.lose_unsent(id);
        self.transmit(id, route, Segment::Reset);
    }

    fn answer_syn(&mut self, id: Id, route: Route) {
        let Some(listener) = self.addressee(route, self.backlogs.keys().copied().collect()) else {
            return self.transmit(id, route.reversed(), Segment::Reset);
        };
        self.bindings.insert(id, self.bindings[&listener].accepted_at(route.destination));
        self.streams.insert(id, Stream::new(route.reversed(), State::Open));
        self.backlogs.entry(listener).or_default().push_back(id);
        self.transmit(id, route.reversed(), Segment::SynAck);
        self.wake(listener, Direction::Read);
    }

    pub(super) fn break_stream(&mut self, id: Id, cause: i32) {
        let Some(stream) = self.streams.get_mut(&id).filter(|stream| stream.state != State::Broken) else { return };
        stream.error = Some(match cause {
            libc::ECONNRESET if stream.state == State::Connecting => libc::ECONNREFUSED,
            libc::ECONNRESET if stream.has_had_fin => libc::EPIPE,
            cause => cause,
        });
        stream.state = State::Broken;
        self.lose_unsent(id);
        self.wake_both(id);
    }

    pub(super) fn keep_alive(&mut self, id: Id) {
        if let Some(stream) = self.streams.get(&id).filter(|stream| stream.state != State::Broken) {
            self.transmit(id, stream.route, Segment::KeepAlive);
        }
    }
}

pub(super) fn any_address_for(peer: SocketAddr) -> SocketAddr {
    if peer.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() }
}
