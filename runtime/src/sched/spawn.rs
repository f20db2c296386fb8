//! Starting a goroutine: Go's `newproc`. It gets a G now, and a stack when it first runs.

use super::g::hooks::FirstHook;
use super::m::CurrentM;
use super::p::P;
use super::{G, Goroutine, Sched, Task, with_current_g};
use crate::boot::Boot;
use crate::trace::Why;
use std::cell::Cell;
use std::panic::Location;
use std::ptr;
use std::sync::Arc;

/// What few goroutines have, kept apart so that the rest stay small.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) own_thread: bool,
    /// There in a simulation alone.
    pub(crate) boot: Option<Arc<Boot>>,
}

impl Options {
    /// Those of a goroutine that is to belong to `boot`, whoever starts it.
    #[inline]
    pub(crate) fn of_boot(boot: Option<Arc<Boot>>) -> Option<Box<Options>> {
        boot.map(|boot| Box::new(Options { boot: Some(boot), ..Options::default() }))
    }
}

/// The boot that the caller belongs to, if it is in a simulation.
#[inline]
pub(crate) fn current_boot() -> Option<Arc<Boot>> {
    with_current_g(|g| g?.boot().cloned())
}

/// All that makes a new goroutine.
pub(crate) struct Spawn {
    pub(crate) task: Task,
    pub(crate) site: &'static Location<'static>,
    pub(crate) options: Option<Box<Options>>,
    pub(crate) hook: FirstHook,
}

impl Sched {
    /// Never switches goroutines.
    pub(crate) fn spawn(&self, mut spawn: Spawn) {
        crate::sys::before_spawn();
        if let Some(director) = &self.director {
            let boot = &mut spawn.options.get_or_insert_default().boot;
            let callers = || with_current_g(|g| g.filter(|g| ptr::eq(g.sched(), self))?.boot().cloned());
            *boot = boot.take().or_else(callers).or_else(|| Some(director.boots().of_main()));
        }
        if let Some(m) = CurrentM::get()
            && ptr::eq(&*m.sched, self)
            && let Some(mut p) = m.take_back_p()
        {
            let g = self.new_g(&mut p, spawn);
            self.runq_put_next(&mut p, g, Why::Spawn);
            m.lend(p);
        } else {
            self.spawn_without_p(spawn);
        }
        self.wake_p();
    }

    #[inline]
    pub(super) fn new_g(&self, p: &mut P, spawn: Spawn) -> G {
        let (mut g, id) = p.free_gs.take(self);
        g.begin(id, spawn);
        self.ps[p.id].counters.spawned.add(1);
        g
    }

    /// Takes `g` off the count of goroutines, unless that has been done.
    #[inline]
    pub(super) fn count_finished(&self, p: Option<&P>, g: &Goroutine) {
        match p {
            _ if !g.is_counted.replace(false) => {}
            Some(p) => self.ps[p.id].counters.finished.add(1),
            None => {
                let _one_writer = self.gs.shared_cache.lock();
                self.world.counters.finished.add(1);
            }
        }
    }

    fn spawn_without_p(&self, spawn: Spawn) {
        let world = self.world.enter();
        let mut cache = self.gs.shared_cache.lock();
        let (mut g, id) = cache.take(self);
        self.world.counters.spawned.add(1);
        drop(cache);
        g.begin(id, spawn);
        if !world.is_stopped() {
            return self.global_put(g, Why::Spawn);
        }
        let unstarted = g.abandon();
        drop(world);
        // Starting a goroutine never parks, whatever the closure's destructor does.
        let _stays_on_thread = super::enter_syscall();
        unstarted.into_iter().for_each(discard_unless_nested);
    }
}

/// For a goroutine that is about to tell others that it has ended, so that they never find it still counted.
#[inline]
pub(crate) fn count_as_finished() {
    let Some(m) = CurrentM::get() else { return };
    let p = m.take_back_p();
    m.g().into_iter().for_each(|g| m.sched.count_finished(p.as_deref(), g));
    p.into_iter().for_each(|p| m.lend(p));
}

/// A guard that starts its goroutine again when it is dropped would recurse for ever, so in the end one is leaked.
#[inline(never)] // It uses a thread-local, and its callers park.
fn discard_unless_nested(task: Task) {
    const MOST_NESTED: u8 = 8;
    thread_local!(static DEPTH: Cell<u8> = const { Cell::new(0) });
    if DEPTH.get() < MOST_NESTED {
        DEPTH.set(DEPTH.get() + 1);
        task.discard();
        DEPTH.set(DEPTH.get() - 1);
    }
}
