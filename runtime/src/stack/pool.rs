//! A runtime's stacks: carving new ones, reusing old ones, and giving idle memory back.
//!
//! Each P keeps a few stacks to itself, so this lock is taken once per batch. The free list is last
//! in, first out, not a shared queue: under a light load a queue would keep every stack warm in turn.

use super::shedding::KEPT_BLOCKS;
use super::{Memory, Stack};
use crate::shim::Lock;
use crate::sys::{self, Blocks, Leaving, Mapping};
use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const ARENA_BYTES: usize = 16 << 20;
/// Address space that stacks leave alone. A goroutine can wait for a stack, but a failed allocation aborts.
///
/// It is well clear of 64 and 128 MiB. glibc keeps trying to map that much for a thread with no heap, and with just that
/// much free, each try would leave nothing for the other threads.
const HEADROOM: usize = 104 << 20;

#[derive(Debug)]
pub(crate) struct StackPool {
    use_guard_markers: bool,
    /// Whether each stack has a block of thread-locals.
    blocks: Option<&'static Blocks>,
    by_size: Lock<BTreeMap<usize, SizeClass>>,
    /// Stacks on which a block's destructors are running.
    pub(super) leaving: Lock<Vec<(Memory, Leaving)>>,
    count: AtomicUsize,
    bytes: AtomicUsize,
}

#[derive(Debug, Default)]
pub(super) struct SizeClass {
    /// Free, with their pages still resident.
    warm: Vec<Stack>,
    /// How many of `warm`, from its start, have stayed free since the last ageing.
    untouched: usize,
    /// How many of those had stayed free for a whole period before it.
    unneeded: usize,
    /// Free, with their pages given back, but for their blocks'.
    pub(super) cold: Vec<Stack>,
    /// Guarded, and waiting for a block.
    bare: Vec<Memory>,
    /// How many blocks glibc knows of.
    block_count: usize,
    /// Places for stacks that have no guard yet: the arena, and the address of the guard.
    plots: Vec<(Arc<Mapping>, usize)>,
    arenas: Vec<Arc<Mapping>>,
    known_to_valgrind: Vec<ValgrindStackRegistration>,
}

impl StackPool {
    pub(crate) fn new(use_guard_markers: bool, blocks: Option<&'static Blocks>) -> StackPool {
        if use_guard_markers {
            sys::try_guard_markers();
        }
        StackPool {
            use_guard_markers,
            blocks,
            by_size: Lock::default(),
            leaving: Lock::default(),
            count: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        }
    }

    /// How much lies above each stack's base.
    pub(super) fn room(&self) -> usize {
        self.blocks.map_or(0, |blocks| blocks.room)
    }

    pub(super) fn with_class<T>(&self, size: usize, f: impl FnOnce(&mut SizeClass) -> T) -> T {
        f(self.by_size.lock().entry(size).or_default())
    }

    /// Moves up to `count` warm stacks into `cache`.
    pub(crate) fn refill(&self, size: usize, count: usize, cache: &mut Vec<Stack>) {
        self.with_class(size, |class| cache.extend((0..count).map_while(|_| class.pop_warm())));
    }

    /// The cheapest stack to be had: a warm one, a cold one or a new one.
    pub(crate) fn take(&self, size: usize) -> io::Result<Stack> {
        match (self.with_class(size, |class| class.pop_warm().or_else(|| class.cold.pop())), self.blocks) {
            (Some(stack), _) => Ok(stack),
            (None, Some(blocks)) => self.make_with_block(size, blocks),
            (None, None) => Ok(Stack { memory: self.carve(size)?, block: None }),
        }
    }

    fn make_with_block(&self, size: usize, blocks: &Blocks) -> io::Result<Stack> {
        let memory = self.with_class(size, |class| class.bare.pop()).map_or_else(|| self.carve(size), Ok)?;
        // SAFETY: we have the stack, and the pool unmaps none while it counts a block.
        let made = unsafe { blocks.make(memory.with_room(blocks.room)) };
        self.with_class(size, |class| match made {
            Ok(block) => {
                class.block_count += 1;
                Ok(Stack { memory, block: Some(block) })
            }
            Err(error) => {
                class.bare.push(memory);
                Err(no_block(error))
            }
        })
    }

