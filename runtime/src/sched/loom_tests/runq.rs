//! The ring, shrunk to four slots: each entry comes out exactly once, and whole.
#![allow(unsafe_code)]

use crate::sched::p::runq::{self, CAPACITY, Owner, Victim, Word};
use crate::shim::model::{Plain, check, spawn};
use std::sync::Arc;
use std::{iter, ptr};

const FULL: usize = CAPACITY as usize;

/// Stands for a G: a pointer to memory that its producer wrote. It is never freed, so that one that
/// comes out twice fails an assertion and not the allocator.
struct Job(usize);

impl Job {
    fn new(number: usize) -> Job {
        let memory: &Plain = Box::leak(Box::default());
        memory.add(number);
        Job(ptr::from_ref(memory).expose_provenance())
    }

    fn run(self) -> usize {
        assert_ne!(self.0, 0, "an empty slot was taken");
        // SAFETY: `new` leaked it.
        unsafe { &*ptr::with_exposed_provenance::<Plain>(self.0) }.get()
    }
}

impl Word for Job {
    fn into_word(self) -> usize {
        self.0
    }

    unsafe fn from_word(word: usize) -> Job {
        Job(word)
    }
}

fn no_overflow(_: Job) {
    panic!("there was room");
}

/// A queue that holds the jobs `0..count`.
fn queue_of(count: usize) -> (Owner<Job>, Arc<Victim<Job>>) {
    let (mut owner, victim) = runq::new();
    (0..count).for_each(|number| owner.push(Job::new(number), no_overflow));
    (owner, Arc::new(victim))
}

fn drain(owner: &mut Owner<Job>) -> Vec<usize> {
    iter::from_fn(|| owner.pop_next().or_else(|| owner.pop())).map(Job::run).collect()
}

impl Owner<Job> {
    /// As `Sched::runq_put` does it.
    fn push(&mut self, job: Job, overflow: impl FnMut(Job)) {
        match self.make_room() {
            Ok(tail) => tail.fill(job),
            Err(older_half) => older_half.chain([job]).for_each(overflow),
        }
    }

    fn push_next(&mut self, job: Job, overflow: impl FnMut(Job)) {
        if let Some(displaced) = self.swap_next(job) {
            self.push(displaced, overflow);
        }
    }
}

fn steal(victim: &Victim<Job>) -> Vec<usize> {
    let (mut thief, _) = runq::new();
    let first = thief.steal_from(victim).map(Job::run);
    let stolen: Vec<_> = first.into_iter().chain(drain(&mut thief)).collect();
    assert!(stolen.is_sorted() && stolen.len() <= FULL / 2, "{stolen:?} is not the older half");
    stolen
}

#[track_caller]
fn assert_each_ran_once<const N: usize>(count: usize, runs: [Vec<usize>; N]) {
    let mut all = runs.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..count), "from {runs:?}");
}

#[test]
fn a_thief_races_pushes_and_pops() {
    check(4, || {
        let (mut owner, victim) = queue_of(0);
        let thief = spawn(&victim, steal);
        (0..3).for_each(|number| owner.push(Job::new(number), no_overflow));
        let popped = drain(&mut owner);
        assert!(popped.is_sorted());
        assert_each_ran_once(3, [popped, thief.join().unwrap()]);
    });
}

#[test]
fn a_slow_thief_drops_what_it_read_from_rewritten_slots() {
    check(3, || {
        let (mut owner, victim) = queue_of(FULL);
        let thief = spawn(&victim, steal);
        let mut popped = Vec::new();
        for number in FULL..FULL + 2 {
            popped.extend(owner.pop().map(Job::run));
            owner.push(Job::new(number), no_overflow);
        }
        assert_each_ran_once(FULL + 2, [popped, thief.join().unwrap(), drain(&mut owner)]);
    });
}

#[test]
fn a_thief_races_an_overflow() {
    check(4, || {
        let (mut owner, victim) = queue_of(FULL);
        let thief = spawn(&victim, steal);
        let mut global = Vec::new();
        (FULL..FULL + 2).for_each(|number| owner.push(Job::new(number), |job| global.push(job.run())));
        assert_each_ran_once(FULL + 2, [global, thief.join().unwrap(), drain(&mut owner)]);
    });
}

#[test]
fn two_thieves_race_the_owner() {
    check(2, || {
        let (mut owner, victim) = queue_of(3);
        let thieves = [(); 2].map(|()| spawn(&victim, steal));
        let popped = Vec::from_iter(owner.pop().map(Job::run));
        let [first, second] = thieves.map(|thief| thief.join().unwrap());
        assert_each_ran_once(3, [popped, first, second, drain(&mut owner)]);
    });
}

#[test]
fn loot_can_be_stolen_again() {
    check(4, || {
        let (mut owner, victim) = queue_of(FULL);
        let (mut thief, robbed_thief) = queue_of(0);
        let second_thief = spawn(&robbed_thief, steal);
        let first = Vec::from_iter(thief.steal_from(&victim).map(Job::run));
        assert_each_ran_once(FULL, [first, drain(&mut thief), second_thief.join().unwrap(), drain(&mut owner)]);
    });
}

#[test]
fn runnext_is_run_displaced_or_stolen_but_only_one_of_them() {
    check(4, || {
        let (mut owner, victim) = queue_of(0);
        let thief = spawn(&victim, |victim| [Vec::from_iter(victim.steal_runnext().map(Job::run)), steal(victim)]);
        (0..2).for_each(|number| owner.push_next(Job::new(number), no_overflow));
        let popped = drain(&mut owner);
        assert_each_ran_once(2, [popped, thief.join().unwrap().concat()]);
    });
}
