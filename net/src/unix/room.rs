//! Waiting for room in another socket's queue.
//!
//! Linux reports room for datagrams only to a socket that is connected to their receiver. So a sender that is not makes
//! one that is, as a lookout. Room in a backlog, and anything on the other systems, has no event: it is tried at intervals.

use crate::{UnixDatagram, UnixSocketAddr, sys};
use gopark_runtime::context::Context;
use gopark_runtime::fd::{self, Direction, Lookout, may_block, would_block};
use gopark_runtime::time;
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net;
use std::time::Duration;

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
        let mut lookout = None;
        let mut attempt = |socket: &net::UnixDatagram| {
            // A send that fails gives its own socket an edge, so making one after every edge would spin.
            if lookout.as_ref().map_or(Ok(false), is_full)? {
                return Err(ErrorKind::WouldBlock.into());
            }
            match (send(socket), to) {
                (Err(error), _) if sys::is_receiver_full(&error) => {
                    if self.0.is_nonblocking() {
                        Err(ErrorKind::WouldBlock.into())
                    } else {
                        Ok(None)
                    }
                }
                (Err(error), Some(to)) if error.kind() == ErrorKind::WouldBlock && !self.0.is_nonblocking() => {
                    // A new one each time, since the address may have passed to another socket.
                    lookout = None;
                    lookout = self.lookout_for(to).ok();
                    match &lookout {
                        // Asking is also what makes the kernel report the room.
                        Some(lookout) if is_full(lookout)? || is_full(socket)? => Err(error),
                        Some(_) => Err(ErrorKind::Interrupted.into()),
                        None => Ok(None),
                    }
                }
                (result, _) => result.map(Some),
            }
        };
        if let Some(sent) = self.0.retry(Direction::Write, &mut attempt)? {
            return Ok(sent);
        }
        at_intervals(&Context::background(), || {
            let is_late = limit.is_some_and(|limit| limit <= time::now());
            if is_late { Err(fd::timed_out()) } else { self.0.retry(Direction::Write, &mut attempt) }
        })
    }

    fn lookout_for(&self, receiver: &UnixSocketAddr) -> io::Result<Lookout<'_, Socket>> {
        let socket = sys::socket(Domain::UNIX, Type::DGRAM)?;
        may_block(|| socket.connect(&sys::raw_unix_addr(receiver)?))?;
        self.0.post_lookout(socket)
    }
}
