//! Giving goroutines their stacks, and making them wait when there are none to be had.

use crate::sched::p::P;
use crate::sched::{G, Sched};
use crate::stack::Stack;
use crate::sys::PerProcess;
use crate::trace::{Event, Why};
use crossbeam_queue::SegQueue;
use once_cell::sync::OnceCell;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

/// How many stacks move between a P and the pool at a time.
const BATCH: usize = 16;

/// Each runtime's sysmon wakes these while it has goroutines that wait for stacks.
pub(crate) static SHORTAGE_WATCHERS: PerProcess<Mutex<Vec<Waker>>> = PerProcess::new();

/// New goroutines for which no stack could be made.
#[derive(Default)]
pub(crate) struct Stackless {
    waiting: SegQueue<G>,
    /// How many of them there are, by the logarithm of the size that they want.
    by_size: [AtomicUsize; 32],
    first_cause: OnceCell<String>,
}

impl Stackless {
    fn count_of(&self, g: &G) -> &AtomicUsize {
        &self.by_size[g.stack_size().ilog2() as usize]
    }
}

impl Sched {
    /// Returns `g` with a stack, or keeps it until there may be one.
    #[inline]
    pub(crate) fn give_stack(&self, p: &mut P, mut g: G) -> Option<G> {
        let size = g.stack_size();
        let cached = if size == self.config.stack_size { p.free_stacks.pop() } else { None };
        match cached.map_or_else(|| self.take_pooled_stack(p, size), Ok) {
            Ok(stack) => {
                g.start_on(stack);
                Some(g)
            }
            Err(error) => {
                self.wait_for_stack(g, &error);
                None
            }
        }
    }

    fn take_pooled_stack(&self, p: &mut P, size: usize) -> io::Result<Stack> {
        let stack = self.stacks.take(size)?;
        if size == self.config.stack_size {
            self.stacks.refill(size, BATCH, &mut p.free_stacks);
        }
        // Where there was one stack there may be another.
        self.retry_stackless();
        Ok(stack)
    }

    #[cold]
    fn wait_for_stack(&self, g: G, error: &io::Error) {
        self.stackless.first_cause.get_or_init(|| error.to_string());
        self.set_aside(g);
        self.sysmon.wake();
    }

    /// Keeps `g` out of the queues until another goroutine ends, or sysmon lets it try again.
    pub(crate) fn set_aside(&self, g: G) {
        self.record(|| Event::NoStack { g: g.id() });
        self.stackless.count_of(&g).fetch_add(1, Relaxed);
        self.stackless.waiting.push(g);
    }

    /// Why a goroutine first had to wait for a stack, if one has.
    pub(crate) fn stack_shortage(&self) -> Option<&str> {
        self.stackless.first_cause.get().map(String::as_str)
    }

    #[inline]
    pub(crate) fn recycle_stack(&self, p: Option<&mut P>, stack: Stack) {
        let size = stack.memory.size();
        match p {
            Some(p) if size == self.config.stack_size && !self.has_stackless() => {
                if p.free_stacks.len() >= 2 * BATCH {
                    self.stacks.give_back(size, p.free_stacks.drain(..BATCH));
                }
                p.free_stacks.push(stack);
            }
            _ => {
                self.stacks.give_back(size, [stack]);
                self.retry_stackless();
            }
        }
    }

    pub(crate) fn pool_idle_stacks(&self) {
        let mut cached = Vec::new();
        self.idle.for_each_p(|p| cached.append(&mut p.free_stacks));
        self.stacks.give_back(self.config.stack_size, cached);
    }

    #[inline]
    pub(crate) fn has_stackless(&self) -> bool {
        !self.stackless.waiting.is_empty()
    }

    /// Whether a goroutine is waiting for a stack that is not much larger than `size`.
    #[inline]
    pub(crate) fn is_short_of_stacks(&self, size: usize) -> bool {
        let counts = self.stackless.by_size.iter().take(size.ilog2() as usize + 1);
        self.has_stackless() && counts.into_iter().any(|count| count.load(Relaxed) > 0)
    }

    pub(crate) fn stackless_count(&self) -> usize {
        self.stackless.waiting.len()
    }

    /// Lets the goroutine that has waited longest for a stack try again.
    pub(crate) fn retry_stackless(&self) {
        if let Some(g) = self.stackless.waiting.pop() {
            self.stackless.count_of(&g).fetch_sub(1, Relaxed);
            self.global_put(g, Why::Stack);
            self.wake_p();
        }
    }
}
