//! Idle Ps and Ms, and the spinning protocol that decides when to wake one.
//!
//! Waking a thread for each new goroutine would cost more than the goroutine. Waking none would
//! leave work beside an idle P. The way between is the *spinner*: an M with a P and nothing to run,
//! which is searching the other queues. While there is one, a producer wakes nobody.
//!
//! | A producer                               | An M that stops searching            |
//! |------------------------------------------|--------------------------------------|
//! | P1. queue the work                       | S1. stop spinning, or idle its P     |
//! | P2. fence                                | S2. fence                            |
//! | P3. if a P is idle and nobody is spinning, | S3. if any queue has work, do as P3 |
//! |     start a spinner                      |                                      |
//!
//! The bad case is P3 relying on a spinner, or seeing no idle P, while S3 misses the work. The two
//! fences rule it out: whichever comes second sees the other side's first step. S3 is also how
//! wake-ups spread: a spinner that finds a goroutine starts the next spinner if more are waiting.
//!
//! Go has only spinners do S3, and needs a `needspinning` flag for the other Ms. Here every M that
//! idles a P does it.
//!
//! An M with no P *rests*: one of them blocks in the poller, and the others sleep. If a spinner is
//! needed and no sleeper will do, `m_wanted` keeps the request for the next M that comes to rest:
//! the poller, which is interrupted for it, a new thread, or one that user code lets go.

use crate::clock::Moment;
use crate::shim::{AtomicBool, AtomicUsize, Lock, fence};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) struct Idle<P, M> {
    spinners: AtomicUsize,
    /// With this many, a producer wakes nobody. It is 1, unless spinning is turned off.
    enough_spinners: usize,
    // These three change only under the lock. They are atomic so that they can be read without it.
    idle_ps: AtomicUsize,
    m_wanted: AtomicBool,
    has_poller: AtomicBool,
    lists: Lock<Lists<P, M>>,
}

struct Lists<P, M> {
    ps: Vec<P>,
    sleepers: Vec<M>,
    /// When the M that is blocked in the poller will return by itself.
    poll_until: Moment,
    closed: bool,
}

/// What the caller of [`Idle::wake`] now owes.
#[must_use]
pub(crate) enum Wake<P, M> {
    Nobody,
    /// Wake this M with this P. It is already counted as a spinner.
    Sleeper(M, P),
    Poller,
    NewThread,
}

/// What an M with no P does next.
#[must_use]
pub(super) enum Rest<P> {
    /// It was wanted, and is now a spinner.
    Spin(P),
    /// Block in the poller, then call [`Idle::leave_poller`].
    Poll,
    /// It is on the list of sleepers. It must first interrupt a poller that would oversleep a timer.
    Sleep {
        interrupt_poller: bool,
    },
    Exit,
}

impl<P, M> Idle<P, M> {
    pub(super) fn new(ps: Vec<P>) -> Self {
        Idle {
            spinners: AtomicUsize::new(0),
            enough_spinners: 1,
            idle_ps: AtomicUsize::new(ps.len()),
            m_wanted: AtomicBool::new(false),
            has_poller: AtomicBool::new(false),
            lists: Lock::new(Lists { ps, sleepers: Vec::new(), poll_until: Moment::NEVER, closed: false }),
        }
    }

    /// With `false`, a producer relies on no spinner, and wakes an M whenever a P is idle.
    pub(super) fn relying_on_spinners(self, relies: bool) -> Self {
        Idle { enough_spinners: if relies { 1 } else { usize::MAX }, ..self }
    }

    #[inline]
    pub(crate) fn spinners(&self) -> usize {
        self.spinners.load(Relaxed)
    }

