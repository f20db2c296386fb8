//! Descriptors and credentials over Unix sockets.

use crate::address::invalid;
use crate::{UnixDatagram, UnixSocketAddr, UnixStream, sys};
use gopark_runtime::fd::{Direction, PollFd};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Who is at the other end of a Unix socket, as the kernel vouches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "Ucred")]
pub struct UCred {
    /// The user.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The process, on Linux, if it is in this one's namespace.
    pub pid: Option<u32>,
}

/// What came with the bytes of one read from a Unix socket.
#[derive(Debug)]
#[non_exhaustive]
pub struct UnixMessage {
    /// How much of the buffer they fill. On a stream, 0 is its end.
    pub len: usize,
    /// Whether a datagram was longer than the buffer.
    pub is_truncated: bool,
    /// The descriptors, in the order that they were sent. They are closed on exec.
    pub fds: Vec<OwnedFd>,
    /// Whether more were sent, which are lost, as when this process is at its limit on open files.
    pub has_lost_fds: bool,
    /// The address of a datagram's sender, if it has one.
    pub from: Option<UnixSocketAddr>,
    /// A datagram's sender, after [`UnixDatagram::set_passcred`].
    pub credentials: Option<UCred>,
}

fn receive(fd: &PollFd<impl AsFd>, buf: &mut [u8]) -> io::Result<UnixMessage> {
    let receipt = fd.retry(Direction::Read, |socket| sys::receive_with_fds(socket, buf))?;
    let abstract_addr = || sys::abstract_addr(receipt.sender.as_abstract_namespace()?).ok();
    Ok(UnixMessage {
        len: receipt.len,
        is_truncated: receipt.flags & libc::MSG_TRUNC != 0,
        has_lost_fds: receipt.flags & libc::MSG_CTRUNC != 0,
        from: receipt.sender.as_unix().or_else(abstract_addr),
        credentials: receipt.credentials,
        fds: receipt.fds,
    })
}

impl UnixStream {
    /// The effective user and group that the other end had when it connected, listened or made the pair.
    #[doc(alias("SO_PEERCRED", "getpeereid"))]
    pub fn peer_cred(&self) -> io::Result<UCred> {
        self.0.control(|socket| sys::peer_credentials(socket.as_fd()))
    }

    /// Like `write`, and gives the peer a duplicate of each of `fds` with the first byte. Parks.
    ///
    /// Linux takes up to 253 at once, and an older musl gives `OutOfMemory` above 252.
    ///
    /// ```
    /// use gopark::net::{TcpListener, UnixStream};
    /// use std::os::fd::AsFd;
    ///
    /// let ((near, far), listener) = (UnixStream::pair()?, TcpListener::bind("127.0.0.1:0")?);
    /// near.send_fds(b"http", &[listener.as_fd()])?;
    /// let same = TcpListener::from(far.recv_message(&mut [0; 4])?.fds.remove(0));
    /// assert_eq!(same.local_addr()?, listener.local_addr()?);
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Errors
    /// An empty `buf` is `InvalidInput`, since the kernel would drop the descriptors in silence.
    #[doc(alias("WriteMsgUnix", "UnixRights", "SCM_RIGHTS"))]
    pub fn send_fds(&self, buf: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<usize> {
        if buf.is_empty() {
            return Err(invalid("descriptors need at least one byte to go with"));
        }
        self.0.write_whole(buf.len(), |socket, sent| match sent {
            0 => sys::send_with_fds(socket, buf, fds, None),
            _ => sys::send(socket, &buf[sent..]),
        })
    }

    /// Like `read`, and takes the descriptors that came with those bytes, which a `read` would close. Parks.
    ///
    /// # Errors
    /// An empty `buf` is `InvalidInput`.
    #[doc(alias("ReadMsgUnix", "recvmsg"))]
    pub fn recv_message(&self, buf: &mut [u8]) -> io::Result<UnixMessage> {
        if buf.is_empty() {
            return Err(invalid("descriptors need room for at least one byte"));
        }
        receive(&self.0, buf).map(|message| UnixMessage { from: None, ..message })
    }
}

impl UnixDatagram {
    /// Sets whether each later datagram says who sent it. Only Linux can, and elsewhere this gives `Unsupported`.
    #[doc(alias("SO_PASSCRED", "SCM_CREDENTIALS"))]
    pub fn set_passcred(&self, is_on: bool) -> io::Result<()> {
        self.0.control(|socket| sys::set_passcred(socket.as_fd(), is_on))
    }

    /// Like [`UnixDatagram::send`], and gives the peer a duplicate of each of `fds`. Parks.
    #[doc(alias("WriteMsgUnix", "UnixRights", "SCM_RIGHTS"))]
    pub fn send_fds(&self, buf: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<usize> {
        self.send_when_there_is_room(None, |socket| sys::send_with_fds(socket, buf, fds, None))
    }

    /// Like [`UnixDatagram::send_fds`], to `addr`. Parks.
    pub fn send_fds_to_addr(&self, buf: &[u8], fds: &[BorrowedFd<'_>], addr: &UnixSocketAddr) -> io::Result<usize> {
        let to = sys::raw_unix_addr(addr)?;
        self.send_when_there_is_room(Some(addr), |socket| sys::send_with_fds(socket, buf, fds, Some(&to)))
    }

    /// Like [`UnixDatagram::recv_from`], and takes what came with the datagram. Parks.
    #[doc(alias("ReadMsgUnix", "recvmsg"))]
    pub fn recv_message(&self, buf: &mut [u8]) -> io::Result<UnixMessage> {
        receive(&self.0, buf)
    }
}
