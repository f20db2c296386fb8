//! Doing something when a context ends, with no goroutine to watch for it.
#![allow(unsafe_code)]

use super::Context;
use super::tree::{Dependant, Node};
use crate::boot::Boot;
use crate::clock::Moment;
use crate::goroutine::{self, Handle, spawn};
use crate::shim::Lock;
use crate::timer::Action;
use crate::wait::{self, Slot, Until, WaitReason, park_on};
use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, io};

/// What [`Context::close_on_done`] can close. Every socket, listener and file of gopark's can.
pub trait Close {
    /// Ends the calls that are waiting on it, and makes later ones fail.
    fn close(&self) -> io::Result<()>;
}

/// `None` once it has started or been called off.
pub(super) struct Callback(Lock<Option<Waiting>>);

struct Waiting {
    function: Action,
    /// That of whoever registered it, in a simulation.
    boot: Option<Arc<Boot>>,
    /// The node whose alarm it needs.
    alarm_of: Option<Arc<Node>>,
    /// Keeps the node in its tree once the [`OnDone`] is gone. The ending breaks the cycle.
    detached_from: Option<Arc<Node>>,
}

impl Callback {
    fn take(&self) -> Option<(Action, Option<Arc<Boot>>)> {
        let waiting = self.0.lock().take()?;
        waiting.alarm_of.inspect(|node| node.release_alarm());
        Some((waiting.function, waiting.boot))
    }

    fn run(&self) {
        match self.take() {
            // Nothing of a crashed host runs, not even a destructor.
            Some((function, Some(boot))) if boot.is_over() => mem::forget(function),
            Some((function, _)) => goroutine::panic::contain(function),
            None => {}
        }
    }
}

/// How deep callbacks that cancel other contexts may nest, before the rest wait for the stack to unwind.
const MOST_NESTED: usize = 8;

/// The callbacks that the current goroutine or thread is inside, and those that it has put off.
struct Nesting {
    depth: usize,
    postponed: Vec<Arc<Callback>>,
}

#[inline(never)] // It uses a thread-local, and its callers park.
fn with_nesting<T>(f: impl FnOnce(&mut Nesting) -> T) -> T {
    thread_local! {
        /// It owns no memory between uses, and with no destructor it can be used from any other's.
        static NESTING: RefCell<ManuallyDrop<Nesting>> =
            const { RefCell::new(ManuallyDrop::new(Nesting { depth: 0, postponed: Vec::new() })) };
    }
    NESTING.with_borrow_mut(|nesting| f(nesting))
}

/// Runs `callbacks` inside the call that has ended their contexts.
pub(super) fn run_in_canceller(mut callbacks: Vec<Arc<Callback>>) {
    if callbacks.is_empty() {
        return;
    }
    wait::without_yielding(|| {
        with_nesting(|nesting| {
            nesting.depth += 1;
            if nesting.depth > MOST_NESTED {
                nesting.postponed.append(&mut callbacks);
            }
        });
        while !callbacks.is_empty() {
            run_all(&callbacks);
            callbacks = with_nesting(|nesting| mem::take(&mut nesting.postponed));
        }
        with_nesting(|nesting| nesting.depth -= 1);
    });
}

/// If the goroutine is abandoned while one of them waits, the rest run in the background.
fn run_all(callbacks: &[Arc<Callback>]) {
    let pass_on = || {
        let callbacks = callbacks.to_vec();
        goroutine::go_among_survivors(Box::new(move || run_all(&callbacks)));
    };
    wait::on_abandon(pass_on, || callbacks.iter().for_each(|callback| callback.run()));
}

/// A function that is waiting for a context to end. Dropping this calls it off.
#[must_use = "the function is called off when this is dropped; `detach` keeps it"]
pub struct OnDone(Option<Registration>);

struct Registration {
    callback: Arc<Callback>,
    place: Option<(Arc<Node>, usize)>,
}

impl OnDone {
    /// Calls the function off. Returns false if it has already started, and does not wait for it.
    pub fn stop(mut self) -> bool {
        self.unregister()
    }

    /// Leaves the function in place until the context ends.
    pub fn detach(mut self) {
        let Some(Registration { callback, place: Some((node, _)) }) = self.0.take() else { return };
        if let Some(waiting) = &mut *callback.0.lock() {
            waiting.detached_from = Some(node);
        }
    }

