//! Letting `tracing`'s global subscriber serve any number of goroutines.
//!
//! A [`Forwarder`] takes its place, and makes and closes spans in the M's [shard](super::shard). Every call stays on
//! the goroutine's block, so the current span, per-layer filters and a layer's own thread-locals are untouched.
//!
//! A default dispatcher for each block would need no `unsafe`. But while one exists, `tracing` drops the events
//! that a layer emits, and its `log` feature falls silent.
//!
//! Per-layer filters, `log` and `tracing-opentelemetry` are tested with 20,000 goroutines.

use super::check::on_new_thread;
use super::shard::ShardNumber;
use once_cell::sync::OnceCell;
use std::any::TypeId;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, mem, ptr};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, dispatcher};

type Global = &'static (dyn Subscriber + Send + Sync);

/// The global `Dispatch`, as the compiler lays it out.
#[repr(C)]
struct RawDispatch {
    kind: u8,
    data: usize,
    vtable: AtomicUsize,
}

struct Adopted {
    subscriber: Global,
    shard: ShardNumber,
}

static ADOPTED: OnceCell<Adopted> = OnceCell::new();
static SETTLED: OnceCell<()> = OnceCell::new();

/// Whether there may be a global subscriber that has not been looked at.
#[inline]
pub(super) fn is_unsettled() -> bool {
    dispatcher::has_been_set() && SETTLED.get().is_none()
}

/// Puts the forwarder in place, if a subscriber has been set since the last call. A span that was made before that
/// keeps the subscriber itself, so this is called whenever a goroutine is resumed or starts another.
#[inline]
pub(super) fn adopt_subscriber() {
    #[cold]
    fn try_to_settle() {
        if dispatcher::get_default(|default| !default.is::<NoSubscriber>()) {
            // A new thread has no scoped subscriber. If there is no thread to be had, a later call tries again.
            let _ = SETTLED.get_or_try_init(|| on_new_thread(|| dispatcher::get_default(adopt))?);
        }
    }

    if is_unsettled() {
        // SAFETY: nothing goes in or out, and nothing parks.
        unsafe { super::at_home(try_to_settle) };
    }
}

fn adopt(global: &Dispatch) -> io::Result<()> {
    if global.is::<NoSubscriber>() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let (Some(raw), Some(shard)) = (as_raw(global), ShardNumber::find()?) else {
        crate::report(format_args!(
            "this build of `tracing` is not laid out as expected, so only 4,096 goroutines can make spans"
        ));
        return Ok(());
    };
    // SAFETY: `as_raw` has found that these are the two halves of such a reference.
    let subscriber = unsafe { mem::transmute::<[usize; 2], Global>([raw.data, raw.vtable.load(Acquire)]) };
    ADOPTED.get_or_init(|| Adopted { subscriber, shard });
    // One word changes, so a reader gets either subscriber whole. The forwarder has no size, and any address is its.
    raw.vtable.store(halves(&FORWARDER)[1], Release);
    Ok(())
}

fn halves(subscriber: Global) -> [usize; 2] {
    // SAFETY: the sizes agree, and any bits make a number.
    unsafe { mem::transmute(subscriber) }
}

/// Compares the layout with that of a `Dispatch` whose contents are known.
fn as_raw(global: &Dispatch) -> Option<&RawDispatch> {
    if size_of::<Dispatch>() != size_of::<RawDispatch>() || halves(&FORWARDER)[0] != ptr::from_ref(&FORWARDER).addr() {
        return None;
    }
    // SAFETY: the sizes agree. The global one is a `static mut`, which `tracing` has finished writing.
    let view = |dispatch: &Dispatch| unsafe { &*(ptr::from_ref(dispatch).expose_provenance() as *const RawDispatch) };
    let none = Dispatch::none();
    let (known, address) = (view(&none), ptr::from_ref(none.downcast_ref::<NoSubscriber>()?).addr());
    (known.data == address && known.kind == view(global).kind).then(|| view(global))
}

struct Forwarder;

static FORWARDER: Forwarder = Forwarder;

/// A thread may see the forwarder an instant before it sees this.
fn adopted() -> &'static Adopted {
    ADOPTED.wait()
}

macro_rules! forward {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self, $($parameter: $type),*) $(-> $result)? {
            adopted().subscriber.$name($($parameter),*)
        }
    )*};
}

impl Subscriber for Forwarder {
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let Adopted { subscriber, shard } = adopted();
        shard.borrow_from_home(|| subscriber.new_span(span))
    }

    fn try_close(&self, id: Id) -> bool {
        let Adopted { subscriber, shard } = adopted();
        shard.borrow_from_home(|| subscriber.try_close(id))
    }

    #[allow(deprecated)]
    fn drop_span(&self, id: Id) {
        adopted().subscriber.drop_span(id);
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the caller's promise.
        unsafe { adopted().subscriber.downcast_raw(id) }
    }

    forward! {
        fn on_register_dispatch(dispatch: &Dispatch);
        fn register_callsite(metadata: &'static Metadata<'static>) -> Interest;
        fn max_level_hint() -> Option<LevelFilter>;
        fn enabled(metadata: &Metadata<'_>) -> bool;
        fn event_enabled(event: &Event<'_>) -> bool;
        fn event(event: &Event<'_>);
        fn record(id: &Id, values: &Record<'_>);
        fn record_follows_from(id: &Id, follows: &Id);
        fn enter(id: &Id);
        fn exit(id: &Id);
        fn clone_span(id: &Id) -> Id;
        fn current_span() -> Current;
    }
}
