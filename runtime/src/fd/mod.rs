//! The polled descriptor, Go's `poll.FD`: try the system call, wait on `EAGAIN`, and try again.
//!
//! Every socket and file is one of these, so closing, deadlines and taking turns are written once.

mod blocking;
mod close;
mod edges;
mod explain;
mod formatted;
mod gate;
mod operation;
mod poll;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
mod uring;
mod vectored;

#[cfg(all(test, loom))]
mod loom_tests;

pub use crate::netpoll::Direction;
pub use crate::sys::{RaisedLimit, without_sigpipe};
pub use blocking::{may_block, would_block};
pub use close::{closed, is_closed};
pub use edges::Edges;
pub use explain::{explain, os_error};
pub use formatted::write_formatted;
pub use operation::timed_out;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
pub use uring::has_uring;
pub use vectored::for_one_call;

use crate::clock::{self, Moment};
use crate::goroutine;
use crate::netpoll::{PollDesc, Poller};
use crate::shim::Lock;
use crate::sync::RawMutex;
use crate::sys::Selector;
use crate::wait;
use gate::Gate;
use once_cell::race::OnceBox;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

/// A shared handle to a `T` that has a descriptor. Calls on it must not block, unless they say so.
pub struct PollFd<T: AsFd>(Arc<Inner<T>>);

struct Inner<T: AsFd> {
    gate: Gate<T>,
    number: RawFd,
    desc: &'static PollDesc,
    /// One reader and one writer at a time, because a PollDesc has room for one of each.
    turns: [RawMutex; 2],
    /// The limits on each call that std's sockets have, in nanoseconds. 0 is none.
    timeouts: [AtomicU64; 2],
    /// When the time-out of the futures that are waiting runs out. 0 if none has had to wait since the last call.
    poll_expiries: [AtomicU64; 2],
    nonblocking: AtomicBool,
    /// Its calls are slow to yield. See [`PollFd::yield_reluctantly`].
    is_reluctant: AtomicBool,
    /// The last read emptied the stream, so the next may wait without trying.
    drained: AtomicBool,
    /// Code that is not ours knows the descriptor's number.
    exposed: AtomicBool,
    /// It was the user's once, so it may have duplicates.
    adopted: AtomicBool,
    /// The one of `pollers` that it registered with last, to be compared without the lock.
    latest_poller: AtomicPtr<Poller>,
    pollers: Lock<Vec<Arc<Poller>>>,
    /// The `T` of an exposed descriptor that has been closed. It keeps the number taken.
    remains: OnceBox<T>,
}

impl<T: AsFd> Clone for PollFd<T> {
    fn clone(&self) -> Self {
        PollFd(self.0.clone())
    }
}

impl<T: AsFd + std::fmt::Debug> std::fmt::Debug for PollFd<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Made first and written afterwards, since the formatter may park.
        let text = self.0.attempt(|item| Ok(format!("{item:?}")));
        f.write_str(text.as_deref().unwrap_or("Closed"))
    }
}

impl<T: AsFd> PollFd<T> {
    /// Wraps a descriptor that we made. It meets a poller only when it first has to wait.
    pub fn new(item: T) -> Self {
        PollFd::numbered(item.as_fd().as_raw_fd(), item)
    }

    fn numbered(number: RawFd, item: T) -> Self {
        PollFd(Arc::new(Inner {
            number,
            gate: Gate::new(item),
            desc: PollDesc::open(),
            turns: [RawMutex::new(), RawMutex::new()],
            timeouts: Default::default(),
            poll_expiries: Default::default(),
            nonblocking: AtomicBool::new(false),
            is_reluctant: AtomicBool::new(false),
            drained: AtomicBool::new(false),
            exposed: AtomicBool::new(false),
            adopted: AtomicBool::new(false),
            latest_poller: AtomicPtr::default(),
            pollers: Lock::default(),
            remains: OnceBox::new(),
        }))
    }

    /// Calls `f`, which does not wait, with the descriptor held open.
    pub fn control<R>(&self, f: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        self.0.attempt(f)
    }

