//! Checking, between rounds, that the process has given back its threads, descriptors and memory.

use crate::process;
use gopark::context::Context;
use gopark::net::UnixStream;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Read;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, fs, thread};

/// Room for the process-wide tables, which keep the size of their busiest moment.
const HEAP_SLACK: isize = 256 << 10;
/// Room for what malloc keeps, and for the symbols that dumps have read.
const RESIDENT_SLACK_KIB: usize = 96 << 10;
/// Room for the C library's cached thread stacks, and for its arenas, of which each core may have 8.
fn mapping_slack() -> usize {
    128 + 16 * thread::available_parallelism().map_or(1, usize::from)
}

static HEAP: AtomicIsize = AtomicIsize::new(0);

thread_local!(static IS_COUNTED: Cell<bool> = const { Cell::new(true) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: `System` does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)]
fn count(bytes: isize) {
    if IS_COUNTED.get() {
        HEAP.fetch_add(bytes, Relaxed);
    }
}

/// For a plain thread's dump, which fills a cache of symbols bit by bit. It still counts as resident.
pub fn uncounted(f: impl FnOnce()) {
    IS_COUNTED.set(false);
    f();
    IS_COUNTED.set(true);
}

/// Waits for things that are on their way out, as a thread still is when it has been joined.
pub fn wait_for_none(things: &str, left: impl Fn() -> usize) {
    for _ in 0..50_000 {
        if left() == 0 {
            return;
        }
        thread::sleep(Duration::from_micros(200));
    }
    panic!("{} {things} were left behind\n{}{}", left(), process::whereabouts(), gopark::debug::dump());
}

/// The background runtime may start another M or two under load, and keeps them, as any runtime does.
fn threads_but_for_spares() -> usize {
    let stats = gopark_runtime::background::runtime().unwrap().stats();
    process::threads().saturating_sub(stats.threads.min(stats.procs + 3))
}

#[derive(Clone, Copy)]
pub struct Memory {
    heap: isize,
    resident_kib: usize,
    mappings: usize,
}

impl Memory {
    fn now() -> Memory {
        let heap = HEAP.load(Relaxed);
        if !cfg!(target_os = "linux") {
            return Memory { heap, resident_kib: 0, mappings: 0 };
        }
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        // Under valgrind the pages and mappings are mostly its own, and grow with the code that it has seen.
        if maps.contains("vgpreload") {
            return Memory { heap, resident_kib: 0, mappings: 0 };
        }
        Memory { heap, resident_kib: resident.trim().parse().unwrap(), mappings: maps.lines().count() }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "heap {} KiB, resident {} KiB, {} mappings", self.heap >> 10, self.resident_kib, self.mappings)
    }
}

pub struct Ledger {
    threads: usize,
    descriptors: usize,
    /// As the warm-up left it.
    memory: Memory,
}

impl Ledger {
    pub fn open() -> Ledger {
        start_process_wide_services();
        Ledger { threads: threads_but_for_spares(), descriptors: process::descriptors(), memory: Memory::now() }
    }

    pub fn check(&mut self, is_warm: bool) -> Memory {
        wait_for_none("threads", || threads_but_for_spares().saturating_sub(self.threads));
        wait_for_none("descriptors", || process::descriptors().saturating_sub(self.descriptors));
        assert_eq!(process::descriptors(), self.descriptors, "a descriptor was closed by someone who did not own it");
        let (before, now) = (self.memory, Memory::now());
        if is_warm {
            let has_grown = now.heap > before.heap + HEAP_SLACK
                || now.resident_kib > before.resident_kib + RESIDENT_SLACK_KIB
                || now.mappings > before.mappings + mapping_slack();
            assert!(!has_grown, "memory has grown from {before} to {now}");
        } else {
            self.memory = now;
        }
        now
    }
}

/// The poller and the alarms of plain threads start at their first use, and stay.
fn start_process_wide_services() {
    let (socket, _peer) = UnixStream::pair().unwrap();
    let (context, _cancel) = Context::background().with_timeout(Duration::from_secs(3600));
    let _alarm = context.close_on_done(&socket);
    socket.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
    (&socket).read(&mut [0]).unwrap_err();
    // So does the placeholder for closed descriptors whose numbers have been seen.
    let _seen = socket.as_fd();
    socket.close().unwrap();
}
