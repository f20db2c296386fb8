//! Making a block without a thread, by copying a donor's. That is several times faster.
//!
//! Nothing here knows what a block holds. Two donors' blocks are compared word by word, and each word must be the
//! same in both, or follow from where the stack is. The loader fills in the thread-locals, as it does for glibc. Then
//! the copy joins glibc's list of threads, between the two donors, where glibc itself never adds one:
//!
//! ```text
//!  glibc's list:  newer threads <-> anchor <-> copy <-> copy <-> other donor <-> older threads
//! ```

use super::Block;
use super::donor::{self, with_id};
use super::layout::{described_field, layout, optional_symbol};
use super::variables::WORD;
use crate::sys::{Mapping, page_size};
use std::ffi::c_void;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// glibc scrambles the addresses in a jump buffer. A block's one buffer serves `pthread_exit`, which is refused.
const SCRAMBLED: usize = 1 << 48;

static AVOIDS_COPIES: AtomicBool = AtomicBool::new(false);

/// Has a donor make each block from now on, in the whole process.
pub(crate) fn avoid_copies() {
    AVOIDS_COPIES.store(true, Relaxed);
}

/// To be held while a block joins or leaves glibc's list. We cannot take glibc's own lock, but the threads that
/// only read the list need none against a new link, and no other thread is a copy's neighbour.
pub(super) fn lock_list() -> MutexGuard<'static, ()> {
    static LIST: Mutex<()> = Mutex::new(());
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// glibc's `list_t`.
#[derive(Debug)]
#[repr(C)]
struct Link {
    next: AtomicPtr<Link>,
    previous: AtomicPtr<Link>,
}

type Allocate = unsafe extern "C" fn(thread_pointer: usize) -> *mut c_void;

/// What glibc shows to its loader and to debuggers, from version 2.34.
#[derive(Debug)]
struct Glibc {
    allocate_thread_locals: Allocate,
    /// The process exits when a thread that ends finds that it was the last.
    thread_count: &'static AtomicU32,
    /// Where a thread's [`Link`] is, from its `pthread_t`.
    link: usize,
    /// And its flags, in which `setuid` marks each thread for as long as it runs.
    flags: usize,
}

impl Glibc {
    fn find() -> Option<Glibc> {
        let allocate = optional_symbol!("_dl_allocate_tls");
        let count = optional_symbol!("__nptl_nthreads") as *const AtomicU32;
        let (link, flags) = (described_field!("list", Link)?, described_field!("cancelhandling", i32)?);
        // SAFETY: the symbols have these types.
        let (allocate, count) = unsafe { (mem::transmute::<usize, Option<Allocate>>(allocate)?, count.as_ref()?) };
        Some(Glibc { allocate_thread_locals: allocate, thread_count: count, link, flags })
    }

    fn link_of(&self, thread_pointer: usize) -> *mut Link {
        (layout().thread(thread_pointer) as usize + self.link) as *mut Link
    }
}

/// What a word's value is counted from.
#[derive(Clone, Copy, Debug)]
enum Base {
    Zero,
    StackStart,
    StackEnd,
    StackSize,
}

impl Base {
    const ALL: [Base; 4] = [Base::Zero, Base::StackStart, Base::StackEnd, Base::StackSize];

    fn of(self, stack: &Range<usize>) -> usize {
        [0, stack.start, stack.end, stack.len()][self as usize]
    }
}

/// A word that the loader does not fill in. Like every place here, it is given by its depth below the stack's end.
#[derive(Debug)]
struct Patch {
    depth: usize,
    base: Base,
    value: usize,
}

/// How to make a block.
#[derive(Debug)]
pub(super) struct Mould {
    glibc: Glibc,
    floor: usize,
    thread_pointer: usize,
    record: usize,
    patches: Vec<Patch>,
    anchor: &'static Link,
}

