//! Who has subscribed to which signal, and the goroutine that tells them.
//!
//! The handler notes a signal and rings a bell, which is a pipe. While there are subscriptions, a goroutine of the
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
struct Claims {
    inboxes: Vec<Arc<Inbox>>,
    bell: Option<(File, &'static PipeWriter)>,
    has_listener: bool,
}

#[derive(Debug)]
struct Inbox {
    wanted: BTreeSet<Signal>,
    arrived: Mutex<BTreeSet<Signal>>,
    /// Holds a token if `arrived` may have grown, and is closed when the claim ends.
    has_news: Chan<()>,
}

/// Keeps signals from what they would do. Dropping it ends their arrivals.
#[derive(Debug)]
pub(super) struct Claim(Arc<Inbox>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn claims() -> MutexGuard<'static, Claims> {
    static CLAIMS: PerProcess<Mutex<Claims>> = PerProcess::new();
    lock(CLAIMS.get())
}

impl Claims {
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

impl Claim {
    /// Also gives the signals as they come. Each step of that parks.
    #[inline(never)] // It reads errno.
    pub(super) fn new(signals: &[Signal]) -> io::Result<(Claim, impl Iterator<Item = Signal> + use<>)> {
        if signals.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the list of signals is empty"));
        }
        let wanted = signals.iter().copied().collect();
        let inbox = Arc::new(Inbox { wanted, arrived: Mutex::default(), has_news: Chan::new(1) });
        let (runtime, mut claims) = (background::runtime()?, claims());
        let (heard, bell) = claims.bell()?;
        // What came earlier is not for this one.
        let had_listener = claims.has_listener;
        claims.deliver();
        claims.has_listener = true;
        if !had_listener {
            runtime.go(move || listen(&heard));
        }
        inbox.wanted.difference(&claims.wanted()).for_each(|signal| sys::signal::claim(signal.number(), bell));
        claims.inboxes.push(inbox.clone());

        let claim = Claim(inbox.clone());
        // All that are waiting are taken at once. One at a time, a flood of one would starve the others.
        let batches = iter::from_fn(move || inbox.has_news.recv().map(|()| mem::take(&mut *lock(&inbox.arrived))));
        Ok((claim, batches.flatten()))
    }
}

/// It ends with the last subscription, or its wait would hide every deadlock. Parks.
fn listen(mut bell: &File) {
    loop {
        let rings = bell.read(&mut [0; 256]).expect("the bell is never closed");
        if rings == 0 || !claims().deliver() {
            return;
        }
    }
}

impl Drop for Claim {
    #[inline(never)] // It reads errno.
    fn drop(&mut self) {
        let mut claims = claims();
        // The child of a `fork` does not have it.
        let Some(index) = claims.inboxes.iter().position(|inbox| Arc::ptr_eq(inbox, &self.0)) else { return };
        claims.inboxes.swap_remove(index);
        self.0.wanted.difference(&claims.wanted()).for_each(|signal| sys::signal::release(signal.number()));
        self.0.has_news.close();
        if let Some((_, mut bell)) = claims.bell.clone().filter(|_| claims.inboxes.is_empty()) {
            // If the pipe is full, the listener is awake already.
            let _ = bell.write(&[0]);
        }
    }
}
