//! Goroutine-local values.

use crate::sched::{self, Locals};
use std::any::Any;
use std::rc::Rc;
use std::{fmt, ptr};

/// Declares statics of which each goroutine has its own copy, as `thread_local!` does for threads.
///
/// A copy is made at its first use, and dropped when its goroutine ends. It moves with the goroutine,
/// so it may be borrowed across a call that parks. A plain thread has copies of its own.
///
/// ```
/// use std::cell::Cell;
///
/// gopark::goroutine_local! {
///     static REQUEST_ID: Cell<u64> = Cell::new(0);
/// }
///
/// # gopark::run(|| {
/// REQUEST_ID.with(|id| id.set(7));
/// assert_eq!(gopark::go(|| REQUEST_ID.with(Cell::get)).join().unwrap(), 0);
/// assert_eq!(REQUEST_ID.with(Cell::get), 7);
/// # });
/// ```
#[macro_export]
macro_rules! goroutine_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr);* $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::LocalKey<$type> = $crate::LocalKey::__new(|| $init);
    )*};
}

/// A static that [`goroutine_local!`] declares.
pub struct LocalKey<T> {
    init: fn() -> T,
}

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(init: fn() -> T) -> Self {
        LocalKey { init }
    }

    /// Calls `f` with the current goroutine's copy.
    ///
    /// # Panics
    /// If this copy is being dropped or has been, as its goroutine or thread ends.
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let key = ptr::from_ref(self).addr();
        let value = with_locals(|locals| locals.get(key)).unwrap_or_else(|| {
            let fresh: Rc<dyn Any> = Rc::new((self.init)());
            with_locals(|locals| locals.get(key).unwrap_or_else(|| locals.insert(key, fresh.clone())))
        });
        f(value.downcast_ref().expect("a key has one type"))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// Never inlined, because it uses a thread-local and its callers may park.
#[inline(never)]
fn with_locals<R>(f: impl FnOnce(&Locals) -> R) -> R {
    thread_local! {
        static OF_THREAD: Locals = const { Locals::new() };
    }
    // Inside `with_os_thread`, a goroutine's own would be a way out for a value that is tied to the thread.
    sched::with_current_g(|g| match g.filter(|_| !sched::is_os_thread()) {
        Some(g) => f(&g.locals),
        None => OF_THREAD.with(f),
    })
}
