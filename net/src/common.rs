//! What every socket type has. Each is a `PollFd` around its std twin, in non-blocking mode.

/// Methods that only pass through to the std socket.
macro_rules! delegate {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$result> {
            self.0.control(|socket| socket.$name($($argument),*))
        }
    )*};
}

/// Methods that give one of the std socket's IP addresses.
macro_rules! ip_addresses {
    ($($(#[$doc:meta])* fn $name:ident();)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> std::io::Result<std::net::SocketAddr> {
            self.0.control(|socket| socket.$name()).map($crate::addr::unmapped)
        }
    )*};
}

/// Closing, handles and conversions.
macro_rules! socket_basics {
    ($ours:ident, $std:ty) => {
        impl $ours {
            /// Closes the socket for every handle. Each call that is waiting on it, and every later
            /// one, gives an error for which [`is_closed`](crate::is_closed) is true. Parks while a
            /// system call is using the socket.
            ///
            /// Dropping the last handle closes it too.
            pub fn close(&self) -> std::io::Result<()> {
                self.0.close()
            }

            /// Another handle to the same socket, as from `clone`.
            pub fn try_clone(&self) -> std::io::Result<Self> {
                self.0.control(|_| Ok(self.clone()))
            }

            /// Makes calls give `WouldBlock` where they would park. The descriptor itself is always
            /// in non-blocking mode.
            pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
                self.0.set_nonblocking(nonblocking)
            }

            delegate! {
                /// Takes the socket's pending error, `SO_ERROR`.
                fn take_error() -> Option<std::io::Error>;
            }
        }

        impl std::fmt::Debug for $ours {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::os::fd::AsFd for $ours {
            /// After `close`, this is a dead descriptor, and never someone else's.
            ///
            /// # Panics
            /// If the socket is [virtual](crate::sim).
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $ours {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsFd::as_fd(self).as_raw_fd()
            }
        }

        #[allow(unsafe_code)]
        impl std::os::fd::FromRawFd for $ours {
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> Self {
                // SAFETY: the caller's promise is the same.
                unsafe { <$std>::from_raw_fd(fd) }.into()
            }
        }

        impl From<$std> for $ours {
            /// Puts the socket, and so any duplicate of it, in non-blocking mode. Its time-outs carry over.
            fn from(socket: $std) -> Self {
                std::os::fd::OwnedFd::from(socket).into()
            }
        }

        impl From<std::os::fd::OwnedFd> for $ours {
            fn from(fd: std::os::fd::OwnedFd) -> Self {
                $ours($crate::common::adopt(fd))
            }
        }

        impl TryFrom<$ours> for $std {
            type Error = std::io::Error;

            /// Fails if the socket is closed or has other handles. It blocks again, unless
            /// `set_nonblocking` said otherwise.
            fn try_from(socket: $ours) -> std::io::Result<Self> {
                $crate::common::release(socket.0).map(Self::from)
            }
        }

        impl TryFrom<$ours> for std::os::fd::OwnedFd {
            type Error = std::io::Error;

            /// Fails if the socket is closed or has other handles.
            fn try_from(socket: $ours) -> std::io::Result<Self> {
                $crate::common::release(socket.0)
            }
        }
    };
}

/// The deadline of a listener.
macro_rules! listener_deadline {
    ($ours:ident) => {
        impl $ours {
            /// Sets the moment after which `accept` gives `TimedOut`, one that is parked included.
            pub fn set_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                self.0.set_deadline(gopark_runtime::fd::Direction::Read, at)
            }
        }
    };
}

