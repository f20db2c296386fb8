//! What several subjects of this program use.

use crate::fixtures::{capped, stats};
use crate::support::watchdog;
use std::panic::{self, AssertUnwindSafe};

/// Runs `test` on one P and one thread, where `go_parked` fixes the order of waiters however loaded the machine is.
pub fn on_one_thread(test: impl FnOnce() + Send) {
    watchdog(|| capped(1).run(test));
}

/// The message with which `f` panics.
#[track_caller]
pub fn panic_message<T>(f: impl FnOnce() -> T) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(f)).map(drop).expect_err("it should panic");
    payload.downcast::<String>().map_or_else(|other| other.downcast::<&str>().unwrap().to_string(), |text| *text)
}

pub fn sorted<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort();
    values
}

/// Under [`on_one_thread`], returns when every other goroutine has parked or ended.
pub fn let_others_park() {
    while stats().global_queue + stats().local_queues > 0 {
        gopark::yield_now();
    }
}

/// The results of `count` goroutines, each of which calls `f` with its number.
pub fn in_parallel<T: Send>(count: usize, f: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let f = &f;
    gopark::scope(|s| {
        let goroutines: Vec<_> = (0..count).map(|number| s.go(move || f(number))).collect();
        goroutines.into_iter().map(|goroutine| goroutine.join().unwrap()).collect()
    })
}
