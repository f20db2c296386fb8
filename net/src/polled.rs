//! `Polled`: a user's descriptor on the netpoller.

use crate::sys;
use gopark_runtime::context::Close;
use gopark_runtime::fd::{Direction, PollFd, may_block, would_block};
use socket2::SockRef;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

/// Makes any descriptor that the system can poll park like a socket: an eventfd, a terminal, a device.
///
/// `Read` and `Write` go straight to the descriptor. [`Polled::read_with`] and [`Polled::write_with`]
/// take any other system call. Clones are handles to one `T`, and a descriptor belongs in one `Polled` only.
///
/// ```
/// use gopark::net::Polled;
/// use std::io::{self, Write};
///
/// let (reader, mut writer) = io::pipe()?;
/// let reader = Polled::new(reader)?;
/// writer.write_all(b"ping")?;
/// drop(writer);
/// assert_eq!(io::read_to_string(reader)?, "ping");
/// # io::Result::Ok(())
/// ```
#[derive(Debug)]
#[doc(alias("RawConn", "SyscallConn", "AsyncFd"))]
pub struct Polled<T: AsFd = OwnedFd>(PollFd<T>, Flags);

/// Whose `O_NONBLOCK` is. It belongs to the open file, and so to every process that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flags {
    Ours,
    /// A shell or a parent relies on it, so each call is made only once `poll` says that it can go ahead.
    Shared,
}

socket_deadlines!(Polled<T>);

impl<T: AsFd> Polled<T> {
    /// Puts the descriptor, and so any duplicate of it, in non-blocking mode for good.
    ///
    /// A terminal, and whatever is also a standard descriptor, keeps its flags, since other processes share them.
    /// A call on one is made when `poll` says that it is ready, and blocks its thread if it then asks for more.
    #[inline(never)] // It reads errno.
    pub fn new(item: T) -> io::Result<Polled<T>> {
        let flags = if sys::is_shared_with_parent(item.as_fd()) { Flags::Shared } else { Flags::Ours };
        if flags == Flags::Ours {
            SockRef::from(&item).set_nonblocking(true)?;
        }
        Ok(Polled(PollFd::adopt(item), flags))
    }

    fn retry<R>(&self, direction: Direction, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.0.retry(direction, |item| self.attempt(item, direction, || call(item)))
    }

    fn attempt<R>(&self, item: &T, direction: Direction, call: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
        match self.1 {
            Flags::Ours => call(),
            Flags::Shared if would_block(item.as_fd(), direction, Duration::ZERO)? => Err(ErrorKind::WouldBlock.into()),
            Flags::Shared => may_block(call),
        }
    }

    /// Repeats `call`, which must not itself park, until it gives something other than `WouldBlock` or
    /// `Interrupted`. Parks until the descriptor is readable after each `WouldBlock`.
    pub fn read_with<R>(&self, call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.retry(Direction::Read, call)
    }

    /// Like [`Polled::read_with`], but parks until the descriptor is writable.
    pub fn write_with<R>(&self, call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.retry(Direction::Write, call)
    }

    /// Makes `call`, which must not park, with the descriptor held open.
    pub fn control<R>(&self, call: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        self.0.control(call)
    }

    /// Drops the `T`. Each call that is waiting, and every later one, gives an error for which
    /// [`is_closed`](crate::is_closed) is true. Parks while a call is using the descriptor.
    pub fn close(&self) -> io::Result<()> {
        self.0.close()
    }

    /// Gives the `T` back, in the mode that `new` left it in. Fails if it is closed or has other handles.
    pub fn into_inner(self) -> io::Result<T> {
        self.0.into_inner()
    }
}

impl<T: AsFd> Clone for Polled<T> {
    fn clone(&self) -> Self {
        Polled(self.0.clone(), self.1)
    }
}

impl<T: AsFd> Close for Polled<T> {
    fn close(&self) -> io::Result<()> {
        self.0.close()
    }
}

impl<T: AsFd> Read for &Polled<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.read_with(|item| sys::read(item.as_fd(), buf))
    }
}

impl<T: AsFd> Write for &Polled<T> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        if self.1 == Flags::Ours {
            return self.write_with(|item| sys::write(item.as_fd(), buf));
        }
        // A pipe that is ready has room for that much, and perhaps no more.
        self.0.write_whole(buf.len(), |item, written| {
            let piece = &buf[written..buf.len().min(written + libc::PIPE_BUF)];
            self.attempt(item, Direction::Write, || sys::write(item.as_fd(), piece))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.control(|_| Ok(()))
    }

    fn write_fmt(&mut self, arguments: std::fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}

impl<T: AsFd> Read for Polled<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buf)
    }
}

impl<T: AsFd> Write for Polled<T> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        (&*self).write(buf)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }

    fn write_fmt(&mut self, arguments: std::fmt::Arguments<'_>) -> io::Result<()> {
        gopark_runtime::fd::write_formatted(self, arguments)
    }
}