/// The deadlines and time-outs of a socket that reads and writes.
macro_rules! socket_deadlines {
    ($ours:ident $(<$item:ident>)?) => {
        impl$(<$item: std::os::fd::AsFd>)? $ours$(<$item>)? {
            /// Sets the read and the write deadline.
            pub fn set_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                self.set_read_deadline(at).and_then(|()| self.set_write_deadline(at))
            }

            /// Sets the moment after which every read gives `TimedOut`, one that is parked included,
            /// until the deadline is set again. `None` removes it.
            pub fn set_read_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                self.0.set_deadline(gopark_runtime::fd::Direction::Read, at)
            }

            /// Sets the moment after which every write gives `TimedOut`, or a short count if it has
            /// sent something. `None` removes it.
            pub fn set_write_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                self.0.set_deadline(gopark_runtime::fd::Direction::Write, at)
            }

            /// Limits how long each later read may park. It then gives `TimedOut`. Zero is an error.
            pub fn set_read_timeout(&self, timeout: Option<std::time::Duration>) -> std::io::Result<()> {
                self.0.set_timeout(gopark_runtime::fd::Direction::Read, timeout)
            }

            /// Limits how long each later write may park. It then gives `TimedOut`. Zero is an error.
            pub fn set_write_timeout(&self, timeout: Option<std::time::Duration>) -> std::io::Result<()> {
                self.0.set_timeout(gopark_runtime::fd::Direction::Write, timeout)
            }

            /// The limit on each read.
            pub fn read_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                self.0.timeout(gopark_runtime::fd::Direction::Read)
            }

            /// The limit on each write.
            pub fn write_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                self.0.timeout(gopark_runtime::fd::Direction::Write)
            }
        }
    };
}

/// `Read` and `Write` for a stream, from those of a reference to it.
macro_rules! stream_by_value {
    ($ours:ident) => {
        impl std::io::Read for $ours {
            #[inline]
            fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
                std::io::Read::read(&mut &*self, buf)
            }

            fn read_vectored(&mut self, bufs: &mut [std::io::IoSliceMut<'_>]) -> std::io::Result<usize> {
                std::io::Read::read_vectored(&mut &*self, bufs)
            }
        }

        impl std::io::Write for $ours {
            #[inline]
            fn write(&mut self, buf: &[u8]) -> std::io::Result<usize> {
                std::io::Write::write(&mut &*self, buf)
            }

            fn write_vectored(&mut self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                std::io::Write::write_vectored(&mut &*self, bufs)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                std::io::Write::flush(&mut &*self)
            }

            fn write_fmt(&mut self, arguments: std::fmt::Arguments<'_>) -> std::io::Result<()> {
                std::io::Write::write_fmt(&mut &*self, arguments)
            }
        }
    };
}

use crate::backend::Transfer;
use gopark_runtime::fd::{Direction, PollFd};
use socket2::SockRef;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::{AsFd, OwnedFd};

#[inline(never)] // It reads errno.
pub(crate) fn adopt<S: AsFd + From<OwnedFd>>(socket: OwnedFd) -> PollFd<S> {
    let options = SockRef::from(&socket);
    // These fail only on what is not a socket, and then so does every later call, with the cause.
    let _ = options.set_nonblocking(true);
    let timeouts = [(Direction::Read, options.read_timeout()), (Direction::Write, options.write_timeout())];
    let fd = PollFd::adopt(socket.into());
    for (direction, timeout) in timeouts {
        let _ = timeout.and_then(|timeout| fd.set_timeout(direction, timeout));
    }
    fd
}

#[inline(never)] // It reads errno.
pub(crate) fn release<S: AsFd + Into<OwnedFd>>(fd: PollFd<S>) -> io::Result<OwnedFd> {
    if !fd.has_descriptor() {
        return Err(io::Error::new(ErrorKind::Unsupported, "a socket of a virtual network has no descriptor"));
    }
    let (nonblocking, read, write) = (fd.is_nonblocking(), fd.timeout(Direction::Read)?, fd.timeout(Direction::Write)?);
    let socket = fd.into_inner()?.into();
    let options = SockRef::from(&socket);
    options.set_nonblocking(nonblocking)?;
    options.set_read_timeout(read)?;
    options.set_write_timeout(write)?;
    Ok(socket)
}

#[inline]
pub(crate) fn send<S: Transfer>(fd: &PollFd<S>, buf: &[u8]) -> io::Result<usize> {
    fd.write_whole(buf.len(), |socket, sent| socket.send(&buf[sent..]))
}

pub(crate) fn send_vectored<S: Transfer>(fd: &PollFd<S>, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    fd.write_whole_vectored(bufs, |socket, unsent| socket.send_vectored(unsent))
}