    fn unregister(&mut self) -> bool {
        let Some(Registration { callback, place }) = self.0.take() else { return false };
        place.inspect(|(node, key)| node.remove(*key));
        callback.take().is_some()
    }
}

impl Drop for OnDone {
    fn drop(&mut self) {
        self.unregister();
    }
}

impl fmt::Debug for OnDone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnDone").finish_non_exhaustive()
    }
}

impl Context {
    /// Calls `f` when the context ends, or now if it has. It needs no runtime.
    ///
    /// `f` runs inside the call that cancels the context, or on a goroutine of gopark's at a deadline. If `f` has to
    /// wait it parks that goroutine, and the context's other functions wait too. In the lean mode, a wait inside a
    /// cancelling call blocks the thread instead. So `f` should be brief: [`Context::after_func`] is for anything longer.
    ///
    /// `f` may cancel other contexts. Past 8 such calls inside one another, the next function runs when its canceller's
    /// has returned.
    #[track_caller]
    pub fn on_done(&self, f: impl FnOnce() + Send + 'static) -> OnDone {
        // Looking is what ends a context whose deadline has passed.
        self.err();
        let registration = self.register(Box::new(f));
        if let Some((node, _)) = registration.place.as_ref().filter(|(node, _)| node.deadline != Moment::NEVER) {
            let (at_deadline, site) = (node.clone(), Location::caller());
            let expire = move || run_all(&at_deadline.end(at_deadline.expiry()));
            node.need_alarm(|| goroutine::go_anywhere_from(site, node.deadline, Box::new(expire)));
            let is_waiting =
                registration.callback.0.lock().as_mut().map(|waiting| waiting.alarm_of = Some(node.clone()));
            if is_waiting.is_none() {
                node.release_alarm();
            }
        }
        OnDone(Some(registration))
    }

    fn register(&self, function: Action) -> Registration {
        let waiting = Waiting { function, boot: goroutine::current_boot(), alarm_of: None, detached_from: None };
        let callback = Arc::new(Callback(Lock::new(Some(waiting))));
        let place = self.node.as_ref().and_then(|node| {
            let key = node
                .add(Dependant::Callback(callback.clone()))
                .inspect_err(|_| wait::without_yielding(|| callback.run()))
                .ok()?;
            Some((node.clone(), key))
        });
        Registration { callback, place }
    }

    /// Runs `f` on a new goroutine when the context ends, or now if it has.
    ///
    /// # Panics
    /// If the caller is not a goroutine.
    #[track_caller]
    #[doc(alias = "AfterFunc")]
    pub fn after_func(&self, f: impl FnOnce() + Send + 'static) -> OnDone {
        let (runtime, site, options) = (Handle::expect_current(), Location::caller(), spawn::on_callers_host());
        self.on_done(move || spawn::detached(runtime.sched(), site, options, f, drop))
    }

    /// Closes `socket` when the context ends, which ends the calls that are parked on it.
    ///
    /// ```
    /// use gopark::context::Context;
    /// use gopark::net::{TcpListener, is_closed};
    /// use std::time::Duration;
    ///
    /// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
    /// let listener = TcpListener::bind("127.0.0.1:0")?;
    /// let _guard = context.close_on_done(&listener);
    /// assert!(is_closed(&listener.accept().unwrap_err()));
    /// # std::io::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn close_on_done(&self, socket: &(impl Close + Clone + Send + 'static)) -> OnDone {
        let socket = socket.clone();
        // It may well be closed already.
        self.on_done(move || {
            let _never_parks = goroutine::stay_on_thread();
            let _ = socket.close();
        })
    }
}

/// A slot that is interrupted only while its waiter is still inside `park_on`.
struct Interruptible(Option<*const Slot>);

// SAFETY: `Slot` is `Sync`.
unsafe impl Send for Interruptible {}

impl Until for &Context {
    fn park_on(self, slot: &Slot, reason: WaitReason) {
        let target = Arc::new(Lock::new(Interruptible(Some(slot))));
        let shared = target.clone();
        let interrupt = move || {
            // SAFETY: the waiter clears the pointer, under this lock, before it lets the slot go.
            let waiter = shared.lock().0.and_then(|slot| unsafe { &*slot }.interrupt());
            waiter.into_iter().for_each(|waiter| waiter.wake());
        };
        let _registered = OnDone(Some(self.register(Box::new(interrupt))));
        park_on(slot, reason, self.node.as_ref().map_or(Moment::NEVER, |node| node.deadline));
        target.lock().0 = None;
    }
}
