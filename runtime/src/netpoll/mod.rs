//! The netpoller: it turns the kernel's edges into goroutines that are ready to run.
//!
//! It is not a thread. Ms call [`Poller::netpoll`] from `find_runnable`, one idle M blocks in
//! [`Poller::netpoll_until`], and sysmon polls when they are all too busy. Plain threads, which have no
//! scheduler, are served by the poller of the background runtime.

mod desc;
mod futures;
#[cfg_attr(not(all(feature = "io-uring", target_os = "linux")), path = "no_uring.rs")]
mod uring;
mod watch;

pub use desc::Direction;
pub(crate) use desc::{PollDesc, Wakeup};
pub(crate) use desc::{futures_are_waiting, wake_all_futures};
pub(crate) use uring::Uring;
pub(crate) use watch::{stop_watching_for, watched, watched_commit};

use crate::clock::Moment;
use crate::sched;
use crate::sys::{self, Events, Selector};
use crate::wait::Waiter;
use crossbeam_utils::CachePadded;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};

/// What the io_uring's edges carry. No PollDesc has so low an address.
const URING_TOKEN: u64 = 1;

#[derive(Debug)]
pub(crate) struct Poller {
    /// `None` once the runtime has been dropped. Descriptors may remember the poller for longer.
    selector: CachePadded<RwLock<Option<Arc<Selector>>>>,
    descriptors: AtomicUsize,
    /// Tells the process that made it from a forked child, which shares the kernel's side of it.
    generation: usize,
    uring: std::sync::OnceLock<Uring>,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Poller> {
        Ok(Poller {
            selector: RwLock::new(Some(Arc::new(Selector::new()?))).into(),
            descriptors: AtomicUsize::new(0),
            generation: sys::generation(),
            uring: Default::default(),
        })
    }

    pub(crate) fn uring(&self) -> Option<&Uring> {
        self.uring.get()
    }

    fn with_selector<T>(&self, f: impl FnOnce(&Selector) -> T) -> Option<T> {
        self.selector.read().unwrap_or_else(PoisonError::into_inner).as_deref().map(f)
    }

    /// What [`Poller::netpoll`] needs. The poller's descriptors stay open until it is dropped.
    pub(crate) fn selector(&self) -> Option<Arc<Selector>> {
        self.selector.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether a poll could find anything.
    #[inline]
    pub(crate) fn has_descriptors(&self) -> bool {
        self.descriptors.load(Relaxed) > 0
    }

    /// Sends the edges of `fd` to `desc`.
    pub(crate) fn register(&self, fd: BorrowedFd<'_>, desc: &'static PollDesc) -> io::Result<()> {
        sched::with_current_sched(|current| {
            if let Some(tracer) = current.and_then(|current| current.tracer.as_ref()) {
                watch::start(desc.slots(), fd.as_raw_fd(), tracer);
            }
        });
        // With no selector the caller is about to be abandoned, and has nothing to wait for.
        self.with_selector(|selector| selector.register(fd, desc.token())).transpose()?;
        self.descriptors.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Undoes [`Poller::register`]. Closing the last duplicate tells the kernel by itself, so `fd` is
    /// needed only if there may be others.
    pub(crate) fn deregister(&self, fd: Option<BorrowedFd<'_>>) {
        self.descriptors.fetch_sub(1, Relaxed);
        if let Some(fd) = fd.filter(|_| self.generation == sys::generation()) {
            // A registration that stays has a stale tag, so its events are dropped.
            let _ = self.with_selector(|selector| selector.deregister(fd));
        }
    }

    /// Adds to `ready` the waiters whose descriptors have had an edge. Does not block.
    pub(crate) fn netpoll(&self, selector: Option<&Selector>, events: &mut Events, ready: &mut Vec<Waiter>) {
        if let Some(selector) = selector {
            selector.poll(events);
            self.netpoll_ready(events, ready);
        }
    }

    /// Like [`Poller::netpoll`], but blocks until there is an edge, an interrupt or `until`.
    pub(crate) fn netpoll_until(&self, until: Moment, events: &mut Events, ready: &mut Vec<Waiter>) {
        if self.with_selector(|selector| selector.wait(events, until.remaining())).is_some() {
            self.netpoll_ready(events, ready);
        }
    }

    /// Go's `netpollBreak`.
    pub(crate) fn interrupt(&self) {
        self.with_selector(Selector::interrupt);
    }

    /// Frees the poller's descriptors. An M that is blocked in it must have been interrupted.
    pub(crate) fn close(&self) {
        self.selector.write().unwrap_or_else(PoisonError::into_inner).take();
        self.uring().into_iter().for_each(Uring::close);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.with_selector(|_| ()).is_none()
    }

    fn netpoll_ready(&self, events: &Events, ready: &mut Vec<Waiter>) {
        events.iter().for_each(PollDesc::prefetch);
        for event in events.iter() {
            if event.token == URING_TOKEN {
                self.uring().into_iter().for_each(|uring| uring.reap(ready));
            } else if let Some(desc) = PollDesc::from_event(event) {
                desc.set_ready(event, |waiter| ready.push(waiter));
            }
        }
    }
}
