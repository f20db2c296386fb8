//! Counting what would limit the runtime on many processors, however few there are. The counts are printed at exit.
//!
//! It sees the shim's atomics and locks, and the global queue. It does not see reference counts or the allocator.

use crate::sys::{self, ThreadProbe};
use std::ops::Deref;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{self, AtomicUsize as Count};

const CACHE_LINE: usize = 64;
const LINES: usize = 1 << 22;

/// The addresses of the first runtime's own record, which all its Ps share.
static RUNTIME: [Count; 2] = [const { Count::new(0) }; 2];
/// For each cache line, by its low bits: the M that wrote to it last.
static LAST_WRITERS: [Count; LINES] = [const { Count::new(0) }; LINES];
static RUNTIME_WIDE_WRITES: Count = Count::new(0);
static MOVED_LINES: Count = Count::new(0);
static WAKE_UPS: Count = Count::new(0);
static STEAL_ROUNDS: Count = Count::new(0);
static STEAL_NANOS: Count = Count::new(0);

pub(crate) fn count_writes_inside<T>(runtime: &T) {
    extern "C" fn print() {
        let counts = [&RUNTIME_WIDE_WRITES, &MOVED_LINES, &WAKE_UPS, &STEAL_ROUNDS, &STEAL_NANOS];
        crate::report(format_args!("counts {:?}", counts.map(|count| count.load(Relaxed))));
    }
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        RUNTIME[0].store(ptr::from_ref(runtime).addr(), Relaxed);
        RUNTIME[1].store(ptr::from_ref(runtime).addr() + size_of::<T>(), Relaxed);
        sys::at_exit(print);
    });
}

#[inline(never)] // It reads a thread-local, and its callers park.
pub(crate) fn count_write<T: ?Sized>(place: &T) {
    let (address, writer) = (ptr::from_ref(place).addr(), sys::current_m().addr() + 1);
    if (RUNTIME[0].load(Relaxed)..RUNTIME[1].load(Relaxed)).contains(&address) {
        RUNTIME_WIDE_WRITES.fetch_add(1, Relaxed);
    }
    if ![0, writer].contains(&LAST_WRITERS[address / CACHE_LINE % LINES].swap(writer, Relaxed)) {
        MOVED_LINES.fetch_add(1, Relaxed);
    }
}

pub(crate) fn count_wake_up() {
    WAKE_UPS.fetch_add(1, Relaxed);
}

/// By the thread's processor time, since with more Ps than processors it may wait for one.
pub(crate) fn count_steal_round<T>(round: impl FnOnce() -> T) -> T {
    let probe = ThreadProbe::of_this_thread();
    let (before, outcome) = (probe.cpu_time(), round());
    STEAL_NANOS.fetch_add((probe.cpu_time() - before).as_nanos() as usize, Relaxed);
    STEAL_ROUNDS.fetch_add(1, Relaxed);
    outcome
}

macro_rules! counted {
    ($($name:ident($value:ty): $($write:ident -> $result:ty),*;)*) => {$(
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub(crate) struct $name(atomic::$name);

        #[allow(dead_code, reason = "each type has every kind of write, whether or not it is used")]
        impl $name {
            pub(crate) const fn new(value: $value) -> Self {
                $name(atomic::$name::new(value))
            }

            fn written(&self) -> &atomic::$name {
                count_write(self);
                &self.0
            }

            $(pub(crate) fn $write(&self, value: $value, order: Ordering) -> $result {
                self.written().$write(value, order)
            })*

            pub(crate) fn compare_exchange(&self, old: $value, new: $value, set: Ordering, fetch: Ordering) -> Result<$value, $value> {
                self.written().compare_exchange(old, new, set, fetch)
            }

            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                f: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.0.fetch_update(set, fetch, f).inspect(|_| count_write(self))
            }
        }

        impl Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &atomic::$name {
                &self.0
            }
        }
    )*};
}

counted! {
    AtomicBool(bool): store -> (), swap -> bool;
    AtomicU32(u32): store -> (), swap -> u32, fetch_add -> u32, fetch_sub -> u32, fetch_or -> u32, fetch_and -> u32;
    AtomicU64(u64): store -> (), swap -> u64;
    AtomicUsize(usize): store -> (), swap -> usize, fetch_add -> usize, fetch_sub -> usize, fetch_or -> usize;
}
