//! Closing a descriptor that other handles, and perhaps other code, still refer to.
//!
//! A `BorrowedFd` may name the number for as long as any handle lives. If `close` freed the number,
//! the next `open` would take it, and that borrower would write into a stranger's file. So once the
//! number has been given out, `close` puts a dead placeholder over it, and the last handle frees it.
//! The same keeps the number taken for a system call that `close` cannot wait for.
#![allow(unsafe_code)]

use super::{Inner, PollFd};
use crate::sys;
use crate::wait;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{error, fmt, io};

/// Above any limit on open files, so every call on it fails with `EBADF`.
const NEVER_OPEN: RawFd = RawFd::MAX;

#[derive(Debug)]
struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("use of a closed socket or file")
    }
}

impl error::Error for Closed {}

#[cold]
/// The error that [`is_closed`] recognises.
pub fn closed() -> io::Error {
    io::Error::other(Closed)
}

/// Whether `error` comes from using something that this program has closed.
///
/// A peer that closes its end gives an end of file, `BrokenPipe` or `ConnectionReset` instead.
///
/// ```
/// use gopark::net::{TcpListener, is_closed};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// listener.close()?;
/// assert!(is_closed(&listener.accept().unwrap_err()));
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "ErrClosed")]
pub fn is_closed(error: &io::Error) -> bool {
    super::explain::causes(error).any(|cause| cause.is::<Closed>())
}

impl<T: AsFd> PollFd<T> {
    /// Wraps a descriptor that came from the user, who may have duplicates of it.
    pub fn adopt(item: T) -> Self {
        let fd = PollFd::new(item);
        fd.0.adopted.store(true, Relaxed);
        fd
    }

    /// Ends every call that is waiting, and releases the file. Parks while a system call is using it.
    pub fn close(&self) -> io::Result<()> {
        let fd = &*self.0;
        let closer = fd.gate.shut().ok_or_else(closed)?;
        fd.desc.evict();
        let result = fd.release(closer.take(), |_item| Ok(()), |_| Ok(()));
        wait::checkpoint();
        result
    }

    /// Like [`PollFd::close`], where a system call may block for ever: it waits for none. The kernel
    /// releases the file when the last of them returns. `close` is given the item if its number may be
    /// freed now. If not, `flush` is to find the error that closing would have given. Parks.
    pub fn close_without_waiting(
        &self,
        close: impl FnOnce(T) -> io::Result<()>,
        flush: impl FnOnce(&T) -> io::Result<()>,
    ) -> io::Result<()>
    where
        T: Send + Sync + 'static,
    {
        let fd = &*self.0;
        let closer = fd.gate.shut().ok_or_else(closed)?;
        fd.desc.evict();
        crate::blocking(|| match closer.in_use() {
            Some(item) => {
                fd.deregister(item);
                flush(item).and(self.close_under_calls(item))
            }
            None => fd.release(closer.take(), close, flush),
        })
    }

    /// Puts the placeholder over `item`, which stays in the shut gate. Where that waits, it is left to another thread.
    fn close_under_calls(&self, item: &T) -> io::Result<()>
    where
        T: Send + Sync + 'static,
    {
        if !sys::CLOSING_WAITS_FOR_CALLS {
            return sys::close_keeping_number(item.as_fd());
        }
        let kept = self.clone();
        crate::goroutine::go_in_background(Box::new(move || {
            // SAFETY: the item keeps its number until the last handle is dropped, and `kept` is one.
            let number = unsafe { BorrowedFd::borrow_raw(kept.0.number) };
            // After a failure, the last handle closes the file.
            let _ = crate::blocking(|| sys::close_keeping_number(number));
            drop(kept);
        }));
        Ok(())
    }

    /// Replaces the `EBADF` of a call that met the placeholder of [`PollFd::close_without_waiting`].
    #[cold]
    pub fn explain(&self, error: io::Error) -> io::Error {
        self.0.check_open().err().unwrap_or(error)
    }

    /// Takes the `T` out of the last handle.
    pub fn into_inner(self) -> io::Result<T> {
        let shared = || io::Error::new(io::ErrorKind::ResourceBusy, "other handles to this descriptor still exist");
        self.0.check_open()?;
        let mut fd = Arc::into_inner(self.0).ok_or_else(shared)?;
        let item = fd.gate.take().ok_or_else(closed)?;
        fd.adopted.store(true, Relaxed);
        fd.deregister(&item);
        Ok(item)
    }
}

impl<T: AsFd> AsFd for PollFd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        assert!(self.has_descriptor(), "a socket of a virtual network has no descriptor");
        let fd = &*self.0;
        // Under a pass, so that a closer is sure to see it.
        if let Some(_pass) = fd.gate.enter() {
            fd.exposed.store(true, Relaxed);
            sys::open_placeholder_early();
        }
        // SAFETY: an exposed number stays taken until the last handle is dropped, and the other names no file.
        unsafe { BorrowedFd::borrow_raw(if fd.exposed.load(Relaxed) { fd.number } else { NEVER_OPEN }) }
    }
}

impl<T: AsFd> Inner<T> {
    fn release(
        &self,
        item: T,
        close: impl FnOnce(T) -> io::Result<()>,
        flush: impl FnOnce(&T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.deregister(&item);
        if !self.exposed.load(Relaxed) {
            return close(item);
        }
        let result = flush(&item).and(sys::close_keeping_number(item.as_fd()));
        self.remains.get_or_init(|| Box::new(item));
        result
    }

    fn deregister(&self, item: &T) {
        let may_have_duplicates = self.exposed.load(Relaxed) || self.adopted.load(Relaxed);
        for poller in self.pollers.lock().drain(..) {
            poller.deregister(may_have_duplicates.then(|| item.as_fd()));
        }
    }
}

impl<T: AsFd> Drop for Inner<T> {
    fn drop(&mut self) {
        if let Some(item) = self.gate.take() {
            self.deregister(&item);
        }
        self.desc.recycle();
    }
}
