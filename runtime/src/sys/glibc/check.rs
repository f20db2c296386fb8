//! The check at start-up. It takes two blocks through all that a goroutine's will go through, and only if
//! each step does as we assume are any more made. It takes a millisecond or two.

use super::layout::{self, optional_symbol};
use super::mould::Mould;
use super::{Block, arch, donor, interpose, variables};
use crate::sys::{Mapping, page_size};
use once_cell::sync::OnceCell;
use std::cell::{Cell, UnsafeCell};
use std::hint::black_box;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

/// Each wait should take microseconds.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));
const TRIAL_STACK_SIZE: usize = 256 << 10;

/// The proof that blocks work in this process.
#[derive(Debug)]
pub(crate) struct Blocks {
    /// How much of a stack's top a block takes. It is a multiple of 64.
    pub(crate) room: usize,
    /// Whether the global allocator sets up a heap for each block.
    pub(crate) multiplies_heaps: bool,
    mould: Option<Mould>,
}

enum Failure {
    /// Says nothing about blocks, so a later runtime checks again.
    OutOfResources(io::Error),
    Unsupported(&'static str),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::OutOfResources(error)
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Failure> {
    holds.then_some(()).ok_or(Failure::Unsupported(otherwise))
}

impl Blocks {
    /// The proof, or the reason why there is none.
    pub(crate) fn get() -> io::Result<Result<&'static Blocks, &'static str>> {
        static VERDICT: OnceCell<Result<Blocks, &str>> = OnceCell::new();
        let verdict = VERDICT.get_or_try_init(|| match on_new_thread(check)? {
            Ok(blocks) => Ok(Ok(blocks)),
            Err(Failure::Unsupported(reason)) => Ok(Err(reason)),
            Err(Failure::OutOfResources(error)) => Err(error),
        })?;
        Ok(verdict.as_ref().map_err(|reason| *reason))
    }

    /// Puts a block at the top of `stack`.
    ///
    /// # Safety
    /// The stack is unused, ends at the end of a page, and stays mapped until its block has been given up.
    pub(crate) unsafe fn make(&self, stack: Range<usize>) -> io::Result<Block> {
        let lowest = stack.end - self.room;
        // SAFETY: the caller's promise.
        let block = unsafe { make(self.mould.as_ref().filter(|mould| mould.is_usable()), stack, None) }?;
        if block.floor() < lowest {
            crate::fatal(format_args!("glibc's thread blocks have changed their size"));
        }
        Ok(block)
    }
}

/// # Safety
/// As for [`donor::make`].
unsafe fn make(mould: Option<&Mould>, stack: Range<usize>, limit: Option<Duration>) -> io::Result<Block> {
    // SAFETY: the caller's promise.
    unsafe {
        match mould {
            Some(mould) => mould.cast(stack),
            None => donor::with_id(|id| donor::make(stack, id, limit)),
        }
    }
}

/// Runs `f` on a thread of its own, and waits until that has ended.
pub(super) fn on_new_thread<T: Send>(f: impl FnOnce() -> T + Send) -> io::Result<T> {
    let builder = thread::Builder::new().stack_size(TRIAL_STACK_SIZE + variables::thread_local_bytes());
    thread::scope(|scope| builder.spawn_scoped(scope, f)?.join().map_err(|_| io::Error::other("a check panicked")))
}

fn check() -> Result<Blocks, Failure> {
    require(!arch::has_shadow_stack(), "the process has a shadow stack")?;
    let sanitizers =
        [optional_symbol!("__asan_init"), optional_symbol!("__tsan_init"), optional_symbol!("__msan_init")];
    require(sanitizers == [0; 3], "the process runs under a sanitizer")?;
    arch::prepare();
    layout::learn().map_err(Failure::Unsupported)?;
    require(interpose::install(), "glibc does not handle `setuid` by a signal")?;

    let size = TRIAL_STACK_SIZE + variables::thread_local_bytes().next_multiple_of(page_size());
    let blocks = try_out(None, size)?;
    // Only an alignment beyond a page's makes one block's layout differ from another's.
    let alignment = variables::largest_alignment();
    if alignment > page_size() {
        return Ok(Blocks { room: blocks.room + alignment, ..blocks });
    }
    let mould = Mould::new(size)?.filter(|mould| try_out(Some(mould), size).is_ok());
    Ok(Blocks { mould, ..blocks })
}

fn try_out(mould: Option<&Mould>, size: usize) -> Result<Blocks, Failure> {
    // After a failure glibc may still know of a block.
    let memory = ManuallyDrop::new(Mapping::reserve(2 * size)?);
    let (middle, end) = (memory.addresses().start + size, memory.addresses().end);
    let mut blocks = [make_one(mould, middle - size..middle)?, make_one(mould, middle..end)?];
    let used = (middle - blocks[0].floor()).max(end - blocks[1].floor());
    require(used < size - TRIAL_STACK_SIZE / 2, "glibc does not put a thread's block at the top of its stack")?;

    let multiplies_heaps = allocator_keeps_a_heap_in(&mut blocks[0])?;
    check_identities(&mut blocks)?;
    check_recursive_mutex(&mut blocks)?;
    check_giving_up(blocks)?;
    drop(ManuallyDrop::into_inner(memory));
    Ok(Blocks { room: used.next_multiple_of(64), multiplies_heaps, mould: None })
}

fn make_one(mould: Option<&Mould>, stack: Range<usize>) -> Result<Block, Failure> {
    // SAFETY: the memory is new, and is unmapped only once its blocks have been given up.
    let block = unsafe { make(mould, stack.clone(), PATIENCE) }.map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => Failure::Unsupported("the kernel does not say when a thread has ended"),
        _ => Failure::OutOfResources(error),
    })?;
    require(stack.contains(&block.floor()), "a thread does not run on the stack that it is given")?;
    Ok(block)
}

