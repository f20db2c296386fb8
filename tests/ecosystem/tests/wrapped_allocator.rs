//! An allocator that keeps a heap for each thread, inside `PerThread`.

#[path = "../../locals/fixtures.rs"]
mod fixtures;
#[path = "../../support/mod.rs"]
mod support;

use fixtures::*;
use gopark::alloc::PerThread;
use mimalloc::MiMalloc;
use support::process::memory;

#[global_allocator]
static ALLOCATOR: PerThread<MiMalloc> = PerThread::new(MiMalloc);

#[test]
fn goroutines_share_their_threads_heap_and_nothing_is_said() {
    const COUNT: usize = 5000;
    let body = || {
        let (before, all_started, all_measured) = (memory("VmRSS"), Barrier::new(COUNT), Barrier::new(COUNT));
        let peak = runtime(2).run(|| {
            together(COUNT, |number| {
                let mut kept = vec![number];
                (3..12).for_each(|power| drop(std::hint::black_box(vec![1u8; 1 << power])));
                all_started.wait();
                let resident = if number == 0 { memory("VmRSS") } else { 0 };
                all_measured.wait();
                kept.extend([number; 99]);
                assert_eq!(kept, [number; 100]);
                resident
            })[0]
        });
        // A heap of its own would take several times this.
        assert!((peak - before) / COUNT < 20_000, "{} bytes each", (peak - before) / COUNT);
    };
    let output = support::in_child(|command| command, body);
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
}
