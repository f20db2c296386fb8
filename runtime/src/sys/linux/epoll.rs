//! The poller's back end: edge-triggered epoll, with an eventfd to interrupt it.

use crate::sys::{EVENTS_PER_POLL, Event, INTERRUPT_TOKEN, LONGEST_WAIT, check};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;

type Buffer = [libc::epoll_event; EVENTS_PER_POLL];

static HAS_EPOLL_PWAIT2: AtomicBool = AtomicBool::new(true);

#[derive(Debug)]
pub(crate) struct Selector {
    epoll: OwnedFd,
    /// Level-triggered, so that a poll that does not block cannot swallow an interrupt.
    interrupt: File,
    interrupted: AtomicBool,
}

impl Selector {
    /// Whether [`Event::exceptional`] covers all that a read of a TCP stream can stop short of.
    pub(crate) const REPORTS_EVERY_EXCEPTION: bool = true;

    pub(crate) fn new() -> io::Result<Selector> {
        // SAFETY: each call returns a new descriptor, which nothing else owns.
        let (epoll, interrupt) = unsafe {
            let epoll = OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?);
            (epoll, File::from_raw_fd(check(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK))?))
        };
        let selector = Selector { epoll, interrupt, interrupted: AtomicBool::new(false) };
        selector.control(libc::EPOLL_CTL_ADD, selector.interrupt.as_fd(), libc::EPOLLIN, INTERRUPT_TOKEN)?;
        Ok(selector)
    }

    /// Reports each edge of `fd`, in both directions, starting with its present state. `token` is not 0.
    pub(crate) fn register(&self, fd: BorrowedFd<'_>, token: u64) -> io::Result<()> {
        let edges = libc::EPOLLIN | libc::EPOLLOUT | libc::EPOLLRDHUP | libc::EPOLLPRI | libc::EPOLLET;
        match self.control(libc::EPOLL_CTL_ADD, fd, edges, token) {
            // A duplicate kept an earlier registration alive, and has come back to the same number.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.control(libc::EPOLL_CTL_MOD, fd, edges, token)
            }
            result => result,
        }
    }

    pub(crate) fn deregister(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        self.control(libc::EPOLL_CTL_DEL, fd, 0, 0)
    }

    fn control(&self, operation: i32, fd: BorrowedFd<'_>, events: i32, token: u64) -> io::Result<()> {
        let mut event = libc::epoll_event { events: events as u32, u64: token };
        // SAFETY: both descriptors are open, and `event` outlives the call.
        check(unsafe { libc::epoll_ctl(self.epoll.as_raw_fd(), operation, fd.as_raw_fd(), &mut event) }).map(drop)
    }

    /// Ends the blocking wait that is in progress, or else the next one.
    pub(crate) fn interrupt(&self) {
        if !self.interrupted.swap(true, AcqRel) {
            (&self.interrupt).write_all(&1u64.to_ne_bytes()).expect("the poller's eventfd was closed");
        }
    }

    /// Fills `events` with the edges that are pending, and leaves any interrupt for [`Selector::wait`].
    pub(crate) fn poll(&self, events: &mut Events) {
        events.len = count_of(self.epoll_wait(&mut events.buffer, Some(Duration::ZERO)));
    }

    /// Waits for edges, an interrupt, a signal or `limit`. One thread at a time may do so.
    pub(crate) fn wait(&self, events: &mut Events, limit: Option<Duration>) {
        let limit = limit.map(|limit| limit.min(LONGEST_WAIT));
        events.len = count_of(self.epoll_pwait2(&mut events.buffer, limit));
        if events.raw().any(|event| event.u64 == INTERRUPT_TOKEN) {
            (&self.interrupt).read_exact(&mut [0; 8]).expect("the poller's eventfd was closed");
            // An interrupt merged in before this line is not lost: the caller looks around next.
            self.interrupted.swap(false, AcqRel);
        }
    }

    /// Has a time limit in nanoseconds, from Linux 5.11.
    fn epoll_pwait2(&self, buffer: &mut Buffer, limit: Option<Duration>) -> io::Result<usize> {
        let Some(precise) = limit.filter(|_| HAS_EPOLL_PWAIT2.load(Relaxed)) else {
            return self.epoll_wait(buffer, limit);
        };
        let timespec: [i64; 2] = [precise.as_secs() as i64, precise.subsec_nanos().into()];
        let (epoll, events, no_mask) = (self.epoll.as_raw_fd(), buffer.as_mut_ptr(), ptr::null::<libc::sigset_t>());
        // SAFETY: `buffer` has room for `EVENTS_PER_POLL`, and `timespec` is laid out as the kernel's.
        let count = unsafe {
            libc::syscall(libc::SYS_epoll_pwait2, epoll, events, EVENTS_PER_POLL, &raw const timespec, no_mask, 0usize)
        };
        match check(count) {
            // Old container filters answer EPERM for a call that they do not know.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
                HAS_EPOLL_PWAIT2.store(false, Relaxed);
                self.epoll_wait(buffer, limit)
            }
            result => result.map(|count| count as usize),
        }
    }

    fn epoll_wait(&self, buffer: &mut Buffer, limit: Option<Duration>) -> io::Result<usize> {
        let millis = limit.map_or(-1, |limit| limit.as_micros().div_ceil(1000) as i32);
        // SAFETY: `buffer` has room for `EVENTS_PER_POLL`.
        let count =
            unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), buffer.as_mut_ptr(), EVENTS_PER_POLL as i32, millis) };
        check(count).map(|count| count as usize)
    }
}

/// The events of one poll.
pub(crate) struct Events {
    buffer: Box<Buffer>,
    len: usize,
}

impl Events {
    pub(crate) fn new() -> Events {
        Events { buffer: Box::new([libc::epoll_event { events: 0, u64: 0 }; EVENTS_PER_POLL]), len: 0 }
    }

    fn raw(&self) -> impl Iterator<Item = libc::epoll_event> {
        self.buffer[..self.len].iter().copied()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Event> {
        self.raw().filter(|event| event.u64 != INTERRUPT_TOKEN).map(translate)
    }
}

fn count_of(result: io::Result<usize>) -> usize {
    match result {
        Ok(count) => count,
        Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
        Err(error) => crate::fatal(format_args!("epoll_wait failed: {error}")),
    }
}

fn translate(event: libc::epoll_event) -> Event {
    let any = |mask: i32| event.events & mask as u32 != 0;
    let broken = libc::EPOLLHUP | libc::EPOLLERR;
    let exceptional = any(broken | libc::EPOLLRDHUP | libc::EPOLLPRI);
    Event {
        token: event.u64,
        readable: exceptional || any(libc::EPOLLIN),
        writable: any(broken | libc::EPOLLOUT),
        exceptional,
    }
}
