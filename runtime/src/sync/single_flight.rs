//! `SingleFlight`.

use super::{Mutex, WaitGroup};
use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

/// Lets callers who want the same thing at the same time share one call. Clones are handles to one set of calls.
///
/// Nothing is cached: a caller that comes after a call has ended makes a new one. To share a failure, let `V` be a
/// `Result` whose error can be cloned, such as an `Arc<io::Error>`.
///
/// ```
/// use gopark::sync::SingleFlight;
///
/// let lookups = SingleFlight::new();
/// assert_eq!(lookups.run("answer", || 6 * 7), 42);
/// ```
#[doc(alias = "singleflight")]
pub struct SingleFlight<K, V>(Arc<Mutex<HashMap<K, Arc<Flight<V>>>>>);

struct Flight<V> {
    under_way: WaitGroup,
    /// Stays `None` if the call panics.
    value: Mutex<Option<V>>,
}

impl<K: Hash + Eq + Clone, V: Clone> SingleFlight<K, V> {
    /// With no call under way.
    pub fn new() -> Self {
        SingleFlight(Arc::default())
    }

    /// Calls `f`, unless a call for `key` is under way. In that case it parks until that call ends, and returns a clone
    /// of its value. If that call panics, the panic is its caller's alone, and a waiter makes the next call.
    ///
    /// A call from inside `f` with the same key waits for ever. So do those behind a caller that is abandoned with its
    /// runtime, as behind a lock.
    #[doc(alias = "Do")]
    pub fn run(&self, key: K, f: impl FnOnce() -> V) -> V {
        let flight = loop {
            let mut flights = self.0.lock();
            let Some(flight) = flights.get(&key).cloned() else {
                let flight = Arc::new(Flight { under_way: WaitGroup::new(), value: Mutex::new(None) });
                flight.under_way.add(1);
                flights.insert(key.clone(), flight.clone());
                break flight;
            };
            drop(flights);
            flight.under_way.wait();
            if let Some(value) = &*flight.value.lock() {
                return value.clone();
            }
        };
        crate::defer!(flight.under_way.done());
        let value = {
            crate::defer!(self.land(&key, &flight));
            f()
        };
        // Nobody can join it now.
        if Arc::strong_count(&flight) > 1 {
            *flight.value.lock() = Some(value.clone());
        }
        value
    }

    fn land(&self, key: &K, flight: &Arc<Flight<V>>) {
        let mut flights = self.0.lock();
        if flights.get(key).is_some_and(|current| Arc::ptr_eq(current, flight)) {
            flights.remove(key);
        }
    }

    /// Makes the next caller for `key` start a call of its own. Those that already wait go on waiting. Parks.
    pub fn forget<Q: Hash + Eq + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.lock().remove(key);
    }
}

impl<K, V> Clone for SingleFlight<K, V> {
    fn clone(&self) -> Self {
        SingleFlight(self.0.clone())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Default for SingleFlight<K, V> {
    fn default() -> Self {
        SingleFlight::new()
    }
}

impl<K, V> fmt::Debug for SingleFlight<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SingleFlight").finish_non_exhaustive()
    }
}