    #[inline]
    pub(crate) fn idle_ps(&self) -> usize {
        self.idle_ps.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has_poller(&self) -> bool {
        self.has_poller.load(Relaxed)
    }

    /// Whether an idle P has been asked to search, and no M has come for it yet.
    #[inline]
    pub(crate) fn is_short_of_ms(&self) -> bool {
        self.m_wanted.load(Relaxed)
    }

    #[inline]
    fn needs_spinner(&self) -> bool {
        self.idle_ps() > 0 && self.spinners() < self.enough_spinners
    }

    /// P2 and P3: call after queueing work.
    #[inline]
    pub(super) fn wake(&self) -> Wake<P, M> {
        fence(SeqCst);
        if self.needs_spinner() && !self.m_wanted.load(Relaxed) { self.find_spinner() } else { Wake::Nobody }
    }

    fn find_spinner(&self) -> Wake<P, M> {
        let mut lists = self.lists.lock();
        if !self.needs_spinner() || lists.closed {
            return Wake::Nobody;
        }
        // The last idle P goes to the poller, which could do nothing with its events otherwise.
        let for_poller = self.has_poller() && lists.ps.len() == 1;
        if !for_poller && let Some(sleeper) = lists.sleepers.pop() {
            return Wake::Sleeper(sleeper, self.pop_for_spinner(&mut lists).expect("a P is idle"));
        }
        self.m_wanted.store(true, Relaxed);
        if self.has_poller() { Wake::Poller } else { Wake::NewThread }
    }

    /// After [`Idle::wake`], for more work than one M should take: a sleeper, if fewer than `wanted` are spinning.
    pub(super) fn wake_another(&self, wanted: usize) -> Wake<P, M> {
        // The poller keeps the last idle P.
        let is_needed = || self.idle_ps() > usize::from(self.has_poller()) && self.spinners() < wanted;
        match is_needed().then(|| self.lists.lock()) {
            Some(mut lists) if is_needed() => match lists.sleepers.pop() {
                Some(sleeper) => Wake::Sleeper(sleeper, self.pop_for_spinner(&mut lists).expect("a P is idle")),
                None => Wake::Nobody,
            },
            _ => Wake::Nobody,
        }
    }

    fn pop(&self, lists: &mut Lists<P, M>) -> Option<P> {
        let p = if lists.closed { None } else { lists.ps.pop() };
        self.idle_ps.store(lists.ps.len(), Relaxed);
        p
    }

    fn pop_for_spinner(&self, lists: &mut Lists<P, M>) -> Option<P> {
        let p = self.pop(lists)?;
        self.spinners.fetch_add(1, Relaxed);
        self.m_wanted.store(false, Relaxed);
        Some(p)
    }

    /// Makes an M that has a P a spinner, unless half of the busy Ps have one already.
    pub(super) fn start_spinning(&self, procs: usize) -> bool {
        let allowed = 2 * self.spinners() < procs - self.idle_ps();
        if allowed {
            self.spinners.fetch_add(1, Relaxed);
        }
        allowed
    }

    /// S1 to S3 for a spinner that has found a goroutine.
    pub(super) fn stop_spinning(&self, has_work: impl FnOnce() -> bool) -> Wake<P, M> {
        self.spinners.fetch_sub(1, Relaxed);
        fence(SeqCst);
        if self.needs_spinner() && has_work() { self.find_spinner() } else { Wake::Nobody }
    }

    /// S1 and S2 for an M that gives up its P. It owes S3: [`Idle::recheck`] or [`Idle::wake`].
    pub(super) fn release(&self, p: P, was_spinning: bool) {
        let mut lists = self.lists.lock();
        lists.ps.push(p);
        self.idle_ps.store(lists.ps.len(), Relaxed);
        self.m_wanted.store(false, Relaxed);
        self.spinners.fetch_sub(usize::from(was_spinning), Relaxed);
        drop(lists);
        fence(SeqCst);
    }

    /// S3 for an M with no P, which becomes the spinner itself.
    pub(super) fn recheck(&self, has_work: impl FnOnce() -> bool) -> Option<P> {
        if !(self.needs_spinner() && has_work()) {
            return None;
        }
        let mut lists = self.lists.lock();
        if self.needs_spinner() { self.pop_for_spinner(&mut lists) } else { None }
    }

    /// An idle P for an M that has a goroutine in hand.
    pub(super) fn take_p(&self) -> Option<P> {
        if self.idle_ps() == 0 { None } else { self.pop(&mut self.lists.lock()) }
    }

    /// Finds `m`, which has no P and knows of no work before `next_timer`, something to wait on.
    pub(super) fn rest(&self, m: M, next_timer: Moment) -> Rest<P> {
        let mut lists = self.lists.lock();
        if lists.closed {
            Rest::Exit
        } else if self.m_wanted.load(Relaxed)
            && let Some(p) = self.pop_for_spinner(&mut lists)
        {
            Rest::Spin(p)
        } else if !self.has_poller() && !lists.ps.is_empty() {
            self.has_poller.store(true, Relaxed);
            lists.poll_until = next_timer;
            Rest::Poll
        } else {
            lists.sleepers.push(m);
            Rest::Sleep { interrupt_poller: self.has_poller() && next_timer < lists.poll_until }
        }
    }

    /// Gives up the poller. The M becomes a spinner if it is wanted or `has_work`, and a P is idle.
    pub(super) fn leave_poller(&self, has_work: bool) -> Option<P> {
        let mut lists = self.lists.lock();
        self.has_poller.store(false, Relaxed);
        if has_work || self.m_wanted.load(Relaxed) { self.pop_for_spinner(&mut lists) } else { None }
    }

    /// When the M that is blocked in the poller will return by itself, if there is one.
    pub(super) fn poller_wakes_at(&self) -> Option<Moment> {
        fence(SeqCst);
        let lists = self.has_poller().then(|| self.lists.lock())?;
        // Asked again: an M that left the poller just before this lock may have missed the caller's timer.
        self.has_poller().then_some(lists.poll_until)
    }

    /// Whether a spinner is wanted, and only a new thread can be it.
    pub(crate) fn wants_thread(&self) -> bool {
        let lists = self.lists.lock();
        self.m_wanted.load(Relaxed) && !lists.ps.is_empty() && !self.has_poller()
    }

    pub(crate) fn has_resting_m(&self) -> bool {
        self.sleepers() > 0 || self.has_poller()
    }

    pub(crate) fn all_ps_are_idle(&self, procs: usize) -> bool {
        self.lists.lock().ps.len() == procs
    }

    pub(crate) fn any_p(&self, test: impl Fn(&P) -> bool) -> bool {
        self.lists.lock().ps.iter().any(test)
    }

    pub(crate) fn for_each_p(&self, visit: impl FnMut(&mut P)) {
        self.lists.lock().ps.iter_mut().for_each(visit);
    }

    pub(crate) fn sleepers(&self) -> usize {
        self.lists.lock().sleepers.len()
    }

    /// Takes up to `count` of the Ms that have slept longest, but leaves `kept`. The caller must wake them.
    pub(crate) fn dismiss(&self, count: usize, kept: usize) -> Vec<M> {
        let mut lists = self.lists.lock();
        let count = count.min(lists.sleepers.len().saturating_sub(kept));
        lists.sleepers.drain(..count).collect()
    }

    /// From now on no P is given out and no M rests. Returns the sleepers, which the caller must wake.
    pub(crate) fn close(&self) -> Vec<M> {
        let mut lists = self.lists.lock();
        lists.closed = true;
        std::mem::take(&mut lists.sleepers)
    }
}
