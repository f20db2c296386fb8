//! The kernel's own poller, with no runtime around it: epoll on Linux, and kqueue elsewhere.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

const MOST_EVENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Level,
    Edge,
}

pub struct KernelPoller(OwnedFd);

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[cfg(target_os = "linux")]
impl KernelPoller {
    pub fn new() -> io::Result<KernelPoller> {
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(KernelPoller(unsafe { OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) }))
    }

    /// Asks to be told when `fd` is readable.
    pub fn watch(&self, fd: impl AsFd, trigger: Trigger) -> io::Result<()> {
        let events = libc::EPOLLIN | if trigger == Trigger::Edge { libc::EPOLLET } else { 0 };
        let (mut event, fd) = (libc::epoll_event { events: events as u32, u64: 0 }, fd.as_fd().as_raw_fd());
        // SAFETY: `event` outlives the call.
        check(unsafe { libc::epoll_ctl(self.0.as_raw_fd(), libc::EPOLL_CTL_ADD, fd, &mut event) }).map(drop)
    }

    /// Polls without blocking, and counts the events.
    pub fn poll(&self) -> io::Result<i32> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; MOST_EVENTS];
        // SAFETY: `events` has room for that many.
        check(unsafe { libc::epoll_wait(self.0.as_raw_fd(), events.as_mut_ptr(), MOST_EVENTS as i32, 0) })
    }
}

#[cfg(not(target_os = "linux"))]
impl KernelPoller {
    pub fn new() -> io::Result<KernelPoller> {
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(KernelPoller(unsafe { OwnedFd::from_raw_fd(check(libc::kqueue())?) }))
    }

    /// Asks to be told when `fd` is readable.
    pub fn watch(&self, fd: impl AsFd, trigger: Trigger) -> io::Result<()> {
        let flags = libc::EV_ADD | if trigger == Trigger::Edge { libc::EV_CLEAR } else { 0 };
        let ident = fd.as_fd().as_raw_fd() as usize;
        self.kevent(&[libc::kevent { ident, filter: libc::EVFILT_READ, flags, ..Self::blank() }], &mut []).map(drop)
    }

    /// Polls without blocking, and counts the events.
    pub fn poll(&self) -> io::Result<i32> {
        self.kevent(&[], &mut [Self::blank(); MOST_EVENTS])
    }

    fn blank() -> libc::kevent {
        // SAFETY: it is made of integers and a raw pointer.
        unsafe { std::mem::zeroed() }
    }

    fn kevent(&self, changes: &[libc::kevent], events: &mut [libc::kevent]) -> io::Result<i32> {
        let (queue, at_once) = (self.0.as_raw_fd(), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        let (count, room) = (changes.len() as i32, events.len() as i32);
        // SAFETY: each pointer comes with its slice's length.
        check(unsafe { libc::kevent(queue, changes.as_ptr(), count, events.as_mut_ptr(), room, &at_once) })
    }
}
