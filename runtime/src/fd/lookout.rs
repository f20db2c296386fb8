//! Waiting on one descriptor for an event that the kernel reports only to another.

use super::PollFd;
use crate::goroutine;
use crate::netpoll::Poller;
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

/// A descriptor whose edges count as those of a [`PollFd`], until this is dropped.
pub struct Lookout<'a, L: AsFd> {
    item: L,
    poller: Arc<Poller>,
    /// Its PollDesc must not pass to another descriptor meanwhile.
    owner: PhantomData<&'a ()>,
}

impl<T: AsFd> PollFd<T> {
    /// Makes the edges of `item` end the caller's waits on this descriptor too. Deadlines and `close` work as ever.
    pub fn post_lookout<L: AsFd>(&self, item: L) -> io::Result<Lookout<'_, L>> {
        // First, so that a trace knows the PollDesc by its own descriptor.
        self.0.register()?;
        let poller = goroutine::with_poller(|poller| Ok(poller.clone()))?;
        poller.register(item.as_fd(), self.0.desc)?;
        Ok(Lookout { item, poller, owner: PhantomData })
    }
}

impl<L: AsFd> AsFd for Lookout<'_, L> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.item.as_fd()
    }
}

impl<L: AsFd> Drop for Lookout<'_, L> {
    #[inline(never)] // It reads errno.
    fn drop(&mut self) {
        self.poller.deregister(Some(self.item.as_fd()));
    }
}

impl<L: AsFd> std::fmt::Debug for Lookout<'_, L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lookout").field(&self.as_fd()).finish()
    }
}
