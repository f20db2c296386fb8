//! Who has subscribed to which signal, and the goroutine that tells them.
//!
//! The handler notes a signal and writes to a pipe, the bell. While there are subscriptions, a goroutine of the
//! background runtime reads that pipe, and puts each noted signal in the inbox of each that wants it.

use super::Signal;
use crate::fs::File;
use crate::sys;
use gopark_runtime::Chan;
use gopark_runtime::background::{self, PerProcess};
use std::collections::BTreeSet;
use std::io::{self, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{iter, mem};

#[derive(Default)]
struct Subscribers {
    inboxes: Vec<Arc<Inbox>>,
    bell: Option<(File, &'static PipeWriter)>,
    has_listener: bool,
}

#[derive(Debug)]
struct Inbox {
    wanted: BTreeSet<Signal>,
    arrived: Mutex<BTreeSet<Signal>>,
    /// Holds a token if `arrived` may have grown, and is closed when the subscription ends.
    has_news: Chan<()>,
}

/// Keeps signals from what they would do. Dropping it ends their arrivals.
#[derive(Debug)]
pub(super) struct Subscriber(Arc<Inbox>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn subscribers() -> MutexGuard<'static, Subscribers> {
    static SUBSCRIBERS: PerProcess<Mutex<Subscribers>> = PerProcess::new();
    lock(SUBSCRIBERS.get())
}

impl Subscribers {
    fn wanted(&self) -> BTreeSet<Signal> {
        self.inboxes.iter().flat_map(|inbox| &inbox.wanted).copied().collect()
    }

    fn bell(&mut self) -> io::Result<(File, &'static PipeWriter)> {
        if self.bell.is_none() {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            self.bell = Some((File::own_pipe(reader)?, Box::leak(Box::new(writer))));
        }
        Ok(self.bell.clone().expect("it was made above"))
    }

    /// Returns whether anyone is left to deliver to. If not, the listener must end.
    fn deliver(&mut self) -> bool {
        for signal in self.wanted().into_iter().filter(|signal| sys::signal::take(signal.number())) {
            for inbox in self.inboxes.iter().filter(|inbox| inbox.wanted.contains(&signal)) {
                lock(&inbox.arrived).insert(signal);
                let _ = inbox.has_news.try_send(());
            }
        }
        self.has_listener = !self.inboxes.is_empty();
        self.has_listener
    }
}

impl Subscriber {
    /// Also gives the signals as they come. Each step of that parks.
    #[inline(never)] // It reads errno.
    pub(super) fn new(signals: &[Signal]) -> io::Result<(Subscriber, impl Iterator<Item = Signal> + use<>)> {
        if signals.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the list of signals is empty"));
        }
        if signals.contains(&Signal::Kill) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "SIGKILL cannot be caught"));
        }
        let wanted = signals.iter().copied().collect();
        let inbox = Arc::new(Inbox { wanted, arrived: Mutex::default(), has_news: Chan::new(1) });
        let (runtime, mut subscribers) = (background::runtime()?, subscribers());
        let (heard, bell) = subscribers.bell()?;
        // What came earlier is not for this one.
        let had_listener = subscribers.has_listener;
        subscribers.deliver();
        subscribers.has_listener = true;
        if !had_listener {
            runtime.go(move || listen(&heard));
        }
        inbox.wanted.difference(&subscribers.wanted()).for_each(|signal| sys::signal::catch(signal.number(), bell));
        subscribers.inboxes.push(inbox.clone());

        let subscriber = Subscriber(inbox.clone());
        // All that are waiting are taken at once. One at a time, a flood of one would starve the others.
        let batches = iter::from_fn(move || inbox.has_news.recv().map(|()| mem::take(&mut *lock(&inbox.arrived))));
        Ok((subscriber, batches.flatten()))
    }
}

/// It ends with the last subscription, or its wait would hide every deadlock. Parks.
fn listen(mut bell: &File) {
    loop {
        let rings = bell.read(&mut [0; 256]).expect("the bell is never closed");
        if rings == 0 || !subscribers().deliver() {
            return;
        }
    }
}

impl Drop for Subscriber {
    #[inline(never)] // It reads errno.
    fn drop(&mut self) {
        let mut subscribers = subscribers();
        // The child of a `fork` does not have it.
        let Some(index) = subscribers.inboxes.iter().position(|inbox| Arc::ptr_eq(inbox, &self.0)) else { return };
        subscribers.inboxes.swap_remove(index);
        self.0.wanted.difference(&subscribers.wanted()).for_each(|signal| sys::signal::release(signal.number()));
        self.0.has_news.close();
        if let Some((_, mut bell)) = subscribers.bell.clone().filter(|_| subscribers.inboxes.is_empty()) {
            // If the pipe is full, the listener is awake already.
            let _ = bell.write(&[0]);
        }
    }
}
