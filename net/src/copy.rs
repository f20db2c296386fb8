//! `copy`: moving bytes to a connection, inside the kernel where it can.

use crate::kernel_pipe::{self, KernelPipe};
use crate::{AnyConn, Conn, TcpStream, UnixStream, sys};
use gopark_runtime::blocking;
use gopark_runtime::fd::{Direction, may_block};
use std::any::Any;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

/// The most that one `splice` or `sendfile` moves.
const KERNEL_CHUNK: usize = kernel_pipe::CAPACITY;
const BUFFER_SIZE: usize = 32 << 10;

/// Copies from a [`Conn`] or a file until its end, and returns the number of bytes. Parks.
///
/// On Linux it uses `splice` between TCP or Unix streams, also through an [`AnyConn`].
/// Anything else goes through a buffer. Deadlines and `close` work as on a read or a write.
/// After an error, bytes that were read and not yet written are lost.
///
/// A splice moves up to 256 KiB at a time, and holds a pipe only while it has bytes in flight. The process has at most
/// 32 such pipes, an eighth of Linux's default quota for a user, and keeps up to 16 spare. While all are in use, as
/// when peers have stopped reading, or if the kernel refuses the call, a copy uses a 32 KiB buffer.
///
/// ```
/// use gopark::net::{self, UnixStream};
/// use std::io::Write;
///
/// let ((mut client, inbound), (outbound, _server)) = (UnixStream::pair()?, UnixStream::pair()?);
/// client.write_all(b"ping")?;
/// client.close()?;
/// assert_eq!(net::copy(&inbound, &outbound)?, 4);
/// # std::io::Result::Ok(())
/// ```
pub fn copy<K>(from: &impl CopySource<K>, to: &impl Conn) -> io::Result<u64> {
    copy_at_most(from, to, u64::MAX)
}

/// Like [`copy`], but stops after `limit` bytes, and reads no more than that. Parks.
///
/// Unlike with Go's `CopyN`, a source that ends sooner is no error.
#[doc(alias = "CopyN")]
pub fn copy_at_most<K>(from: &impl CopySource<K>, to: &impl Conn, limit: u64) -> io::Result<u64> {
    let mut quota = Quota(limit);
    from.send_all(to, &mut quota)?;
    to.flush().map(|()| limit - quota.0)
}

/// Like [`copy_at_most`] from a file, but with `sendfile` where it can, which copies nothing. Parks.
///
/// The kernel sends from the file's own pages, also after this has returned. So it is for files that are replaced
/// and never changed in place: what is written to one meanwhile may reach the peer.
#[doc(alias = "sendfile")]
pub fn send_file<F: FileExt + AsFd>(file: &F, to: &impl Conn, limit: u64) -> io::Result<u64>
where
    for<'a> &'a F: Read,
{
    let mut quota = Quota(limit);
    if let Some(sink) = Stream::of(to).filter(|_| blocking(|| sys::is_regular_file(file.as_fd()))) {
        let send = |len| sink.retry(Direction::Write, |socket| may_block(|| sys::sendfile(file.as_fd(), socket, len)));
        match quota.spend(KERNEL_CHUNK, send) {
            // The file's position is right, so `read` carries on, or says better what is wrong with the file.
            Err(error) if sys::is_unsupported(&error) || error.raw_os_error() == Some(libc::EBADF) => {}
            result => return result.map(|()| limit - quota.0),
        }
    }
    copy_at_most::<sealed::IsFile>(file, to, quota.0).map(|rest| limit - quota.0 + rest)
}

/// What [`copy`] reads from: any [`Conn`], and gopark's and std's `File`. The compiler infers `Kind`.
pub trait CopySource<Kind>: sealed::SendAll<Kind> {}

impl<Kind, T: sealed::SendAll<Kind>> CopySource<Kind> for T {}

use sealed::Quota;

mod sealed {
    pub trait SendAll<Kind> {
        fn send_all(&self, to: &dyn crate::Conn, quota: &mut Quota) -> std::io::Result<()>;
    }

    #[derive(Debug)]
    pub enum IsConn {}

    #[derive(Debug)]
    pub enum IsFile {}

    /// How many more bytes may be copied.
    #[derive(Debug)]
    pub struct Quota(pub u64);
}

