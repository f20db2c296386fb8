//! `go`, and its options.

use super::Handle;
use super::join::{self, JoinHandle, LARGEST_MOVED_CLOSURE};
use crate::sched::{self, FirstHook, Options, Sched, Spawn, Task};
use crate::stack;
use std::panic::Location;
use std::sync::Arc;
use std::{io, thread};

pub(super) const NO_RUNTIME: &str = "there is no gopark runtime on this thread to start a goroutine on: \
                                     call this inside `Runtime::run`, or use `Runtime::go` or `Handle::go`";

/// Starts a goroutine on the caller's runtime. Never parks.
///
/// A panic in `f` ends that goroutine only, and [`JoinHandle::join`] returns it. std's message calls the thread
/// `<unnamed>`, and a line of gopark's then names the goroutine.
///
/// ```
/// # gopark::run(|| {
/// let length = gopark::go(|| "hello".len());
/// assert_eq!(length.join().unwrap(), 5);
/// # });
/// ```
///
/// # Panics
/// If the caller is not a goroutine. A plain thread uses [`Runtime::go`](crate::Runtime::go) or a [`Handle`].
#[track_caller]
pub fn go<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let site = Location::caller();
    with_runtime(|sched| join::spawn_static(sched, site, None, f))
}

/// Calls `f` with the caller's runtime, for something that starts a goroutine.
#[track_caller]
#[inline]
pub(crate) fn with_runtime<T>(f: impl FnOnce(&Arc<Sched>) -> T) -> T {
    sched::with_current_sched(|sched| sched.map(f)).expect(NO_RUNTIME)
}

/// Starts a goroutine that has no handle, and so needs no allocation if its closures are small.
/// `then` is called with the outcome of `f`.
#[inline]
pub(crate) fn detached<T: 'static, F: FnOnce() -> T + Send + 'static>(
    sched: &Sched,
    site: &'static Location<'static>,
    options: Option<Box<Options>>,
    f: F,
    then: impl FnOnce(thread::Result<T>) + Send + 'static,
) {
    let task = if size_of::<F>() > LARGEST_MOVED_CLOSURE {
        let f: Box<dyn FnOnce() -> T + Send> = Box::new(f);
        Task::new(move || then(crate::goroutine::panic::catch(f)))
    } else {
        Task::new(move || then(crate::goroutine::panic::catch(f)))
    };
    sched.spawn(Spawn { task, site, options, hook: FirstHook::NONE });
}

/// For a goroutine that is started later, by anyone: the options that put it on the caller's simulated host.
pub(crate) fn on_callers_host() -> Option<Box<Options>> {
    Options::of_boot(sched::current_boot())
}

/// The options of one goroutine.
///
/// ```
/// use gopark::GoBuilder;
///
/// # gopark::run(|| -> std::io::Result<()> {
/// let parser = GoBuilder::new().name("parser").stack_size(4 << 20).go(|| 1 + 1)?;
/// assert_eq!(parser.join().unwrap(), 2);
/// # Ok(())
/// # })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GoBuilder(Options);

impl GoBuilder {
    /// No name, the runtime's stack size, and no thread of its own.
    pub fn new() -> GoBuilder {
        GoBuilder::default()
    }

    /// The name by which reports call the goroutine.
    pub fn name(self, name: impl Into<String>) -> Self {
        GoBuilder(Options { name: Some(name.into()), ..self.0 })
    }

    /// The size of its stack, within the limits of [`Builder::stack_size`](crate::Builder::stack_size).
    pub fn stack_size(self, bytes: usize) -> Self {
        GoBuilder(Options { stack_size: Some(bytes), ..self.0 })
    }

    /// Whether it has one thread to itself from its start to its end. It then is that thread, to
    /// thread-locals, to C and to the kernel, and the thread ends with it. In the lean mode the thread is reused.
    pub fn own_thread(self, own_thread: bool) -> Self {
        GoBuilder(Options { own_thread, ..self.0 })
    }

    /// Starts the goroutine on the caller's runtime. Never parks.
    ///
    /// # Errors
    /// If the stack size is out of range.
    ///
    /// # Panics
    /// If the caller is not a goroutine.
    #[track_caller]
    pub fn go<T: Send + 'static>(self, f: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
        self.go_on(&Handle::expect_current(), f)
    }

    /// Starts the goroutine on `runtime`, from any thread. Never parks.
    ///
    /// # Errors
    /// If the stack size is out of range.
    #[track_caller]
    pub fn go_on<T: Send + 'static>(
        self,
        runtime: &Handle,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let options = Options { stack_size: self.0.stack_size.map(stack::checked_size).transpose()?, ..self.0 };
        Ok(join::spawn_static(runtime.sched(), Location::caller(), Some(Box::new(options)), f))
    }
}
