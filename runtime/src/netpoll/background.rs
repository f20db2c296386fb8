//! The process-wide poller for plain threads, started by the first one that waits on a descriptor.

use super::Poller;
use crate::clock::Moment;
use crate::sys::Events;
use once_cell::sync::OnceCell;
use std::sync::Arc;
use std::{io, thread};

pub(super) fn poller() -> io::Result<&'static Arc<Poller>> {
    static POLLER: OnceCell<Arc<Poller>> = OnceCell::new();
    POLLER.get_or_try_init(|| {
        let poller = Arc::new(Poller::new()?);
        let on_thread = poller.clone();
        thread::Builder::new().name("gopark-poller".into()).spawn(move || serve(&on_thread))?;
        Ok(poller)
    })
}

fn serve(poller: &Poller) {
    let (mut events, mut ready) = (Events::new(), Vec::new());
    // It wakes only those whose waits already count as able to end.
    crate::sched::count_dormant(1);
    loop {
        poller.netpoll_until(Moment::NEVER, &mut events, &mut ready);
        // A future's waker is user code.
        ready.drain(..).for_each(|waiter| crate::panic::contain(|| waiter.wake()));
    }
}
