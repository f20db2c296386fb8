//! Goroutines that outlive their runtime, or their simulated host. They never run again, and none that has started
//! is unwound.
//!
//! The rest of the process must not wait for them. So a waker passes over them ([`Lifeline`]), and
//! what they owe to others is settled by a [`Hook`]: a join fails, a socket's turn passes on.
#![allow(unsafe_code)]

use crate::sched::g::Status;
use crate::sched::m::CurrentM;
use crate::sched::p::P;
use crate::sched::{G, Goroutine, Sched, Task, with_current_g};
use crate::shim::AtomicBool;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Tells a waker whether a waiter will ever run again. It lives on that waiter's stack, and points to the flag that
/// ends its runtime, or in a simulation its boot.
pub(crate) struct Lifeline(Option<NonNull<AtomicBool>>);

impl Lifeline {
    #[inline]
    pub(crate) fn current() -> Lifeline {
        Lifeline(CurrentM::get().filter(|m| m.allows_parking()).map(|m| {
            let boot = m.sched.director.as_ref().and_then(|_| m.g()?.boot());
            NonNull::from(boot.map_or(&m.sched.world.is_stopping, |boot| &boot.is_over))
        }))
    }

    #[inline]
    pub(crate) fn is_alive(&self) -> bool {
        // SAFETY: a runtime's memory, which holds its boots, lasts as long as any of its stacks.
        self.0.is_none_or(|is_over| !unsafe { is_over.as_ref() }.load(Relaxed))
    }
}

/// One link in a goroutine's chain of things to do if it is abandoned. It is the first field of a
/// `repr(C)` value, and `run` is given the address of that value.
#[repr(C)]
pub(crate) struct Hook {
    run: unsafe fn(*const Hook),
    outer: *const Hook,
}

/// The hook that a goroutine is born with, if any.
pub(crate) struct FirstHook(*const Hook);

impl FirstHook {
    pub(crate) const NONE: FirstHook = FirstHook(ptr::null());

    /// # Safety
    /// `hook` may be run from any thread, and stays valid until the goroutine calls [`Hook::disarm_all`].
    pub(crate) unsafe fn new(hook: *const Hook) -> FirstHook {
        FirstHook(hook)
    }

    pub(super) fn into_raw(self) -> *mut Hook {
        self.0.cast_mut()
    }
}

impl Hook {
    pub(crate) const fn outermost(run: unsafe fn(*const Hook)) -> Hook {
        Hook { run, outer: ptr::null() }
    }

    /// Removes the current goroutine's hook, which may be freed afterwards.
    #[inline]
    pub(crate) fn disarm_all() {
        with_current_g(|g| g.inspect(|g| g.hooks.store(ptr::null_mut(), Release)).map(drop));
    }
}

/// Runs `body`. If the goroutine is abandoned inside it, another thread calls `settle`.
#[inline]
pub(crate) fn on_abandon<T, F: Fn() + Sync>(settle: F, body: impl FnOnce() -> T) -> T {
    #[repr(C)]
    struct Frame<F>(Hook, F);

    struct Unlink<'a>(&'a Goroutine, *const Hook);

    impl Drop for Unlink<'_> {
        #[inline]
        fn drop(&mut self) {
            self.0.hooks.store(self.1.cast_mut(), Release);
        }
    }

    with_current_g(|g| {
        // SAFETY: the hook is the start of a `Frame<F>`, on a stack that is now never reused.
        let run = |hook: *const Hook| unsafe { (*hook.cast::<Frame<F>>()).1() };
        let frame = Frame(Hook { run, outer: g.map_or(ptr::null(), |g| g.hooks.load(Relaxed)) }, settle);
        let _linked = g.map(|g| {
            g.hooks.store(ptr::from_ref(&frame).cast_mut().cast(), Release);
            Unlink(g, frame.0.outer)
        });
        body()
    })
}

impl Goroutine {
    /// Runs the hooks, innermost first.
    ///
    /// # Safety
    /// The goroutine is not running, and never will be.
    pub(crate) unsafe fn run_hooks(&self) {
        let mut hook = self.hooks.swap(ptr::null_mut(), Acquire).cast_const();
        while !hook.is_null() {
            // SAFETY: a linked hook is valid until its goroutine unlinks it, or until it has been run.
            unsafe {
                let Hook { run, outer } = hook.read();
                run(hook);
                hook = outer;
            }
        }
    }
}

impl Sched {
    /// Settles what the goroutines of crashed hosts owe to others, without waiting for them to be drawn. It takes a
    /// simulation's only P.
    pub(crate) fn settle_crashed(&self, _only_p: &mut P) {
        self.gs.for_each(|g| {
            if !matches!(g.status(), Status::Dead | Status::Running) && g.has_crashed() {
                // SAFETY: it is not running, and whoever has the P after us will not run one whose boot is over.
                unsafe { g.run_hooks() };
            }
        });
    }
}

impl G {
    /// Returns its closure, if it has not started.
    pub(crate) fn abandon(self) -> Option<Task> {
        // SAFETY: the token ends here, and nothing runs a goroutine without it.
        unsafe {
            self.run_hooks();
            self.take_task()
        }
    }

    pub(crate) fn abandon_started(self) {
        self.set_status(Status::Waiting);
        let _no_closure = self.abandon();
    }
}
