//! Cheap random numbers, for fairness and not for secrets.

use once_cell::sync::Lazy;
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

/// Shared, because new keys would cost each goroutine a system call.
static KEYS: Lazy<RandomState> = Lazy::new(RandomState::new);

thread_local! {
    static STATE: Cell<u64> = const { Cell::new(0) };
}

/// Makes this thread's choices from here on follow from `seed`.
pub(crate) fn reseed(seed: u64) {
    STATE.set(seed.max(1));
}

/// A generator for one decision. Never inlined, because it uses a thread-local and its callers park.
#[inline(never)]
pub(crate) fn random() -> fastrand::Rng {
    // loom replays a test many times, and needs the same choices each time.
    if cfg!(loom) {
        return fastrand::Rng::with_seed(0);
    }
    let seed = match STATE.get() {
        0 => KEYS.hash_one(STATE.with(|state| state.as_ptr().addr())),
        seed => seed,
    };
    let mut source = fastrand::Rng::with_seed(seed);
    let fork = source.fork();
    STATE.set(source.get_seed());
    fork
}
