//! Atomics that may be delayed before each use, to stretch the windows in which races happen.

use std::ops::Deref;
use std::sync::atomic;
use std::time::Duration;
use std::{hint, thread};

pub(super) fn delay() {
    match crate::random::random().u32(..4096) {
        0 => thread::sleep(Duration::from_micros(50)),
        1..8 => thread::yield_now(),
        spins @ 8..128 => (0..spins).for_each(|_| hint::spin_loop()),
        _ => {}
    }
}

macro_rules! delayed {
    ($($name:ident($value:ty)),*) => {$(
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub(crate) struct $name(atomic::$name);

        impl $name {
            pub(crate) const fn new(value: $value) -> Self {
                $name(atomic::$name::new(value))
            }
        }

        impl Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &atomic::$name {
                delay();
                &self.0
            }
        }
    )*};
}

delayed!(AtomicBool(bool), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