fn within<T: Send>(block: &mut Block, f: impl FnOnce() -> T + Send) -> T {
    // SAFETY: both are `Send`, and this thread is no goroutine.
    unsafe { block.enter(f) }
}

/// Whether the first allocation on `block` leaves an address in its thread-locals, as a count would not.
fn allocator_keeps_a_heap_in(block: &mut Block) -> io::Result<bool> {
    within(block, || {
        // glibc's own cache is small. Only in a static program does it lie among the words that are compared.
        if cfg!(target_feature = "crt-static") {
            // SAFETY: what is freed has just been allocated.
            unsafe { libc::free(black_box(libc::malloc(1))) };
        }
        let changes = variables::words_changed_by(|| black_box(Box::new([0u8; 64])))?;
        Ok(changes.iter().any(|word| word.value > u32::MAX as usize))
    })
}

fn check_identities(blocks: &mut [Block; 2]) -> Result<(), Failure> {
    thread_local!(static MARK: Cell<i32> = const { Cell::new(0) });
    // SAFETY: errno's place is the calling thread's, and the other call has no precondition.
    let swap = |mark| unsafe { (MARK.replace(mark), libc::__errno_location().replace(mark), libc::pthread_self()) };

    let (home, [first, second]) = (swap(3).2, [1, 2].map(|mark| within(&mut blocks[mark as usize - 1], || swap(mark))));
    let moved = on_new_thread(|| blocks.each_mut().map(|block| within(block, || swap(0))))?;
    let differ = (first.0, second.0, MARK.get()) == (0, 0, 3) && ![first.2, home].contains(&second.2);
    require(differ, "blocks do not have thread-locals of their own")?;
    require(moved == [(1, 1, first.2), (2, 2, second.2)], "a block's thread-locals do not survive a move")
}

fn check_recursive_mutex([first, second]: &mut [Block; 2]) -> Result<(), Failure> {
    // SAFETY: the mutex is initialised first and stays in place, and it is unlocked on the block that locked it.
    let excludes = unsafe {
        let (mut attributes, mutex) = (mem::zeroed(), UnsafeCell::new(mem::zeroed()));
        libc::pthread_mutexattr_init(&mut attributes);
        libc::pthread_mutexattr_settype(&mut attributes, libc::PTHREAD_MUTEX_RECURSIVE);
        libc::pthread_mutex_init(mutex.get(), &attributes);
        let try_lock = || libc::pthread_mutex_trylock(mutex.get());
        [first.enter(try_lock), second.enter(try_lock), try_lock()] == [0, libc::EBUSY, libc::EBUSY]
            && first.enter(|| libc::pthread_mutex_unlock(mutex.get())) == 0
    };
    require(excludes, "a recursive mutex does not tell blocks apart")
}

fn check_giving_up(blocks: [Block; 2]) -> Result<(), Failure> {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Relaxed);
        }
    }
    thread_local!(static COUNTED: Counted = const { Counted });

    for mut block in blocks {
        let before = DROPS.load(Relaxed);
        within(&mut block, || COUNTED.with(|_| ()));
        // SAFETY: nothing has used its stack.
        let leaving = unsafe { block.give_up() }.map_err(|(_, error)| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory => Failure::OutOfResources(error),
            _ => Failure::Unsupported("the kernel refuses to start a thread on a block"),
        })?;
        require(leaving.join(PATIENCE).is_ok(), "a thread that is started on a block cannot be joined")?;
        require(DROPS.load(Relaxed) == before + 1, "a block's destructors do not run once")?;
    }
    Ok(())
}
