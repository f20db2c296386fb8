//! Model checks of `Permits`, and of the `RwLock` that stands on it.

use crate::clock::Moment;
use crate::shim::model::{Plain, check, spawn};
use crate::sync::RwLock;
use crate::sync::permits::Permits;
use crate::wait::WaitReason;
use std::sync::Arc;

const PAST: Moment = Moment(0);

/// Takes `count` permits and gives them back, unless `deadline` comes first.
fn borrow(permits: &Permits, count: usize, deadline: Moment) -> bool {
    permits.acquire(count, WaitReason::Semaphore, deadline).then(|| permits.release(count)).is_some()
}

fn assert_idle(permits: &Permits, count: usize) {
    assert_eq!(permits.available(), count);
    assert!(permits.try_acquire(count), "the line was left marked as in use");
}

#[test]
fn a_release_misses_no_waiter() {
    check(2, || {
        let permits = Arc::new(Permits::new(0));
        let waiters = [1, 2].map(|count| spawn(&permits, move |permits| borrow(permits, count, Moment::NEVER)));
        permits.release(1);
        permits.release(1);
        waiters.into_iter().for_each(|waiter| assert!(waiter.join().unwrap()));
        assert_idle(&permits, 2);
    });
}

#[test]
fn a_large_request_that_times_out_lets_a_small_one_through() {
    check(5, || {
        let permits = Arc::new(Permits::new(1));
        let large = spawn(&permits, |permits| borrow(permits, 2, PAST));
        assert!(borrow(&permits, 1, Moment::NEVER));
        assert!(!large.join().unwrap());
        assert_idle(&permits, 1);
    });
}

#[test]
fn a_permit_that_is_given_as_its_waiter_times_out_is_not_lost() {
    check(5, || {
        let permits = Arc::new(Permits::new(0));
        let hasty = spawn(&permits, |permits| borrow(permits, 1, PAST));
        permits.release(1);
        hasty.join().unwrap();
        assert_idle(&permits, 1);
    });
}

#[test]
fn a_writer_is_ordered_with_each_reader() {
    check(2, || {
        let lock = Arc::new(RwLock::new(Plain::default()));
        let readers = [(); 2].map(|()| spawn(&lock, |lock| lock.read().get()));
        lock.write().add(1);
        readers.into_iter().for_each(|reader| assert!(reader.join().unwrap() <= 1));
        assert_eq!(lock.try_write().expect("the lock was left held").get(), 1);
    });
}

#[test]
fn two_writers_and_a_reader_all_get_a_turn() {
    check(2, || {
        let lock = Arc::new(RwLock::new(Plain::default()));
        let writers = [(); 2].map(|()| spawn(&lock, |lock| lock.write().add(1)));
        assert!(lock.read().get() <= 2);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(lock.try_write().expect("the lock was left held").get(), 2);
    });
}

#[test]
fn a_try_write_that_fails_strands_no_writer() {
    check(2, || {
        let lock = Arc::new(RwLock::new(Plain::default()));
        let reading = lock.read();
        let trier = spawn(&lock, |lock| lock.try_write().map(|count| count.add(1)).is_some());
        let writer = spawn(&lock, |lock| lock.write().add(1));
        assert_eq!(reading.get(), 0);
        drop(reading);
        writer.join().unwrap();
        let added = 1 + usize::from(trier.join().unwrap());
        assert_eq!(lock.read().get(), added);
    });
}
