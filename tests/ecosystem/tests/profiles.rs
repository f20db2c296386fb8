//! The `pprof` crate, as docs/debugging.md shows it. Its signal is for the whole process, so this is a program of its own.
#![forbid(unsafe_code)]

use gopark::{scope, yield_now};
use std::hint::black_box;

#[inline(never)]
fn hot_spot() {
    (0..200).for_each(|number| _ = black_box(number));
}

#[test]
fn a_profile_names_what_goroutines_compute_while_they_switch_and_move() {
    gopark::test(|| {
        let profiler = pprof::ProfilerGuardBuilder::default().frequency(1000).build().unwrap();
        let samples_of_hot_spot = || {
            let stacks = profiler.report().build().unwrap().data.into_iter();
            stacks.filter(|(stack, _)| format!("{stack:?}").contains("hot_spot")).map(|(_, count)| count).sum::<isize>()
        };
        while samples_of_hot_spot() < 300 {
            scope(|s| {
                for _ in 0..100 {
                    s.go(|| (0..10_000).for_each(|_| (hot_spot(), yield_now()).0));
                }
            });
        }
    });
}
