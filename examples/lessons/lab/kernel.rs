//! The kernel's own poller, with no runtime around it: epoll on Linux, and kqueue elsewhere.

#[allow(unused_imports, reason = "only some lessons use it")]
pub use os::KernelPoller;

const MOST_EVENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Level,
    Edge,
}

#[cfg(target_os = "linux")]
mod os {
    use super::{MOST_EVENTS, Trigger};
    use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
    use std::io;
    use std::os::fd::AsFd;

    pub struct KernelPoller(Epoll);

    impl KernelPoller {
        pub fn new() -> io::Result<KernelPoller> {
            Ok(KernelPoller(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?))
        }

        /// Asks to be told when `fd` is readable.
        pub fn watch(&self, fd: impl AsFd, trigger: Trigger) -> io::Result<()> {
            let edge = if trigger == Trigger::Edge { EpollFlags::EPOLLET } else { EpollFlags::empty() };
            Ok(self.0.add(fd, EpollEvent::new(EpollFlags::EPOLLIN | edge, 0))?)
        }

        /// Polls without blocking, and counts the events.
        pub fn poll(&self) -> io::Result<usize> {
            Ok(self.0.wait(&mut [EpollEvent::empty(); MOST_EVENTS], EpollTimeout::ZERO)?)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::{MOST_EVENTS, Trigger};
    use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
    use std::io;
    use std::os::fd::{AsFd, AsRawFd};

    const AT_ONCE: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

    pub struct KernelPoller(Kqueue);

    fn read_event(fd: usize, flags: EvFlags) -> KEvent {
        KEvent::new(fd, EventFilter::EVFILT_READ, flags, FilterFlag::empty(), 0, 0)
    }

    impl KernelPoller {
        pub fn new() -> io::Result<KernelPoller> {
            Ok(KernelPoller(Kqueue::new()?))
        }

        /// Asks to be told when `fd` is readable.
        pub fn watch(&self, fd: impl AsFd, trigger: Trigger) -> io::Result<()> {
            let edge = if trigger == Trigger::Edge { EvFlags::EV_CLEAR } else { EvFlags::empty() };
            let change = read_event(fd.as_fd().as_raw_fd() as usize, EvFlags::EV_ADD | edge);
            Ok(self.0.kevent(&[change], &mut [], AT_ONCE).map(drop)?)
        }

        /// Polls without blocking, and counts the events.
        pub fn poll(&self) -> io::Result<usize> {
            Ok(self.0.kevent(&[], &mut [read_event(0, EvFlags::empty()); MOST_EVENTS], AT_ONCE)?)
        }
    }
}
