//! Model checks of the lock protocol, and of the monitor under it.
//!
//! Under loom a waiter is starving as soon as it has lost once, so the hand-over is reached too.

use crate::clock::Moment;
use crate::shim::model::{Plain, check, spawn};
use crate::sync::RawMutex;
use crate::wait::{Monitor, WaitReason};
use std::sync::Arc;

const PAST: Moment = Moment(0);
const REASON: WaitReason = WaitReason::IoTurn;

struct Counter {
    lock: RawMutex,
    count: Plain,
}

impl Counter {
    fn new() -> Arc<Counter> {
        Arc::new(Counter { lock: RawMutex::new(), count: Plain::default() })
    }

    /// Returns how much it added: nothing if `deadline` came first.
    fn add_by(&self, deadline: Moment) -> usize {
        if !self.lock.lock_until(REASON, deadline) {
            return 0;
        }
        self.count.add(1);
        self.lock.unlock();
        1
    }

    fn add(&self) {
        assert_eq!(self.add_by(Moment::NEVER), 1);
    }

    fn total(&self) -> usize {
        assert!(self.lock.try_lock(), "the lock was left held");
        self.count.get()
    }
}

#[test]
fn three_lockers_each_get_a_turn_alone() {
    check(3, || {
        let counter = Counter::new();
        let others = [(); 2].map(|()| spawn(&counter, Counter::add));
        counter.add();
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(counter.total(), 3);
    });
}

#[test]
fn a_waiter_that_is_overtaken_still_gets_the_lock() {
    check(5, || {
        let counter = Counter::new();
        let waiter = spawn(&counter, Counter::add);
        (0..3).for_each(|_| counter.add());
        waiter.join().unwrap();
        assert_eq!(counter.total(), 4);
    });
}

#[test]
fn a_waiter_that_times_out_strands_nobody_behind_it() {
    check(3, || {
        let counter = Counter::new();
        assert!(counter.lock.try_lock());
        let (hasty, patient) = (spawn(&counter, |counter| counter.add_by(PAST)), spawn(&counter, Counter::add));
        counter.lock.unlock();
        let added = hasty.join().unwrap();
        patient.join().unwrap();
        assert_eq!(counter.total(), added + 1);
    });
}

#[test]
fn a_waiter_that_is_claimed_as_it_times_out_gets_what_it_was_given() {
    check(5, || {
        let monitor = Arc::new(Monitor::<(), Plain>::new(()));
        let waker = spawn(&monitor, |monitor| {
            let claimed = monitor.lock().claim_first();
            claimed.map(|gift| gift.add(7)).map(|()| 7)
        });
        let received = monitor.lock().wait(Plain::default(), REASON, PAST).map(|gift| gift.get());
        assert_eq!(received, waker.join().unwrap());
        assert!(!monitor.lock().has_waiters());
    });
}

#[test]
fn claiming_all_wakes_every_waiter_while_one_leaves() {
    check(3, || {
        let monitor = Arc::new(Monitor::<bool>::new(false));
        let [patient, hasty] = [Moment::NEVER, PAST].map(|deadline| {
            spawn(&monitor, move |monitor| {
                let is_open = monitor.lock();
                *is_open || is_open.wait((), REASON, deadline).is_some() && *monitor.lock()
            })
        });
        let mut is_open = monitor.lock();
        *is_open = true;
        let crowd = is_open.claim_all();
        drop((is_open, crowd));
        assert!(patient.join().unwrap());
        hasty.join().unwrap();
        assert!(!monitor.lock().has_waiters());
    });
}