    /// Sets the moment after which calls in `direction` fail, one that is waiting included.
    pub fn set_deadline(&self, direction: Direction, at: Option<Instant>) -> io::Result<()> {
        self.0.check_open()?;
        self.0.desc.set_deadline(direction, at.map_or(Moment::NEVER, Moment::from));
        Ok(())
    }

    /// Limits each later call in `direction`, as `SO_RCVTIMEO` and `SO_SNDTIMEO` would.
    pub fn set_timeout(&self, direction: Direction, timeout: Option<Duration>) -> io::Result<()> {
        self.0.check_open()?;
        if timeout == Some(Duration::ZERO) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "cannot set a 0 duration timeout"));
        }
        self.0.timeouts[direction as usize].store(timeout.map_or(0, clock::nanos), Relaxed);
        self.0.forget_poll_expiry(direction);
        Ok(())
    }

    /// What [`PollFd::set_timeout`] set.
    pub fn timeout(&self, direction: Direction) -> io::Result<Option<Duration>> {
        self.0.check_open()?;
        Ok(self.0.timeout(direction))
    }

    /// Makes calls give `WouldBlock` where they would wait.
    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.check_open()?;
        self.0.nonblocking.store(nonblocking, Relaxed);
        Ok(())
    }

    /// Makes calls put off a yield that is asked of them. Loggers write under a std lock, and while its holder stood
    /// in a run queue, each goroutine ahead of it would block a thread on that lock.
    pub fn yield_reluctantly(&self) {
        self.0.is_reluctant.store(true, Relaxed);
    }

    /// What [`PollFd::set_nonblocking`] set.
    pub fn is_nonblocking(&self) -> bool {
        self.0.nonblocking.load(Relaxed)
    }
}

impl<T: AsFd> Inner<T> {
    #[inline]
    fn checkpoint(&self) {
        if self.is_reluctant.load(Relaxed) { wait::reluctant_checkpoint() } else { wait::checkpoint() }
    }

    fn check_open(&self) -> io::Result<()> {
        if self.gate.is_shut() { Err(close::closed()) } else { Ok(()) }
    }

    #[inline]
    fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanos = self.timeouts[direction as usize].load(Relaxed);
        (nanos != 0).then(|| Duration::from_nanos(nanos))
    }

    /// Whether a short read of a TCP stream shows that nothing is left to read until the next edge.
    #[inline]
    fn trusts_short_reads(&self) -> bool {
        // Whoever has the number could have changed what a short read means, as kernel TLS does.
        let is_only_ours = || !self.exposed.load(Relaxed) && !self.adopted.load(Relaxed);
        Selector::REPORTS_EVERY_EXCEPTION && !self.desc.is_exceptional() && is_only_ours()
    }

    /// Makes one system call. Never inlined: `call` reads errno, whose address the compiler would
    /// otherwise keep across a park in the caller's loop.
    #[inline(never)]
    fn attempt<R>(&self, call: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        call(&*self.gate.enter().ok_or_else(close::closed)?)
    }

    /// Makes sure that the caller's poller is watching this descriptor.
    #[inline]
    fn register(&self) -> io::Result<()> {
        goroutine::with_poller(|poller| {
            let is_known = self.latest_poller.load(Acquire).cast_const() == Arc::as_ptr(poller);
            if is_known { Ok(()) } else { self.register_with(poller) }
        })
    }

    fn register_with(&self, poller: &Arc<Poller>) -> io::Result<()> {
        if self.number == edges::NO_DESCRIPTOR {
            return Ok(());
        }
        self.attempt(|item| {
            let mut pollers = self.pollers.lock();
            if !pollers.iter().any(|known| Arc::ptr_eq(known, poller)) {
                poller.register(item.as_fd(), self.desc)?;
                // Whoever waits through another poller is as well served by one that is never closed.
                if goroutine::background_if_started().is_some_and(|background| Arc::ptr_eq(&background.poller, poller))
                {
                    pollers.drain(..).for_each(|earlier| earlier.deregister(Some(item.as_fd())));
                }
                pollers.retain(|known| !known.is_closed());
                pollers.push(poller.clone());
            }
            self.latest_poller.store(Arc::as_ptr(poller).cast_mut(), Release);
            Ok(())
        })
    }
}
