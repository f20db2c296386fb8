//! The limits that take seconds or gigabytes to reach: `cargo test --release --test limits`.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

use gopark::time::{self, Duration, Instant};
use gopark::{Chan, JoinHandle, Runtime, debug};
use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, thread};
use support::process::{mapping_limit, memory};
use support::{alone, in_child, runtime, settle, wait_until};

const DEEP: usize = 200 << 10;

/// Starts `count` goroutines that call `body` with a function that parks until the channel is closed.
fn park_many(runtime: &Runtime, count: usize, body: fn(&dyn Fn())) -> (Chan<()>, Vec<JoinHandle<()>>) {
    let gate = Chan::new(0);
    let start = |gate: gopark::Receiver<()>| runtime.go(move || body(&|| _ = gate.recv()));
    let all = iter::repeat_n(gate.receiver(), count).map(start).collect();
    settle(&runtime.handle());
    (gate, all)
}

fn release((gate, all): (Chan<()>, Vec<JoinHandle<()>>)) {
    gate.close();
    all.into_iter().for_each(|goroutine| goroutine.join().unwrap());
}

/// Calls `at_the_bottom` below `DEEP` bytes of stack, and checks afterwards that they are intact.
#[inline(never)]
fn go_deep(at_the_bottom: &dyn Fn()) {
    let mut frame = [0xA5u8; DEEP];
    black_box(&mut frame);
    at_the_bottom();
    assert!(black_box(&frame).iter().all(|&byte| byte == 0xA5));
}

#[track_caller]
fn nine_tenths_return_in_ten_seconds(before: usize, peak: usize) {
    let start = Instant::now();
    while memory("VmRSS") > before + (peak - before) / 10 {
        assert!(start.elapsed() < Duration::from_secs(10), "{before} -> {peak} -> {} bytes", memory("VmRSS"));
        thread::sleep(Duration::from_millis(50));
    }
}

/// One system call. The usual way takes four, and a million goroutines would then spend minutes on it.
fn is_readable(address: usize) -> bool {
    static PROCESS: LazyLock<libc::pid_t> = LazyLock::new(|| std::process::id() as libc::pid_t);
    let mut byte = 0u8;
    let [to, from] = [(&raw mut byte).cast(), address as *mut _].map(|iov_base| libc::iovec { iov_base, iov_len: 1 });
    // SAFETY: only the kernel reads the address, and it checks it. It writes one byte.
    unsafe { libc::process_vm_readv(*PROCESS, &to, 1, &from, 1, 0) == 1 }
}

/// Checks that the caller, which is in the top page of a stack of the default size, has a guard below it.
#[inline(never)] // It reads errno.
fn assert_guarded() {
    // SAFETY: `sysconf` has no precondition.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let top = black_box(&raw const page).addr().next_multiple_of(page);
    // What the thread-locals leave of their lowest page is the stack's too.
    let is_guard = |pages: usize| !is_readable(top - (256 << 10) - pages * page - 1);
    assert!(is_readable(top - 1) && is_readable(top - (256 << 10) + page) && (is_guard(0) || is_guard(1)));
}

/// It needs Linux 6.13 or a `vm.max_map_count` above 2.3 million, and 10 GiB of memory.
#[test]
fn a_million_goroutines_are_parked_at_once_and_each_is_guarded() {
    alone(|| {
        let runtime = runtime(2);
        let parked = park_many(&runtime, 1_000_000, |park| {
            assert_guarded();
            park();
        });
        let stats = runtime.stats();
        assert_eq!((stats.goroutines, stats.stacks), (1_000_000, 1_000_000), "this test needs Linux 6.13");
        let each = (memory("VmRSS") + memory("VmPTE")) / 1_000_000;
        assert!(each <= 10_000, "each takes {each} bytes");
        release(parked);
    });
}

