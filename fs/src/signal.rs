//! Signals as channels and contexts.
//!
//! The handler is `signal-hook`'s, and only notes the signal. Each subscription has a thread that waits
//! for that and passes it on, so none needs a runtime. When the last subscription to a signal ends, the
//! signal does again what it did before.
//!
//! ```no_run
//! use gopark::signal::{self, Signal};
//!
//! let hangups = signal::notify(&[Signal::Hangup])?;
//! for _ in &hangups {
//!     println!("reloading");
//! }
//! # std::io::Result::Ok(())
//! ```

use crate::sys;
use gopark_runtime::chan::{Core, Iter, Receivable};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::{Chan, Receiver};
use signal_hook::iterator::{Handle, Signals};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{error, fmt, io, iter, ops, thread};

/// A signal that a program can subscribe to, or send to a child. It displays as its C name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`: the terminal has gone. Servers take it as a request to reload.
    Hangup,
    /// `SIGINT`: Ctrl-C.
    Interrupt,
    /// `SIGQUIT`: Ctrl-\\.
    Quit,
    /// `SIGTERM`: a request to end.
    Terminate,
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
    /// `SIGALRM`: a timer of `alarm` has run out.
    Alarm,
    /// `SIGCHLD`: a child has ended, stopped or continued.
    Child,
    /// `SIGTSTP`: Ctrl-Z.
    Suspend,
    /// `SIGCONT`: the process continues after a stop.
    Continue,
    /// `SIGWINCH`: the terminal has a new size.
    WindowChange,
}

impl Signal {
    /// The signal's number on this system.
    pub fn number(self) -> i32 {
        match self {
            Signal::Hangup => libc::SIGHUP,
            Signal::Interrupt => libc::SIGINT,
            Signal::Quit => libc::SIGQUIT,
            Signal::Terminate => libc::SIGTERM,
            Signal::User1 => libc::SIGUSR1,
            Signal::User2 => libc::SIGUSR2,
            Signal::Alarm => libc::SIGALRM,
            Signal::Child => libc::SIGCHLD,
            Signal::Suspend => libc::SIGTSTP,
            Signal::Continue => libc::SIGCONT,
            Signal::WindowChange => libc::SIGWINCH,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(signal_hook::low_level::signal_name(self.number()).ok_or(fmt::Error)?)
    }
}

/// So that it can be the [`Context::cause`] of [`notify_context`].
impl error::Error for Signal {}

/// Sends `signals` to a channel, in place of what they would do, until the [`Subscription`] is dropped.
///
/// Every subscription to a signal gets it. A slow receiver misses none, except that repeats of one that
/// is still waiting may be merged. An empty list is an error.
#[doc(alias = "Notify")]
pub fn notify(signals: &[Signal]) -> io::Result<Subscription> {
    let (claim, mut arrivals) = Claim::new(signals)?;
    let chan = Chan::new(0);
    let sender = chan.sender();
    deliver(move || _ = arrivals.iter().try_for_each(|signal| sender.send(signal)))?;
    Ok(Subscription { receiver: chan.receiver(), chan, _claim: claim })
}

/// A child of `parent` that also ends when one of `signals` arrives, with that [`Signal`] as its cause.
///
/// The subscription ends with the context. So the first Ctrl-C starts a graceful shutdown, and the second
/// ends the process. An empty list is an error.
///
/// ```no_run
/// use gopark::context::Context;
/// use gopark::signal::{self, Signal};
///
/// let (shutdown, _cancel) = signal::notify_context(&Context::background(), &[Signal::Interrupt, Signal::Terminate])?;
/// shutdown.done().recv();
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "NotifyContext")]
pub fn notify_context(parent: &Context, signals: &[Signal]) -> io::Result<(Context, Cancel)> {
    let (claim, mut arrivals) = Claim::new(signals)?;
    // Two contexts, because the caller and the signal each need a `Cancel`.
    let (signalled, by_signal) = parent.with_cancel();
    let (context, cancel) = signalled.with_cancel();
    let holds_claim = context.on_done(move || drop(claim));
    deliver(move || {
        if let Some(signal) = arrivals.iter().next() {
            // First, so that whoever sees the context end finds the signal's old action back.
            drop(holds_claim);
            by_signal.cancel_with(signal);
        }
    })?;
    Ok((context, cancel))
}

