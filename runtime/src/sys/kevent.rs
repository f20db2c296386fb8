//! What kqueue's records mean. Nothing here makes a system call, so its tests run on Linux too.

use super::{Event, INTERRUPT_TOKEN};
use std::io;

// macOS and FreeBSD agree on these, and `kqueue.rs` checks them against `libc`.
pub(super) const EVFILT_READ: i16 = -1;
pub(super) const EVFILT_WRITE: i16 = -2;
pub(super) const EV_ERROR: u16 = 0x4000;
pub(super) const EV_EOF: u16 = 0x8000;

/// The fields of a `struct kevent` that the poller reads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kevent {
    pub(super) filter: i16,
    pub(super) flags: u16,
    pub(super) data: i64,
    pub(super) token: u64,
}

impl Kevent {
    pub(super) fn is_interrupt(self) -> bool {
        self.token == INTERRUPT_TOKEN
    }

    /// The edge that this reports, unless it is the interrupt.
    ///
    /// Each direction has its own filter. An end or an error wakes both all the same: some kernels tell a
    /// pipe's writer that the reader has gone only through the read filter, and a false wake does no harm.
    pub(super) fn edge(self) -> Option<Event> {
        let exceptional = self.flags & (EV_EOF | EV_ERROR) != 0;
        (!self.is_interrupt()).then_some(Event {
            token: self.token,
            readable: exceptional || self.filter == EVFILT_READ,
            writable: exceptional || self.filter == EVFILT_WRITE,
            exceptional,
        })
    }

    /// Reads this as the receipt for adding a filter. Every receipt has `EV_ERROR`, and `data` is the error or 0.
    pub(super) fn receipt(self) -> io::Result<()> {
        match self.data as i32 {
            0 => Ok(()),
            // The other end of a pipe has closed. The read filter reports that.
            libc::EPIPE => Ok(()),
            // What can only be read, such as another kqueue, has no write filter.
            libc::EINVAL if self.filter == EVFILT_WRITE => Ok(()),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: u64 = u64::MAX - 1;
    /// The kernel hands these back from the registration: EV_ADD, EV_CLEAR and EV_RECEIPT.
    const ECHOED: u16 = 0x61;

    fn edge(filter: i16, flags: u16) -> [bool; 3] {
        let event = Kevent { filter, flags: flags | ECHOED, data: 512, token: TOKEN }.edge().unwrap();
        assert_eq!(event.token, TOKEN);
        [event.readable, event.writable, event.exceptional]
    }

    #[test]
    fn a_filter_wakes_its_own_direction() {
        assert_eq!(edge(EVFILT_READ, 0), [true, false, false]);
        assert_eq!(edge(EVFILT_WRITE, 0), [false, true, false]);
    }

    #[test]
    fn an_end_or_an_error_on_either_filter_wakes_both() {
        for filter in [EVFILT_READ, EVFILT_WRITE] {
            assert_eq!([edge(filter, EV_EOF), edge(filter, EV_ERROR)], [[true; 3]; 2]);
        }
    }

    #[test]
    fn the_interrupt_is_no_edge() {
        // EVFILT_USER, on macOS and on FreeBSD.
        for filter in [-10, -11] {
            let interrupt = Kevent { filter, flags: ECHOED, data: 0, token: INTERRUPT_TOKEN };
            assert!(interrupt.is_interrupt() && interrupt.edge().is_none());
        }
    }

    #[test]
    fn a_refusal_is_an_error_unless_no_wake_can_be_lost() {
        let errors = |error: i32| {
            let receipt = |filter| Kevent { filter, flags: EV_ERROR, data: error.into(), token: TOKEN }.receipt();
            [EVFILT_READ, EVFILT_WRITE].map(|filter| receipt(filter).err().and_then(|error| error.raw_os_error()))
        };
        assert_eq!([errors(0), errors(libc::EPIPE)], [[None; 2]; 2]);
        assert_eq!(errors(libc::EINVAL), [Some(libc::EINVAL), None]);
        assert_eq!(errors(libc::ENOMEM), [Some(libc::ENOMEM); 2]);
    }
}
