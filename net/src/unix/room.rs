//! Waiting for room in another socket's queue.
//!
//! Linux reports room for datagrams only to a socket that is connected to their receiver. So a sender that is not makes
//! one that is, as a lookout. Room in a backlog, and anything on the other systems, has no event: it is tried at intervals.

use crate::{UnixDatagram, UnixSocketAddr, sys};
use gopark_runtime::context::Context;
use gopark_runtime::fd::{self, Direction, PollFd, may_block, would_block};
use gopark_runtime::{block_on, time};
use socket2::{Domain, Socket, Type};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net;
use std::task::Poll;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Repeats `attempt` until it gives something, with growing pauses. Parks.
pub(super) fn at_intervals<T>(context: &Context, mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        context.check()?;
        match attempt()? {
            Some(done) => return Ok(done),
            None => _ = context.sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn is_full(socket: &impl AsFd) -> io::Result<bool> {
    would_block(socket.as_fd(), Direction::Write, Duration::ZERO)
}

impl UnixDatagram {
    /// Repeats `send`, which sends to `to` or else to the connected address, until there is room. Parks.
    pub(super) fn send_when_there_is_room(
        &self,
        to: Option<&UnixSocketAddr>,
        send: impl Fn(&net::UnixDatagram) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let limit = self.write_timeout()?.and_then(|timeout| time::now().checked_add(timeout));
        let attempt = |socket: &net::UnixDatagram| match send(socket) {
            Err(error) if self.0.is_nonblocking() && sys::is_receiver_full(&error) => Err(ErrorKind::WouldBlock.into()),
            Err(error) if sys::is_receiver_full(&error) => Ok(None),
            // The wait for one receiver must not keep the turn from those who send to others.
            Err(error) if error.kind() == ErrorKind::WouldBlock && to.is_some() && !self.0.is_nonblocking() => {
                let is_own_buffer_full = socket.peer_addr().is_err() && is_full(socket)?;
                if is_own_buffer_full { Err(error) } else { Ok(None) }
            }
            result => result.map(Some),
        };
        at_intervals(&Context::background(), || {
            loop {
                if let Some(sent) = self.0.retry(Direction::Write, attempt)? {
                    return Ok(Some(sent));
                } else if limit.is_some_and(|limit| limit <= time::now()) {
                    return Err(fd::timed_out());
                }
                // A new one each time, since the address may have passed to another socket.
                match to.and_then(|to| lookout_for(to).ok()) {
                    Some(lookout) if lookout.control(is_full)? => self.wait_for_room(&lookout, limit)?,
                    _ => return Ok(None),
                }
            }
        })
    }

    /// Parks until `lookout` could send. A close or a deadline of this socket ends the wait, as does `limit`.
    fn wait_for_room(&self, lookout: &PollFd<Socket>, limit: Option<Instant>) -> io::Result<()> {
        let wait_if = |must_wait| if must_wait { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) };
        lookout.set_deadline(Direction::Write, limit)?;
        block_on(poll_fn(|context| match self.0.poll(Direction::Write, context, |_| wait_if(true)) {
            // Asking is also what makes the kernel report the room.
            Poll::Pending => lookout.poll(Direction::Write, context, |lookout| wait_if(is_full(lookout)?)),
            interrupted => interrupted,
        }))
    }
}

fn lookout_for(receiver: &UnixSocketAddr) -> io::Result<PollFd<Socket>> {
    let socket = sys::socket(Domain::UNIX, Type::DGRAM)?;
    may_block(|| socket.connect(&sys::raw_unix_addr(receiver)?))?;
    Ok(PollFd::new(socket))
}