/// The channel of [`notify`]. It has the methods of a [`Receiver`], and `select!` takes it. Dropping it
/// ends the subscription and closes the channel.
#[derive(Debug)]
#[must_use = "the subscription ends when this is dropped"]
pub struct Subscription {
    chan: Chan<Signal>,
    receiver: Receiver<Signal>,
    _claim: Claim,
}

impl Subscription {
    /// The channel. A clone of it does not keep the subscription going.
    pub fn chan(&self) -> &Receiver<Signal> {
        &self.receiver
    }
}

impl Receivable for Subscription {
    type Item = Signal;

    fn receiving_core(&self) -> Option<&Core<Signal>> {
        self.receiver.receiving_core()
    }
}

impl<'a> IntoIterator for &'a Subscription {
    type Item = Signal;
    type IntoIter = Iter<'a, Signal>;

    fn into_iter(self) -> Iter<'a, Signal> {
        self.iter()
    }
}

impl ops::Deref for Subscription {
    type Target = Receiver<Signal>;

    fn deref(&self) -> &Receiver<Signal> {
        &self.receiver
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.chan.close();
    }
}

/// Never inlined, because it reads errno.
#[inline(never)]
fn deliver(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("gopark-signal".to_owned()).spawn(body).map(drop)
}

/// Keeps signals from their default actions. Dropping it ends their [`Arrivals`].
#[derive(Debug)]
struct Claim {
    signals: Vec<Signal>,
    arrivals: Handle,
}

/// The signals of one [`Claim`] as they come.
struct Arrivals {
    signals: Vec<Signal>,
    source: Signals,
}

/// A handler, once installed, stays. So it takes the default action itself when nobody claims its signal.
struct Claims {
    count: usize,
    is_unclaimed: Arc<AtomicBool>,
}

fn claims() -> MutexGuard<'static, BTreeMap<Signal, Claims>> {
    static CLAIMS: Mutex<BTreeMap<Signal, Claims>> = Mutex::new(BTreeMap::new());
    CLAIMS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Claim {
    /// Never inlined, because it reads errno.
    #[inline(never)]
    fn new(signals: &[Signal]) -> io::Result<(Claim, Arrivals)> {
        if signals.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the list of signals is empty"));
        }
        let mut all = claims();
        for &signal in signals {
            if let Entry::Vacant(entry) = all.entry(signal) {
                let is_unclaimed = Arc::new(AtomicBool::new(true));
                if sys::has_default_action(signal.number()) {
                    signal_hook::flag::register_conditional_default(signal.number(), is_unclaimed.clone())?;
                }
                entry.insert(Claims { count: 0, is_unclaimed });
            }
        }
        let source = Signals::new(signals.iter().map(|signal| signal.number()))?;
        for (_, claims) in all.iter_mut().filter(|(signal, _)| signals.contains(signal)) {
            claims.count += 1;
            claims.is_unclaimed.store(false, SeqCst);
        }
        let claim = Claim { signals: signals.to_vec(), arrivals: source.handle() };
        Ok((claim, Arrivals { signals: signals.to_vec(), source }))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for (_, claims) in claims().iter_mut().filter(|(signal, _)| self.signals.contains(signal)) {
            claims.count -= 1;
            claims.is_unclaimed.store(claims.count == 0, SeqCst);
        }
        self.arrivals.close();
    }
}

impl Arrivals {
    /// Each step may block the thread.
    fn iter(&mut self) -> impl Iterator<Item = Signal> {
        // All that are pending are taken at once. One at a time, a flood of one would starve the others.
        iter::from_fn(|| (!self.source.is_closed()).then(|| self.source.wait().collect::<BTreeSet<_>>()))
            .flatten()
            .filter_map(|number| self.signals.iter().copied().find(|signal| signal.number() == number))
    }
}
