//! Model checks of `Mutex` and `Condvar`, as users call them.

use crate::shim::model::{Plain, check, spawn};
use crate::sync::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
struct Shared {
    count: Mutex<Plain>,
    changed: Condvar,
}

impl Shared {
    fn wait_for_one(&self) {
        let count = self.changed.wait_while(self.count.lock(), |count| count.get() == 0);
        assert_eq!(count.get(), 1);
    }
}

#[test]
fn a_guard_has_the_value_alone() {
    check(3, || {
        let count = Arc::new(Mutex::new(Plain::default()));
        let locker = spawn(&count, |count| count.lock().add(1));
        let trier = spawn(&count, |count| count.try_lock().map(|count| count.add(1)).is_some());
        count.lock().add(1);
        locker.join().unwrap();
        let added = 2 + usize::from(trier.join().unwrap());
        assert_eq!(count.try_lock().expect("the lock was left held").get(), added);
    });
}

#[test]
fn a_notification_that_follows_the_unlock_finds_the_waiter() {
    check(5, || {
        let shared = Arc::new(Shared::default());
        let waiter = spawn(&shared, Shared::wait_for_one);
        shared.count.lock().add(1);
        shared.changed.notify_one();
        waiter.join().unwrap();
    });
}

#[test]
fn notify_all_wakes_every_waiter() {
    check(2, || {
        let shared = Arc::new(Shared::default());
        let waiters = [(); 2].map(|()| spawn(&shared, Shared::wait_for_one));
        shared.count.lock().add(1);
        shared.changed.notify_all();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    });
}

#[test]
fn a_waiter_that_times_out_has_not_taken_the_notification() {
    check(2, || {
        let shared = Arc::new(Shared::default());
        let hasty = spawn(&shared, |shared| {
            if !shared.changed.wait_timeout(shared.count.lock(), Duration::ZERO).1.timed_out() {
                shared.changed.notify_one();
            }
        });
        let patient = spawn(&shared, Shared::wait_for_one);
        shared.count.lock().add(1);
        shared.changed.notify_one();
        hasty.join().unwrap();
        patient.join().unwrap();
    });
}
