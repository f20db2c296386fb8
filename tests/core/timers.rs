//! `time::sleep`.

use crate::fixtures::*;
use crate::support::{on_all_procs, watchdog, with_each_runtime};
use gopark::time;
use std::time::{Duration, Instant};

fn sleeps_at_least(duration: Duration) {
    let start = Instant::now();
    time::sleep(duration);
    assert!(start.elapsed() >= duration);
}

#[test]
fn no_sleep_ends_early() {
    watchdog(|| sleeps_at_least(MILLISECOND));
    on_all_procs(|| drop(join_all(go_many(2000, |number| sleeps_at_least(Duration::from_micros(number as u64 * 7))))));
}

#[test]
fn an_endless_sleep_neither_ends_nor_holds_up_a_short_one() {
    with_each_runtime(|runtime| {
        let sleep_for = |duration| go_parked_on(&runtime.handle(), move || time::sleep(duration));
        let sleepers = [Duration::MAX, Duration::from_secs(u64::MAX / 1_000_000_000), HOUR].map(sleep_for);
        // Each of these must cut short the poller's wait for the hour to end.
        (0..200).for_each(|round| runtime.run(|| sleeps_at_least(Duration::from_micros(round))));
        assert!(!sleepers.iter().any(|sleeper| sleeper.is_finished()));
    });
}

#[test]
fn a_timer_fires_while_every_p_spins() {
    on_all_procs(|| {
        let fired = Count::default();
        let spinners: Vec<_> = (0..stats().procs).map(|_| gopark::go(with!(fired => fired.spin_until(1)))).collect();
        (0..3).for_each(|_| sleeps_at_least(2 * MILLISECOND));
        fired.add();
        join_all(spinners);
    });
}
