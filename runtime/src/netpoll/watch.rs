//! Tracing the transitions of PollDescs.
//!
//! A descriptor belongs to no runtime, and a timer knows only the address of its slot. So a table for the
//! whole process says which slots are traced, and for whom. Its lock is held across each change to one,
//! which makes the states before and after exact.

use crate::trace::{Cause, Event, SlotState, Tracer};
use crate::wait::Slot;
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

static ANY_IS_WATCHED: AtomicBool = AtomicBool::new(false);
static WATCHES: Mutex<BTreeMap<usize, Watch>> = Mutex::new(BTreeMap::new());
/// Numbers descriptors in traces, since the kernel reuses its own numbers.
static LAST_DESC: AtomicU64 = AtomicU64::new(0);

struct Watch {
    desc: u64,
    /// 0 for `rg`, and 1 for `wg`.
    side: usize,
    /// The goroutine that is in the slot.
    waiter: Option<u64>,
    tracers: Vec<Weak<Tracer>>,
}

fn watches() -> MutexGuard<'static, BTreeMap<usize, Watch>> {
    WATCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(slot: &Slot) -> usize {
    ptr::from_ref(slot).addr()
}

impl Watch {
    fn record(&self, event: &Event) {
        self.tracers.iter().filter_map(Weak::upgrade).for_each(|tracer| tracer.record(event.clone()));
    }
}

/// Sends the transitions of a PollDesc's `rg` and `wg` to `tracer`, until [`stop`].
pub(super) fn start(slots: [&'static Slot; 2], fd: RawFd, tracer: &Arc<Tracer>) {
    let mut watches = watches();
    ANY_IS_WATCHED.store(true, Relaxed);
    let known = watches.get(&key(slots[0]));
    if known.is_some_and(|watch| watch.tracers.iter().any(|known| ptr::eq(known.as_ptr(), &**tracer))) {
        return;
    }
    let desc = known.map_or_else(|| LAST_DESC.fetch_add(1, Relaxed) + 1, |watch| watch.desc);
    for (side, slot) in slots.into_iter().enumerate() {
        let watch = watches.entry(key(slot)).or_insert(Watch { desc, side, waiter: None, tracers: Vec::new() });
        watch.tracers.retain(|known| known.strong_count() > 0);
        watch.tracers.push(Arc::downgrade(tracer));
    }
    tracer.record(Event::PollOpen { desc, fd, states: slots.map(Slot::state) });
}

pub(super) fn stop(slots: [&Slot; 2]) {
    if ANY_IS_WATCHED.load(Relaxed)
        && let [Some(watch), _] = slots.map(|slot| watches().remove(&key(slot)))
    {
        watch.record(&Event::PollClose { desc: watch.desc });
    }
}

/// Call when `tracer` has finished, so that the process pays nothing for it afterwards.
pub(crate) fn stop_watching_for(tracer: &Arc<Tracer>) {
    let mut watches = watches();
    watches.retain(|_, watch| {
        watch.tracers.retain(|known| !ptr::eq(known.as_ptr(), &**tracer));
        !watch.tracers.is_empty()
    });
    ANY_IS_WATCHED.store(!watches.is_empty(), Relaxed);
}

/// Calls `change` on any slot, and records the transition if that is a traced PollDesc's.
#[inline]
pub(crate) fn watched<T>(slot: &Slot, cause: Cause, change: impl FnOnce(&Slot) -> T) -> T {
    if ANY_IS_WATCHED.load(Relaxed) { watch_change(slot, cause, None, change) } else { change(slot) }
}

/// As [`watched`], for the commit of the goroutine `g`.
#[inline]
pub(crate) fn watched_commit<T>(slot: &Slot, g: u64, commit: impl FnOnce(&Slot) -> T) -> T {
    if ANY_IS_WATCHED.load(Relaxed) { watch_change(slot, Cause::Commit, Some(g), commit) } else { commit(slot) }
}

#[cold]
#[inline(never)]
fn watch_change<T>(slot: &Slot, cause: Cause, entering: Option<u64>, change: impl FnOnce(&Slot) -> T) -> T {
    let mut watches = watches();
    let Some(watch) = watches.get_mut(&key(slot)) else {
        drop(watches);
        return change(slot);
    };
    let from = slot.state();
    let result = change(slot);
    // Another slot could be gone by now, but a PollDesc is never freed.
    let to = slot.state();
    if from != to {
        let entering = entering.filter(|_| to == SlotState::Goroutine);
        let g = std::mem::replace(&mut watch.waiter, entering).or(entering);
        watch.record(&Event::PollDesc { desc: watch.desc, slot: watch.side, from, to, cause, g });
    }
    result
}
