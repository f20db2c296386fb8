//! The poller's back end: kqueue with `EV_CLEAR`, which is edge-triggered, and a user event to interrupt it.
//!
//! The methods promise what those of `epoll.rs` do.

#[cfg(gopark_kqueue)]
use super::kqueue_model as libc;
use crate::sys::descriptor::close_on_exec;
use crate::sys::kevent::{EV_EOF, EV_ERROR, EVFILT_READ, EVFILT_WRITE, Kevent};
use crate::sys::{EVENTS_PER_POLL, Event, INTERRUPT_TOKEN, LONGEST_WAIT, check};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;
use std::{io, mem, ptr};

const _: () = assert!(EVFILT_READ == libc::EVFILT_READ && EVFILT_WRITE == libc::EVFILT_WRITE);
const _: () = assert!(EV_EOF == libc::EV_EOF && EV_ERROR == libc::EV_ERROR);

#[derive(Debug)]
pub(crate) struct Selector {
    kqueue: OwnedFd,
    interrupted: AtomicBool,
}

impl Selector {
    /// FreeBSD's read filter says nothing of an urgent mark, and macOS's only while the byte is unread.
    pub(crate) const REPORTS_EVERY_EXCEPTION: bool = false;

    pub(crate) fn new() -> io::Result<Selector> {
        // SAFETY: the call returns a new descriptor, which nothing else owns.
        let kqueue = unsafe { OwnedFd::from_raw_fd(check(libc::kqueue())?) };
        // No child inherits a kqueue, so the moment before this leaks nothing.
        close_on_exec(kqueue.as_raw_fd())?;
        let selector = Selector { kqueue, interrupted: AtomicBool::new(false) };
        selector.apply([change(0, libc::EVFILT_USER, libc::EV_ADD | libc::EV_CLEAR, INTERRUPT_TOKEN)])?;
        Ok(selector)
    }

    pub(crate) fn register(&self, fd: BorrowedFd<'_>, token: u64) -> io::Result<()> {
        let add = |filter| change(fd.as_raw_fd(), filter, libc::EV_ADD | libc::EV_CLEAR, token);
        self.apply([EVFILT_READ, EVFILT_WRITE].map(add))
    }

    pub(crate) fn deregister(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        self.apply([EVFILT_READ, EVFILT_WRITE].map(|filter| change(fd.as_raw_fd(), filter, libc::EV_DELETE, 0)))
    }

    /// Each change gets a receipt. Those fill the buffer, so the call neither waits nor takes an event.
    fn apply<const N: usize>(&self, changes: [libc::kevent; N]) -> io::Result<()> {
        let mut receipts = changes;
        let count = self.kevent(&changes, &mut receipts, Some(Duration::ZERO))?;
        receipts[..count].iter().map(read).try_for_each(Kevent::receipt)
    }

    pub(crate) fn interrupt(&self) {
        if !self.interrupted.swap(true, AcqRel) {
            self.trigger();
        }
    }

    fn trigger(&self) {
        let mut trigger = change(0, libc::EVFILT_USER, 0, INTERRUPT_TOKEN);
        trigger.fflags = libc::NOTE_TRIGGER;
        self.apply([trigger]).expect("the poller's kqueue was closed");
    }

    pub(crate) fn poll(&self, events: &mut Events) {
        // Taking the interrupt has cleared it, and it is meant for the thread that waits.
        if self.collect(events, Some(Duration::ZERO)) {
            self.trigger();
        }
    }

    pub(crate) fn wait(&self, events: &mut Events, limit: Option<Duration>) {
        if self.collect(events, limit.map(|limit| limit.min(LONGEST_WAIT))) {
            // An interrupt merged in before this line is not lost: the caller looks around next.
            self.interrupted.swap(false, AcqRel);
        }
    }

    /// Fills `events`, and says whether the interrupt is among them.
    fn collect(&self, events: &mut Events, limit: Option<Duration>) -> bool {
        events.len = match self.kevent(&[], &mut *events.buffer, limit) {
            Ok(count) => count,
            // The manual has no ETIMEDOUT, but Go has met it.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ETIMEDOUT)) => 0,
            Err(error) => crate::fatal(format_args!("kevent failed: {error}")),
        };
        events.raw().any(Kevent::is_interrupt)
    }

    fn kevent(&self, changes: &[libc::kevent], out: &mut [libc::kevent], limit: Option<Duration>) -> io::Result<usize> {
        let limit = limit.map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
        let (kqueue, limit) = (self.kqueue.as_raw_fd(), limit.as_ref().map_or(ptr::null(), ptr::from_ref));
        // SAFETY: each list has its own length, and the limit outlives the call.
        check(unsafe {
            libc::kevent(kqueue, changes.as_ptr(), changes.len() as _, out.as_mut_ptr(), out.len() as _, limit)
        })
        .map(|count| count as usize)
    }
}

/// The events of one poll.
pub(crate) struct Events {
    buffer: Box<[libc::kevent; EVENTS_PER_POLL]>,
    len: usize,
}

// SAFETY: the only pointers in it are tokens, which are never followed as pointers.
unsafe impl Send for Events {}

impl Events {
    pub(crate) fn new() -> Events {
        Events { buffer: Box::new([change(0, 0, 0, 0); EVENTS_PER_POLL]), len: 0 }
    }

    fn raw(&self) -> impl Iterator<Item = Kevent> {
        self.buffer[..self.len].iter().map(read)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Event> {
        self.raw().filter_map(Kevent::edge)
    }
}

fn change(ident: RawFd, filter: i16, flags: u16, token: u64) -> libc::kevent {
    // SAFETY: all zeros is a valid `kevent`. FreeBSD's has more fields than these.
    let mut change: libc::kevent = unsafe { mem::zeroed() };
    (change.ident, change.filter, change.flags) = (ident as usize, filter, flags | libc::EV_RECEIPT);
    change.udata = ptr::without_provenance_mut(token as usize);
    change
}

fn read(event: &libc::kevent) -> Kevent {
    Kevent { filter: event.filter, flags: event.flags, data: event.data as _, token: event.udata.addr() as u64 }
}
