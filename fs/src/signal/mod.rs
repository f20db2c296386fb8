//! Signals as channels and contexts.
//!
//! None of this needs a runtime. When the last subscription to a signal ends, the signal does again what it did before.
//! But a repeat within a second of the last one received does not end the process, since `timeout` and some supervisors
//! send each signal twice. After that second, a container's first process, which the kernel would spare, exits with 128
//! plus the signal's number.
//!
//! A handler that other code has installed is called too, whether it came first or, as with `signal-hook`, came later
//! and calls ours.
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

mod subscribers;

use gopark_runtime::chan::{Core, Iter, Receivable};
use gopark_runtime::context::{Cancel, Context};
use gopark_runtime::{Chan, Receiver, background};
use std::{error, fmt, io, ops};
use subscribers::Subscriber;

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
    /// `SIGKILL`: the end, at once. It can be sent, but not subscribed to.
    Kill,
}

impl Signal {
    /// The signal's number on this system.
    pub fn number(self) -> i32 {
        self.in_c().0
    }

    fn in_c(self) -> (i32, &'static str) {
        match self {
            Signal::Hangup => (libc::SIGHUP, "SIGHUP"),
            Signal::Interrupt => (libc::SIGINT, "SIGINT"),
            Signal::Quit => (libc::SIGQUIT, "SIGQUIT"),
            Signal::Terminate => (libc::SIGTERM, "SIGTERM"),
            Signal::User1 => (libc::SIGUSR1, "SIGUSR1"),
            Signal::User2 => (libc::SIGUSR2, "SIGUSR2"),
            Signal::Alarm => (libc::SIGALRM, "SIGALRM"),
            Signal::Child => (libc::SIGCHLD, "SIGCHLD"),
            Signal::Suspend => (libc::SIGTSTP, "SIGTSTP"),
            Signal::Continue => (libc::SIGCONT, "SIGCONT"),
            Signal::WindowChange => (libc::SIGWINCH, "SIGWINCH"),
            Signal::Kill => (libc::SIGKILL, "SIGKILL"),
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.in_c().1)
    }
}

/// So that it can be the [`Context::cause`] of [`notify_context`].
impl error::Error for Signal {}

/// Sends `signals` to a channel, in place of what they would do, until the [`Subscription`] is dropped.
///
/// Every subscription to a signal gets it. A slow receiver misses none, except that repeats of one that
/// is still waiting may be merged. An empty list is an error, and so is [`Signal::Kill`].
#[doc(alias = "Notify")]
pub fn notify(signals: &[Signal]) -> io::Result<Subscription> {
    let (subscriber, mut arrivals) = Subscriber::new(signals)?;
    let chan = Chan::new(0);
    let sender = chan.sender();
    background::runtime()?.go(move || arrivals.try_for_each(|signal| sender.send(signal)));
    Ok(Subscription { receiver: chan.receiver(), chan, _subscriber: subscriber })
}

/// A child of `parent` that also ends when one of `signals` arrives, with that [`Signal`] as its cause.
///
/// The subscription ends with the context. So the first Ctrl-C starts a graceful shutdown, and another, a second or
/// more later, ends the process. An empty list is an error, and so is [`Signal::Kill`].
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
    let (subscriber, mut arrivals) = Subscriber::new(signals)?;
    // Two contexts, because the caller and the signal each need a `Cancel`.
    let (signalled, by_signal) = parent.with_cancel();
    let (context, cancel) = signalled.with_cancel();
    let holds_subscriber = context.on_done(move || drop(subscriber));
    background::runtime()?.go(move || {
        if let Some(signal) = arrivals.next() {
            // First, so that whoever sees the context end finds the signal's old action back.
            drop(holds_subscriber);
            by_signal.cancel_with(signal);
        }
    });
    Ok((context, cancel))
}

/// The channel of [`notify`]. It has the methods of a [`Receiver`], and `select!` takes it. Dropping it
/// ends the subscription and closes the channel.
#[derive(Debug)]
#[must_use = "the subscription ends when this is dropped"]
pub struct Subscription {
    chan: Chan<Signal>,
    receiver: Receiver<Signal>,
    _subscriber: Subscriber,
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
