//! `mlockall`.

use crate::confine::succeeds;
use crate::support::child::runtime;
use crate::support::process::memory;
use crate::support::settle;
use crate::work::{self, is_silent};
use gopark::{Chan, Runtime};
use std::hint::black_box;
use std::{fs, iter};

fn lock_all() {
    // SAFETY: it changes no contents.
    succeeds(unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) });
}

/// Whether the mapping that holds `address` is kept from being swapped out.
fn is_locked(address: usize) -> bool {
    let holds_it = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&address))
    };
    let text = fs::read_to_string("/proc/self/smaps").unwrap();
    let mut lines = text.lines().skip_while(|line| holds_it(line) != Some(true));
    lines.find_map(|line| line.strip_prefix("VmFlags:")).unwrap().contains(" lo ")
}

#[test]
fn all_works() {
    is_silent(|| {
        lock_all();
        work::everything();
    });
}

#[test]
fn stacks_are_locked_and_only_their_touched_pages_are_resident() {
    const COUNT: usize = 2000;
    is_silent(|| {
        lock_all();
        let (runtime, gate) = (runtime(), Chan::<()>::new(0));
        // The C library makes all of a thread's stack resident, and an M's may take this much.
        let resident = || memory("VmRSS").saturating_sub(runtime.stats().threads * (1400 << 10));
        let before = resident();
        iter::repeat_n(gate.receiver(), COUNT).for_each(|gate| _ = runtime.go(move || gate.recv()));
        settle(&runtime.handle());
        let each = resident().saturating_sub(before) / COUNT;
        assert!(runtime.stats().stacks >= COUNT && each < 32 << 10, "each takes {each} bytes");
        assert!(is_locked(runtime.run(|| std::ptr::from_ref(black_box(&black_box(0))).addr())));
    });
}

#[test]
fn a_low_limit_on_locked_memory_is_named() {
    is_silent(|| {
        const NOBODY: u32 = 65534;
        // SAFETY: the limits are valid for the read, and the other calls take numbers.
        unsafe {
            succeeds(libc::setrlimit(libc::RLIMIT_MEMLOCK, &libc::rlimit { rlim_cur: 8 << 20, rlim_max: 8 << 20 }));
            // Root has no such limit.
            succeeds(libc::setuid(NOBODY));
            succeeds(libc::mlockall(libc::MCL_FUTURE));
        }
        let error = Runtime::new().unwrap_err();
        assert!(error.to_string().contains("ulimit -l"), "{error}");
    });
}