    fn carve(&self, size: usize) -> io::Result<Memory> {
        let span = size + self.room().next_multiple_of(sys::page_size());
        let (arena, guard) = self.with_class(size, |class| class.next_plot(span))?;
        let bottom = guard + sys::page_size();
        // SAFETY: the plot is ours alone, and has never been used.
        if let Err(error) = unsafe { sys::install_guard(&arena, guard..bottom, self.use_guard_markers) } {
            self.with_class(size, |class| class.plots.push((arena, guard)));
            return Err(error);
        }
        self.count.fetch_add(1, Relaxed);
        self.bytes.fetch_add(size, Relaxed);
        Ok(Memory { base: StackPointer::new(bottom + span - self.room()).expect("address 0 is never mapped"), size })
    }

    /// Takes back stacks that are all of one `size`.
    pub(crate) fn give_back(&self, size: usize, stacks: impl IntoIterator<Item = Stack>) {
        self.with_class(size, |class| class.warm.extend(stacks));
    }

    /// Takes back a stack whose block has been given up.
    pub(super) fn give_back_bare(&self, memory: Memory) {
        self.with_class(memory.size, |class| {
            class.block_count -= 1;
            class.bare.push(memory);
        });
    }

    /// A cold stack with a block, of a size that has more than `kept` such.
    pub(super) fn take_surplus(&self, kept: usize) -> Option<Stack> {
        self.blocks?;
        self.by_size.lock().values_mut().find(|class| class.cold.len() > kept)?.cold.pop()
    }

    pub(crate) fn warm_count(&self) -> usize {
        self.by_size.lock().values().map(|class| class.warm.len()).sum()
    }

    pub(crate) fn has_unneeded(&self) -> bool {
        self.by_size.lock().values().any(|class| class.unneeded > 0)
    }

    pub(crate) fn has_surplus_blocks(&self) -> bool {
        let has_surplus = || self.by_size.lock().values().any(|class| class.cold.len() > KEPT_BLOCKS);
        self.blocks.is_some() && (has_surplus() || !self.leaving.lock().is_empty())
    }

