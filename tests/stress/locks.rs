//! Scenes for locks: they exclude, even while their holders park, and every waiter gets its turn.

use crate::round::{Dice, join_all};
use gopark::context::Context;
use gopark::sync::{Condvar, Mutex, Once, RwLock, Semaphore};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub fn accounts(dice: &mut Dice) {
    let (actors, each) = (dice.rng.usize(2..8), dice.rng.usize(1..60));
    let shared = Arc::new((Mutex::new(0), RwLock::new([0, 0]), Once::new(), AtomicUsize::new(0)));
    let theirs = shared.clone();
    join_all(dice.start_many(actors, move |dice, _| {
        let (total, pair, once, openings) = &*theirs;
        once.call_once(|| {
            dice.dawdle();
            openings.fetch_add(1, Relaxed);
        });
        assert_eq!(openings.load(Relaxed), 1);
        for _ in 0..each {
            let mut total = dice.one_in(4).then(|| total.try_lock()).flatten().unwrap_or_else(|| total.lock());
            let before = *total;
            dice.dawdle();
            *total = before + 1;
            drop(total);

            let mut written = pair.write();
            written[0] += 1;
            dice.dawdle();
            written[1] += 1;
            drop(written);

            let read = pair.read();
            let first = read[0];
            dice.dawdle();
            assert_eq!(first, read[1], "a reader was let in beside a writer");
        }
    }));
    assert_eq!((*shared.0.lock(), *shared.1.read()), (actors * each, [actors * each; 2]));
}

/// Waiters that give up take no permit with them.
pub fn semaphore(dice: &mut Dice) {
    let (permits, actors) = (dice.rng.usize(1..5), dice.rng.usize(2..8));
    let shared = Arc::new((Semaphore::new(permits), AtomicUsize::new(0)));
    let theirs = shared.clone();
    join_all(dice.start_many(actors, move |dice, _| {
        let (semaphore, in_use) = &*theirs;
        for _ in 0..30 {
            let count = dice.rng.usize(1..=permits);
            let permit = if dice.one_in(2) {
                let (context, _cancel) = Context::background().with_timeout(dice.moment());
                semaphore.acquire_context(&context, count).ok()
            } else {
                Some(semaphore.acquire_many(count))
            };
            if permit.is_some() {
                assert!(in_use.fetch_add(count, Relaxed) + count <= permits);
                dice.dawdle();
                in_use.fetch_sub(count, Relaxed);
            }
        }
    }));
    assert_eq!(shared.0.available_permits(), permits);
}

pub fn turns(dice: &mut Dice) {
    let (actors, laps) = (dice.rng.usize(2..6), dice.rng.usize(1..30));
    let shared = Arc::new((Mutex::new(0), Condvar::new()));
    let theirs = shared.clone();
    join_all(dice.start_many(actors, move |dice, index| {
        let (turn, changed) = &*theirs;
        for lap in 0..laps {
            let mut turn = turn.lock();
            while *turn % actors != index {
                turn = if dice.one_in(4) { changed.wait_timeout(turn, dice.moment()).0 } else { changed.wait(turn) };
            }
            assert_eq!(*turn, lap * actors + index);
            *turn += 1;
            drop(turn);
            dice.dawdle();
            changed.notify_all();
        }
    }));
    assert_eq!(*shared.0.lock(), actors * laps);
}
