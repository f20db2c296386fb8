//! Which types are `Send` and `Sync`. The compiler checks these, so there is nothing to run.

use gopark::chan::{CloseGuard, IntoIter, Iter, Select};
use gopark::context::{Cancel, Context, OnDone};
use gopark::sync::*;
use gopark::time::{AfterFunc, Ticker, Timer};
use gopark::{Chan, Receiver, Sender};
use static_assertions::{assert_impl_all, assert_not_impl_any};
use std::cell::Cell;
use std::rc::Rc;

type OnlySend = Cell<u8>;
type OnlySync = std::sync::MutexGuard<'static, u8>;

macro_rules! follows_send {
    ($($container:ident),*) => {$(
        assert_impl_all!($container<OnlySend>: Send, Sync);
        assert_not_impl_any!($container<OnlySync>: Send, Sync);
    )*};
}

macro_rules! stands_for_a_mutable_reference {
    ($($guard:ident),*) => {$(
        assert_impl_all!($guard<'static, OnlySend>: Send);
        assert_not_impl_any!($guard<'static, OnlySend>: Sync);
        assert_impl_all!($guard<'static, OnlySync>: Sync);
        assert_not_impl_any!($guard<'static, OnlySync>: Send);
    )*};
}

follows_send!(Chan, Sender, Receiver, CloseGuard, IntoIter, Mutex);
assert_not_impl_any!(Iter<'static, OnlySync>: Send, Sync);
assert_not_impl_any!(Select<'static, Rc<u8>>: Send, Sync);
assert_impl_all!(ErrGroup<OnlySend>: Send, Sync);

assert_impl_all!(RwLock<u8>: Send, Sync);
assert_impl_all!(RwLock<OnlySend>: Send);
assert_not_impl_any!(RwLock<OnlySend>: Sync);
assert_not_impl_any!(RwLock<OnlySync>: Send, Sync);

stands_for_a_mutable_reference!(MutexGuard, RwLockWriteGuard);
assert_impl_all!(RwLockReadGuard<'static, OnlySync>: Send, Sync);
assert_not_impl_any!(RwLockReadGuard<'static, OnlySend>: Send, Sync);

assert_impl_all!((Condvar, Once, Semaphore, Permit, WaitGroup): Send, Sync);
assert_impl_all!((Timer, Ticker, AfterFunc, Context, Cancel, OnDone): Send, Sync);