#[test]
fn without_guard_markers_every_sleeper_finishes_and_one_message_names_the_limit() {
    static FINISHED: AtomicUsize = AtomicUsize::new(0);
    let sleep_all = || {
        let runtime = runtime(2);
        release(park_many(&runtime, 100_000, |park| {
            assert_guarded();
            park();
            time::sleep(Duration::from_millis(100));
            FINISHED.fetch_add(1, Relaxed);
        }));
        assert_eq!(FINISHED.load(Relaxed), 100_000);
    };
    let output = in_child(|child| child.env("GOPARK_DEBUG", "noguardmarkers=1"), sleep_all);
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {text}", output.status);
    // Some systems have raised the limit so far that it is not reached.
    let messages = usize::from(mapping_limit() / 16 * 7 < 100_000);
    assert_eq!((text.lines().count(), text.matches("vm.max_map_count").count()), (messages, messages), "{text}");
}

#[test]
fn a_dump_of_a_hundred_thousand_is_short() {
    alone(|| {
        let runtime = runtime(2);
        let parked = park_many(&runtime, 100_000, |park| park());
        // One that has lost its P may still be on its way.
        let dump = iter::repeat_with(debug::dump).find(|dump| !dump.contains("[run")).unwrap();
        assert!(dump.contains("\n100000 goroutines [chan receive") && dump.lines().count() < 40, "{dump}");
        release(parked);
    });
}

fn burst(runtime: &Runtime) {
    let before = memory("VmRSS");
    let parked = park_many(runtime, 2000, go_deep);
    let peak = memory("VmRSS");
    assert!(peak - before > 1900 * DEEP);
    release(parked);
    nine_tenths_return_in_ten_seconds(before, peak);
}

#[test]
fn the_memory_of_a_burst_is_given_back_by_an_idle_runtime() {
    alone(|| burst(&runtime(8)));
}

#[test]
fn the_memory_of_a_burst_is_given_back_by_a_busy_runtime() {
    alone(|| {
        let runtime = runtime(2);
        runtime.go(|| {
            wait_until(|| {
                gopark::go(|| ()).join().unwrap();
                false
            })
        });
        burst(&runtime);
    });
}

#[test]
fn a_parked_goroutine_gives_back_the_pages_below_it_and_keeps_those_in_use() {
    alone(|| {
        let runtime = runtime(2);
        let still_deep = park_many(&runtime, 20, go_deep);
        let before = memory("VmRSS");
        let once_deep = park_many(&runtime, 2000, |park| {
            go_deep(&|| ());
            park();
            go_deep(&|| ());
        });
        let peak = memory("VmRSS");
        assert!(peak - before > 1000 * DEEP);
        nine_tenths_return_in_ten_seconds(before, peak);
        assert_eq!(runtime.stats().goroutines, 2020);
        release(still_deep);
        release(once_deep);
    });
}

#[test]
fn the_memory_of_a_burst_is_given_back_under_light_traffic() {
    alone(|| {
        let runtime = runtime(2);
        let before = memory("VmRSS");
        let parked = park_many(&runtime, 2000, go_deep);
        let peak = memory("VmRSS");
        release(parked);
        // Half of the stacks are kept by goroutines that often wake, and the rest go from one short life to the next.
        let tick = || time::sleep(Duration::from_millis(100));
        (0..1000).for_each(|_| drop(runtime.go(move || wait_until(|| (tick(), false).1))));
        runtime.go(move || {
            wait_until(|| {
                (0..1000).map(|_| gopark::go(tick)).collect::<Vec<_>>().into_iter().any(|it| it.join().is_err())
            })
        });
        nine_tenths_return_in_ten_seconds(before, peak);
    });
}

#[test]
fn more_goroutines_than_there_can_be_threads_all_get_one_in_the_end() {
    let crowd = || {
        let (runtime, gate) = (Runtime::thread_per_goroutine().unwrap(), Chan::<()>::new(0));
        let all: Vec<_> = iter::repeat_n(gate.receiver(), 16_000).map(|gate| runtime.go(move || gate.recv())).collect();
        wait_until(|| matches!(runtime.stats(), stats if stats.global_queue + stats.local_queues == 0));
        gate.close();
        all.into_iter().for_each(|goroutine| assert_eq!(goroutine.join().unwrap(), None));
    };
    let output = in_child(|child| child, crowd);
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.lines().count() <= 1, "{}: {text}", output.status);
    assert!(mapping_limit() > 65_530 || text.contains("waiting for threads"), "{text}");
}
