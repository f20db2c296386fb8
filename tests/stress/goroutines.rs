//! Scenes for the scheduler: each goroutine runs once, on a stack of its own, whatever the others do.

use crate::round::Dice;
use crate::watchdog::Planned;
use gopark::sync::{Mutex, WaitGroup};
use gopark::{Chan, GoBuilder, blocking, defer, go, scope, time};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{hint, panic, thread};

pub fn tree(dice: &mut Dice) {
    let (size, visits) = (dice.rng.u64(1..100), AtomicU64::new(0));
    assert_eq!(grow(dice, size, &visits), size);
    assert_eq!(visits.into_inner(), size);
}

fn grow(dice: &mut Dice, size: u64, visits: &AtomicU64) -> u64 {
    let mark = dice.rng.u64(..);
    let on_stack = hint::black_box([mark; 64]);
    visits.fetch_add(1, Relaxed);
    dice.dawdle();
    let left = dice.rng.u64(..size);
    let below: u64 = scope(|scope| {
        let children = [left, size - 1 - left].map(|size| {
            let mut dice = dice.fork();
            (size > 0).then(|| scope.go(move || grow(&mut dice, size, visits)))
        });
        children.into_iter().flatten().map(|child| child.join().unwrap()).sum()
    });
    assert_eq!(hint::black_box(&on_stack), &[mark; 64], "a stack changed while its goroutine was parked");
    below + 1
}

/// Often more than a P's run queue holds.
pub fn burst(dice: &mut Dice) {
    let runs: Arc<[AtomicU64]> = (0..dice.rng.usize(1..400)).map(|_| AtomicU64::new(0)).collect();
    let group = WaitGroup::new();
    for index in 0..runs.len() {
        let (runs, mut dice) = (runs.clone(), dice.fork());
        group.go(move || {
            dice.dawdle();
            runs[index].fetch_add(1, Relaxed);
        });
    }
    group.wait();
    assert!(runs.iter().all(|count| count.load(Relaxed) == 1), "{runs:?}");
}

/// A panic reaches its joiner, and on the way frees its lock and runs a destructor that parks.
pub fn panics(dice: &mut Dice) {
    let count = dice.rng.u64(1..8);
    let (lock, farewells) = (Arc::new(Mutex::new(0)), Chan::new(0));
    let doomed = (0..count).map(|number| {
        let (lock, farewells, mut dice) = (lock.clone(), farewells.clone(), dice.fork());
        let goroutine = GoBuilder::new().name("doomed").stack_size(128 << 10).go(move || {
            defer!(farewells.send(number).unwrap());
            let mut guard = lock.lock();
            *guard += 1;
            dice.dawdle();
            panic::panic_any(Planned(number))
        });
        goroutine.unwrap()
    });
    let doomed: Vec<gopark::JoinHandle<()>> = doomed.collect();
    assert_eq!(farewells.iter().take(doomed.len()).sum::<u64>(), (0..count).sum());
    for (number, goroutine) in (0..).zip(doomed) {
        assert_eq!(goroutine.join().unwrap_err().downcast::<Planned>().unwrap().0, number);
    }
    assert_eq!(*lock.lock(), count);
}

/// Goroutines that keep their threads until another has run, which may take a retake of their Ps.
pub fn hogs(dice: &mut Dice) {
    let is_released = Arc::new(AtomicBool::new(false));
    let limit = (!dice.has_threads_to_spare()).then(|| Instant::now() + 8 * dice.moment());
    let hogs = (0..dice.rng.usize(1..4)).map(|_| {
        let (is_released, manner) = (is_released.clone(), dice.rng.u8(..3));
        let hold = move |pause: fn()| {
            while !is_released.load(Relaxed) && limit.is_none_or(|limit| Instant::now() < limit) {
                pause();
            }
        };
        let nap = || thread::sleep(Duration::from_micros(200));
        go(move || match manner {
            0 => hold(hint::spin_loop),
            1 => hold(nap),
            _ => blocking(|| hold(nap)),
        })
    });
    let hogs: Vec<_> = hogs.collect();
    time::sleep(dice.moment());
    is_released.store(true, Relaxed);
    hogs.into_iter().for_each(|hog| hog.join().unwrap());
}
