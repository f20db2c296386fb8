//! The tree of contexts that can end.
//!
//! A child keeps its parent alive, and the parent knows its children weakly. A child leaves when it
//! ends or is dropped, so a long-lived parent holds only what is still in use.
//!
//! A deadline needs no timer. Each node has the earliest of its ancestors', and whoever looks at a
//! node compares that with the clock. Only callbacks, which nobody looks at, need an alarm, and those of a node share
//! one. So looking ends that node alone, and runs no callback.
//!
//! A node lets go of its children only after they have all ended. So a canceller that comes second
//! walks the tree too, and does not return while a descendant is still live.

use super::callback::Callback;
use super::{Cause, Error};
use crate::chan::Core;
use crate::clock::Moment;
use crate::shim::{AtomicUsize, Lock};
use crate::timer::Alarm;
use slab::Slab;
use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

#[derive(Clone)]
pub(super) struct Ending {
    pub(super) error: Error,
    pub(super) cause: Option<Cause>,
}

pub(super) struct Node {
    parent: Option<Arc<Node>>,
    done: Weak<Core<()>>,
    pub(super) deadline: Moment,
    deadline_cause: Option<Cause>,
    /// How far the ending has got, so that most looks need no lock.
    progress: AtomicUsize,
    state: Lock<State>,
}

const LIVE: usize = 0;
/// The channel may be closed already, or not yet.
const ENDING: usize = 1;
const CANCELED: usize = 2;
const DEADLINE_EXCEEDED: usize = 3;

#[derive(Default)]
struct State {
    ending: Option<Ending>,
    /// Nothing is added after the ending, so a key that is left over then names nothing else.
    dependants: Slab<Dependant>,
    key_in_parent: Option<usize>,
    /// Set for the deadline, while this many callbacks need it.
    alarm: Option<Alarm>,
    alarm_users: usize,
}

pub(super) enum Dependant {
    Child(Weak<Node>),
    Callback(Arc<Callback>),
}

/// What an ending has yet to reach.
#[derive(Default)]
struct Walk {
    /// Each with its parent's ending.
    children: Vec<(Arc<Node>, Ending)>,
    callbacks: Vec<Arc<Callback>>,
}

impl Node {
    pub(super) fn new(parent: Option<Arc<Node>>, done: Weak<Core<()>>, deadline: Moment, cause: Option<Cause>) -> Node {
        let (deadline, deadline_cause) = match &parent {
            Some(parent) if parent.deadline <= deadline => (parent.deadline, parent.deadline_cause.clone()),
            _ => (deadline, cause),
        };
        Node { parent, done, deadline, deadline_cause, progress: AtomicUsize::new(LIVE), state: Lock::default() }
    }

    pub(super) fn join_parent(self: &Arc<Self>) {
        let Some(parent) = &self.parent else { return };
        match parent.add(Dependant::Child(Arc::downgrade(self))) {
            Ok(key) => self.state.lock().key_in_parent = Some(key),
            // The parent ended before this node's deadline was set, even if that is already past.
            Err(ending) => self.record(&mut self.state.lock(), ending),
        }
    }

    /// Returns the key to remove it by, or how this node has already ended.
    pub(super) fn add(&self, dependant: Dependant) -> Result<usize, Ending> {
        let mut state = self.state.lock();
        state.ending.clone().map_or_else(|| Ok(state.dependants.insert(dependant)), Err)
    }

    pub(super) fn remove(&self, key: usize) {
        let _dependant = self.state.lock().dependants.try_remove(key);
    }

    /// Makes sure that the node is ended at its deadline, until the matching [`Node::release_alarm`].
    pub(super) fn need_alarm(&self, set_alarm: impl FnOnce() -> Alarm) {
        let mut state = self.state.lock();
        state.alarm_users += 1;
        if state.alarm_users > 1 {
            return;
        }
        // Setting one may start the background runtime, which is too slow for the lock.
        drop(state);
        let alarm = set_alarm();
        self.state.lock().alarm = Some(alarm);
    }

    pub(super) fn release_alarm(&self) {
        let mut state = self.state.lock();
        state.alarm_users -= 1;
        let alarm = if state.alarm_users == 0 { state.alarm.take() } else { None };
        drop(state);
        alarm.map(|alarm| alarm.cancel());
    }

    pub(super) fn error(&self) -> Option<Error> {
        match self.progress.load(SeqCst) {
            LIVE if !self.deadline.has_passed() => None,
            CANCELED => Some(Error::Canceled),
            DEADLINE_EXCEEDED => Some(Error::DeadlineExceeded),
            _ => self.ending().map(|ending| ending.error),
        }
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        let mut state = self.state.lock();
        if state.ending.is_none() && self.deadline.has_passed() {
            self.record(&mut state, self.expiry());
        }
        state.ending.clone()
    }

    pub(super) fn expiry(&self) -> Ending {
        Ending { error: Error::DeadlineExceeded, cause: self.deadline_cause.clone() }
    }

    /// Closes the channel under the lock, so that whoever sees the error finds it closed, and the other way round.
    fn record(&self, state: &mut State, ending: Ending) {
        let outcome = if ending.error == Error::Canceled { CANCELED } else { DEADLINE_EXCEEDED };
        state.ending = Some(ending);
        self.progress.store(ENDING, SeqCst);
        self.done.upgrade().inspect(|done| done.close());
        self.progress.store(outcome, SeqCst);
    }

    /// Ends this node and its descendants, and returns their callbacks for the caller to run.
    #[must_use]
    pub(super) fn end(&self, ending: Ending) -> Vec<Arc<Callback>> {
        let (mut walk, mut descendants) = (Walk::default(), Vec::new());
        self.end_one(&ending, &mut walk);
        while let Some((child, ending)) = walk.children.pop() {
            child.end_one(&ending, &mut walk);
            descendants.push(child);
        }
        descendants.iter().for_each(|descendant| descendant.state.lock().dependants = Slab::new());
        self.unlink();
        walk.callbacks
    }

    /// Lists this node's children in `walk`, and moves its callbacks there.
    fn end_one(&self, ending: &Ending, walk: &mut Walk) {
        let mut state = self.state.lock();
        let ending = state.ending.clone().unwrap_or_else(|| {
            // A deadline that has passed came first, although nobody had looked.
            let ending = if self.deadline.has_passed() { self.expiry() } else { ending.clone() };
            self.record(&mut state, ending.clone());
            ending
        });
        state.dependants.retain(|_, dependant| {
            match dependant {
                Dependant::Child(child) => walk.children.extend(child.upgrade().map(|child| (child, ending.clone()))),
                Dependant::Callback(callback) => walk.callbacks.push(callback.clone()),
            }
            matches!(dependant, Dependant::Child(_))
        });
    }

    /// Forgets this node's children, and has its parent forget it.
    fn unlink(&self) {
        let mut state = self.state.lock();
        let (_dependants, key) = (mem::take(&mut state.dependants), state.key_in_parent.take());
        drop(state);
        if let Some((parent, key)) = self.parent.as_ref().zip(key) {
            parent.remove(key);
        }
    }

    fn leave_parent(&mut self) -> Option<Arc<Node>> {
        self.unlink();
        self.parent.take()
    }
}

impl Drop for Node {
    /// A loop, since a chain of contexts may be deeper than the stack.
    fn drop(&mut self) {
        let mut parent = self.leave_parent();
        while let Some(mut node) = parent.and_then(Arc::into_inner) {
            parent = node.leave_parent();
        }
    }
}