    /// How many stacks have been made, and their size in all.
    pub(crate) fn made(&self) -> (usize, usize) {
        (self.count.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// Marks the stacks that have stayed free since the last call as unneeded.
    pub(crate) fn age(&self) {
        for class in self.by_size.lock().values_mut() {
            (class.unneeded, class.untouched) = (class.untouched, class.warm.len());
        }
    }

    /// Gives back the pages of up to `count` unneeded stacks, and says whether it found any.
    pub(crate) fn scavenge(&self, count: usize) -> bool {
        let mut batch: Vec<Stack> = {
            let mut by_size = self.by_size.lock();
            let Some(class) = by_size.values_mut().find(|class| class.unneeded > 0) else { return false };
            let end = class.unneeded;
            class.unneeded = end.saturating_sub(count);
            class.untouched -= end - class.unneeded;
            class.warm.drain(class.unneeded..end).collect()
        };
        batch.iter_mut().for_each(|stack| stack.memory.discard_contents());
        self.with_class(batch[0].memory.size, |class| class.cold.extend(batch));
        true
    }

    /// Gives back the deep pages of up to `count` warm stacks, from the one numbered `first`. Says whether it found any.
    pub(crate) fn trim_warm(&self, first: usize, count: usize) -> bool {
        let mut by_size = self.by_size.lock();
        let mut has_found = false;
        for class in by_size.values_mut() {
            for stack in class.warm.iter_mut().skip(first).take(count) {
                stack.memory.discard_deep_pages();
                has_found = true;
            }
        }
        has_found
    }

    /// Gives up the blocks of all free stacks, and gives their pages back. A destructor gets `patience`.
    pub(crate) fn empty(&self, patience: Option<Duration>) {
        for class in self.by_size.lock().values_mut() {
            (class.unneeded, class.untouched) = (0, 0);
            // Giving up a block discards its stack's pages too.
            for stack in class.warm.iter_mut().filter(|stack| stack.block.is_none()) {
                stack.memory.discard_contents();
            }
            class.cold.append(&mut class.warm);
        }
        self.shed_all_blocks(patience);
    }

    /// Call after [`StackPool::empty`], where stacks have no blocks. Unmaps each size of which no stack has been
    /// abandoned, and makes each other arena one mapping.
    ///
    /// # Safety
    /// No goroutine is running on a stack from this pool, and none will.
    pub(crate) unsafe fn keep_only_abandoned(&self) {
        self.by_size.lock().retain(|&size, class| {
            let plots: usize = class.arenas.iter().map(|it| it.addresses().len() / (sys::page_size() + size)).sum();
            let is_needed = class.plots.len() + class.cold.len() < plots;
            for arena in class.arenas.iter().filter(|_| is_needed) {
                // SAFETY: the caller's promise. A dump checks that there is room for its visit.
                unsafe { arena.lift_guards() };
                sys::note_remains(1);
            }
            (class.plots, class.cold) = (Vec::new(), Vec::new());
            is_needed
        });
    }

    /// Gives up every block, and unmaps every stack.
    ///
    /// # Safety
    /// No stack from this pool is in use, and none will be.
    pub(crate) unsafe fn unmap_all(&self) {
        if self.blocks.is_some() {
            self.empty(None);
        }
        self.by_size.lock().clear();
    }
}

fn no_block(error: io::Error) -> io::Error {
    let problem = match error.kind() {
        io::ErrorKind::OutOfMemory => {
            "there is no memory for a stack's thread-locals: raise `ulimit -v` or `ulimit -d`"
        }
        _ => {
            "setting up a stack's thread-locals takes a thread for a moment, and there is none: \
             raise `ulimit -u`, the cgroup's pids.max or kernel.threads-max, or free some memory"
        }
    };
    io::Error::new(error.kind(), problem)
}

fn reserve_arena(bytes: usize) -> io::Result<Mapping> {
    // Tried as one piece and let go, so that an attempt that fails takes nothing from the allocator meanwhile.
    Mapping::trial(bytes + HEADROOM).map(drop).and_then(|()| Mapping::reserve(bytes)).map_err(|error| {
        let usual = "address space has run out: raise `ulimit -v`, allow overcommit, or lower `stack_size`";
        sys::explain_no_mapping(error, usual)
    })
}

impl Drop for SizeClass {
    /// glibc's list of threads runs through every block that has not been given up.
    fn drop(&mut self) {
        if self.block_count > 0 {
            std::mem::forget(std::mem::take(&mut self.arenas));
        }
    }
}

impl SizeClass {
    fn pop_warm(&mut self) -> Option<Stack> {
        let stack = self.warm.pop();
        self.untouched = self.untouched.min(self.warm.len());
        self.unneeded = self.unneeded.min(self.untouched);
        stack
    }

    fn next_plot(&mut self, span: usize) -> io::Result<(Arc<Mapping>, usize)> {
        if self.plots.is_empty() {
            let stride = sys::page_size() + span;
            let arena = Arc::new(reserve_arena((ARENA_BYTES / stride).max(1) * stride)?);
            // SAFETY: the arena is new.
            unsafe { arena.prepare_to_lift_guards() };
            self.plots.extend(arena.addresses().step_by(stride).map(|guard| (arena.clone(), guard)));
            // Outside valgrind this is a few idle instructions.
            let note = |guard| ValgrindStackRegistration::new(guard as *mut u8, stride - 1);
            self.known_to_valgrind.extend(arena.addresses().step_by(stride).map(note));
            self.arenas.push(arena);
        }
        Ok(self.plots.pop().expect("an arena has at least one plot"))
    }
}
