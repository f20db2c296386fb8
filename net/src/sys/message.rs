//! `sendmsg` and `recvmsg`, and the control messages that they carry.

use super::count;
use libc::{c_int, cmsghdr, msghdr};
use socket2::{MsgHdr, SockAddr, SockAddrStorage, SockRef};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{iter, mem, ptr, slice};

/// What a control message can hold.
///
/// # Safety
/// It has no padding, and any bytes make a valid one.
pub(super) unsafe trait Plain: Copy {}

// SAFETY: it is an integer.
unsafe impl Plain for c_int {}
// SAFETY: it is made of integers, and where a C library pads it, the padding is a field.
unsafe impl Plain for cmsghdr {}

fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: a `Plain` has no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The `T` at the start of `bytes`, if there are enough.
pub(super) fn decode<T: Plain>(bytes: &[u8]) -> Option<T> {
    // SAFETY: there are enough bytes, and any make a `Plain`.
    (bytes.len() >= size_of::<T>()).then(|| unsafe { ptr::read_unaligned(bytes.as_ptr().cast()) })
}

/// The room that a control message with `len` bytes of data takes. With none, that is where the data starts.
pub(super) const fn space(len: usize) -> usize {
    // SAFETY: it is arithmetic.
    unsafe { libc::CMSG_SPACE(len as _) as usize }
}

/// Appends a control message to `control`.
pub(super) fn push<T: Plain>(control: &mut Vec<u8>, level: c_int, kind: c_int, values: &[T]) {
    let (start, data) = (control.len(), bytes_of(values));
    let mut header: cmsghdr = decode(&[0; size_of::<cmsghdr>()]).expect("there are enough zeroes");
    (header.cmsg_level, header.cmsg_type, header.cmsg_len) = (level, kind, (space(0) + data.len()) as _);
    control.extend(bytes_of(&[header]));
    control.resize(start + space(0), 0);
    control.extend(data);
    control.resize(start + space(data.len()), 0);
}

/// The level, type and data of each control message. The last may have been cut short.
pub(super) fn entries(mut control: &[u8]) -> impl Iterator<Item = (c_int, c_int, &[u8])> {
    iter::from_fn(move || {
        let header: cmsghdr = decode(control)?;
        let data = control.get(space(0)..control.len().min(header.cmsg_len as _))?;
        control = control.get(space(data.len())..).unwrap_or_default();
        Some((header.cmsg_level, header.cmsg_type, data))
    })
}

/// Where the kernel puts the sender and up to `N` bytes of control messages.
pub(super) struct Slot<const N: usize> {
    sender: SockAddrStorage,
    control: [u8; N],
}

impl<const N: usize> Slot<N> {
    pub(super) fn new() -> Self {
        Slot { sender: SockAddrStorage::zeroed(), control: [0; N] }
    }

    /// A header that points at this and at `buf`. Neither may move until the call has returned.
    pub(super) fn header(&mut self, buf: &mut IoSliceMut<'_>) -> msghdr {
        // SAFETY: zeroes are a valid `msghdr`.
        let mut header: msghdr = unsafe { mem::zeroed() };
        (header.msg_namelen, header.msg_name) = (self.sender.size_of(), (&raw mut self.sender).cast());
        // std promises that an `IoSliceMut` is an `iovec`.
        (header.msg_iov, header.msg_iovlen) = (ptr::from_mut(buf).cast(), 1);
        (header.msg_control, header.msg_controllen) = (self.control.as_mut_ptr().cast(), N as _);
        header
    }

    /// The sender and the control messages.
    ///
    /// # Safety
    /// `header` is this slot's, and a call has succeeded with it.
    pub(super) unsafe fn contents(&mut self, header: &msghdr) -> (SockAddr, &[u8]) {
        let sender = mem::replace(&mut self.sender, SockAddrStorage::zeroed());
        // SAFETY: the kernel has written an address of that length.
        (unsafe { SockAddr::new(sender, header.msg_namelen) }, &self.control[..N.min(header.msg_controllen as _)])
    }
}

/// What `recvmsg` gave on a Unix socket.
pub(crate) struct Receipt {
    pub(crate) len: usize,
    pub(crate) flags: c_int,
    pub(crate) sender: SockAddr,
    pub(crate) fds: Vec<OwnedFd>,
    pub(crate) credentials: Option<crate::UCred>,
}

/// Room for the most descriptors that any system passes at once, and for credentials. macOS leaks what does not fit.
const UNIX_CONTROL: usize = space(512 * size_of::<c_int>()) + 128;

/// Receives from a Unix socket. The descriptors are closed on exec.
pub(crate) fn receive_with_fds(socket: &impl AsFd, buf: &mut [u8]) -> io::Result<Receipt> {
    #[cfg(not(target_os = "macos"))]
    const FLAGS: c_int = libc::MSG_CMSG_CLOEXEC;
    #[cfg(target_os = "macos")]
    const FLAGS: c_int = 0;

    let (mut slot, mut buf) = (Slot::<UNIX_CONTROL>::new(), IoSliceMut::new(buf));
    let mut header = slot.header(&mut buf);
    // SAFETY: all that the header points at outlives the call.
    let len = count(unsafe { libc::recvmsg(socket.as_fd().as_raw_fd(), &mut header, FLAGS) })?;
    // SAFETY: the call has succeeded.
    let (sender, control) = unsafe { slot.contents(&header) };
    let rights = entries(control).filter(|&(level, kind, _)| (level, kind) == (libc::SOL_SOCKET, libc::SCM_RIGHTS));
    let numbers = rights.flat_map(|(_, _, data)| data.chunks(size_of::<c_int>()).filter_map(decode));
    // SAFETY: the kernel has just opened each for this call.
    let fds: Vec<_> = numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) }).collect();
    if FLAGS == 0 {
        fds.iter().try_for_each(|fd| SockRef::from(fd).set_cloexec(true))?;
    }
    Ok(Receipt { len, flags: header.msg_flags, sender, fds, credentials: super::os::credentials_in(control) })
}

/// Sends on a Unix socket.
pub(crate) fn send_with_fds(
    socket: &impl AsFd,
    buf: &[u8],
    fds: &[BorrowedFd<'_>],
    to: Option<&SockAddr>,
) -> io::Result<usize> {
    let (bufs, mut control) = ([IoSlice::new(buf)], Vec::new());
    let mut header = MsgHdr::new().with_buffers(&bufs);
    if !fds.is_empty() {
        push(&mut control, libc::SOL_SOCKET, libc::SCM_RIGHTS, &Vec::from_iter(fds.iter().map(AsRawFd::as_raw_fd)));
        header = header.with_control(&control);
    }
    if let Some(to) = to {
        header = header.with_addr(to);
    }
    SockRef::from(socket).sendmsg(&header, libc::MSG_NOSIGNAL)
}