impl Mould {
    /// Gives `None` if glibc is too old, or if a donor has something of its own that a copy could not share.
    /// A stack of `size` has room for a block.
    pub(super) fn new(size: usize) -> io::Result<Option<Mould>> {
        let Some(glibc) = Glibc::find() else { return Ok(None) };
        // The donors stay in glibc's list for ever. Their stacks differ in size, so that no two bases move alike.
        let memory = ManuallyDrop::new(Mapping::reserve(3 * size + page_size())?).addresses();
        let [blank, older, newer] = [0, 1, 2].map(|number| memory.start + number * size);
        let stacks = [older..newer, newer..memory.end];
        let mut blocks = Vec::new();
        for stack in &stacks {
            // SAFETY: the memory is new. Neither block is ever entered, so they may have one id.
            blocks.push(unsafe { donor::make(stack.clone(), donor::BLOCK_IDS.start, None) }?);
            glibc.thread_count.fetch_sub(1, Relaxed);
        }
        // In a library that is loaded late, our own thread-locals are on the heap.
        if !stacks[0].contains(&blocks[0].0.addr().get()) {
            return Ok(None);
        }
        let links = [0, 1].map(|number| glibc.link_of(blocks[number].record().pointer.get()));
        let depth = |address: usize| stacks[0].end - address;
        let mut mould = Mould {
            floor: depth(blocks[0].floor()),
            thread_pointer: depth(blocks[0].record().pointer.get()),
            record: depth(blocks[0].0.addr().get()),
            patches: Vec::new(),
            // SAFETY: it is in a block that is never given up.
            anchor: unsafe { &*links[1] },
            glibc,
        };
        // SAFETY: the memory is new.
        unsafe { mould.fill_thread_locals(blank + size) }?;
        let link = depth(links[0].addr());
        let depths = (WORD..=mould.floor).step_by(WORD).filter(|&depth| depth != link && depth != link - WORD);
        // SAFETY: each word is in a block that nothing is using.
        let word = |end: usize, depth: usize| unsafe { ptr::read_volatile((end - depth) as *const usize) };
        for depth in depths {
            let (given, [first, second]) = (word(blank + size, depth), stacks.each_ref().map(|at| word(at.end, depth)));
            let from = |base: Base| [first.wrapping_sub(base.of(&stacks[0])), second.wrapping_sub(base.of(&stacks[1]))];
            match Base::ALL.into_iter().find(|&base| from(base)[0] == from(base)[1]) {
                Some(Base::Zero) if first == given => {}
                Some(base) => mould.patches.push(Patch { depth, base, value: from(base)[0] }),
                // The loader's table, of which each block has its own.
                None if given != 0 => {}
                None if first.min(second) >= SCRAMBLED => {}
                None => return Ok(None),
            }
        }
        Ok((mould.anchor.next.load(Relaxed) == links[0]).then_some(mould))
    }

    pub(super) fn is_usable(&self) -> bool {
        !AVOIDS_COPIES.load(Relaxed)
    }

    /// # Safety
    /// The memory below `end` is unused.
    unsafe fn fill_thread_locals(&self, end: usize) -> io::Result<()> {
        // SAFETY: the caller's promise. The loader writes only within the block.
        let block = unsafe {
            // One call is cheaper than two faults. Before Linux 5.14 it fails, and changes nothing.
            let pages = self.floor.next_multiple_of(page_size());
            libc::madvise((end - pages) as *mut c_void, pages, libc::MADV_POPULATE_WRITE);
            ptr::write_bytes((end - self.floor) as *mut u8, 0, self.floor);
            (self.glibc.allocate_thread_locals)(end - self.thread_pointer)
        };
        if block.is_null() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
    }

    /// # Safety
    /// As for [`Blocks::make`](super::Blocks::make).
    pub(super) unsafe fn cast(&self, stack: Range<usize>) -> io::Result<Block> {
        // SAFETY: the caller's promise. Every place is within the block, and the link is whole before it is seen.
        with_id(|id| unsafe {
            self.fill_thread_locals(stack.end)?;
            for &Patch { depth, base, value } in &self.patches {
                ptr::write((stack.end - depth) as *mut usize, value.wrapping_add(base.of(&stack)));
            }
            let (block, pointer) =
                (Block(NonNull::new_unchecked((stack.end - self.record) as *mut _)), stack.end - self.thread_pointer);
            block.record().id.set(id);
            layout().id(pointer).write(id);
            ptr::write((layout().thread(pointer) as usize + self.glibc.flags) as *mut i32, 0);
            self.glibc.thread_count.fetch_add(1, Relaxed);

            let (link, _list) = (self.glibc.link_of(pointer), lock_list());
            let next = self.anchor.next.load(Relaxed);
            link.write(Link { next: next.into(), previous: ptr::from_ref(self.anchor).cast_mut().into() });
            (*next).previous.store(link, Relaxed);
            self.anchor.next.store(link, Release);
            Ok(block)
        })
    }
}