impl Quota {
    /// Repeats `step`, which moves up to the number of bytes that it is given, until it moves none.
    fn spend(&mut self, chunk: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
        while self.0 > 0 {
            match step(self.0.min(chunk as u64) as usize) {
                Ok(0) => break,
                Ok(count) => self.0 -= count as u64,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl<C: Conn> sealed::SendAll<sealed::IsConn> for C {
    fn send_all(&self, to: &dyn Conn, quota: &mut Quota) -> io::Result<()> {
        let (mut streams, mut buffer) = (Stream::of(self).zip(Stream::of(to)), Vec::new());
        quota.spend(KERNEL_CHUNK, |len| {
            if let Some((source, sink)) = streams {
                match source.retry(Direction::Read, |socket| KernelPipe::filled_from(socket, len)) {
                    Ok(Some((pipe, count))) => return empty(pipe, count, sink, to).map(|()| count),
                    // One may be free by the next batch.
                    Ok(None) => {}
                    Err(error) if sys::is_unsupported(&error) => streams = None,
                    Err(error) => return Err(error),
                }
            }
            buffer.resize(BUFFER_SIZE, 0);
            pass_on(|buf| self.read(buf), &mut buffer[..len.min(BUFFER_SIZE)], to)
        })
    }
}

impl<F: FileExt + AsFd> sealed::SendAll<sealed::IsFile> for F
where
    for<'a> &'a F: Read,
{
    fn send_all(&self, to: &dyn Conn, quota: &mut Quota) -> io::Result<()> {
        through_buffer(|buf| read_apart(self, buf), to, quota)
    }
}

#[inline(never)] // std's `File` reads errno, and the caller parks.
fn read_apart(mut file: impl Read, buf: &mut [u8]) -> io::Result<usize> {
    file.read(buf)
}

fn through_buffer(
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    to: &dyn Conn,
    quota: &mut Quota,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_SIZE];
    quota.spend(BUFFER_SIZE, |len| pass_on(&mut read, &mut buffer[..len], to))
}

fn pass_on(read: impl FnOnce(&mut [u8]) -> io::Result<usize>, buffer: &mut [u8], to: &dyn Conn) -> io::Result<usize> {
    let count = read(buffer)?;
    write_all(to, &buffer[..count]).map(|()| count)
}

fn write_all(to: &dyn Conn, mut buf: &[u8]) -> io::Result<()> {
    while !buf.is_empty() {
        match to.write(buf) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => buf = &buf[count..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Moves the `left` bytes that `pipe` holds to `sink`, which is `to`.
fn empty(mut pipe: KernelPipe, mut left: usize, sink: Stream<'_>, to: &dyn Conn) -> io::Result<()> {
    while left > 0 {
        match sink.retry(Direction::Write, |socket| sys::splice_out(&pipe.reader, socket, left)) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(sent) => left -= sent,
            Err(error) if sys::is_unsupported(&error) => through_buffer(
                |buf| read_apart(&mut pipe.reader, buf),
                to,
                &mut Quota(std::mem::take(&mut left) as u64),
            )?,
            Err(error) => return Err(error),
        }
    }
    pipe.put_back();
    Ok(())
}

/// A connection that is a stream socket of ours, and that the kernel knows.
#[derive(Clone, Copy)]
enum Stream<'a> {
    Tcp(&'a TcpStream),
    Unix(&'a UnixStream),
}

impl<'a> Stream<'a> {
    fn of(conn: &'a dyn Conn) -> Option<Stream<'a>> {
        let conn: &dyn Any = conn;
        let conn = conn.downcast_ref().map_or(conn, AnyConn::as_any);
        let tcp = conn.downcast_ref().filter(|tcp: &&TcpStream| tcp.0.has_descriptor());
        tcp.map(Stream::Tcp).or_else(|| conn.downcast_ref().map(Stream::Unix))
    }

    fn retry<R>(self, direction: Direction, mut call: impl FnMut(BorrowedFd<'_>) -> io::Result<R>) -> io::Result<R> {
        match self {
            Stream::Tcp(stream) => stream.0.retry(direction, |socket| call(socket.as_fd())),
            Stream::Unix(stream) => stream.0.retry(direction, |socket| call(socket.as_fd())),
        }
    }
}
