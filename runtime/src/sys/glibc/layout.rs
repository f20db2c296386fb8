//! The few places in a block that we have to know, as glibc and the kernel tell them.

use super::arch;
use super::donor::BLOCK_IDS;
use once_cell::sync::OnceCell;
use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// The address of a symbol that glibc may lack, or 0.
macro_rules! optional_symbol {
    ($name:expr) => {{
        #[cfg(target_feature = "crt-static")]
        let address = address_of!(concat!(".weak ", $name), $name);
        // Looked up now, so that the program needs no particular version of glibc to start.
        #[cfg(not(target_feature = "crt-static"))]
        // SAFETY: the name ends with a zero.
        let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, concat!($name, "\0").as_ptr().cast()) } as usize;
        address
    }};
}
pub(super) use optional_symbol;

/// The offset from a `pthread_t` of a field of that type, if glibc describes it to debuggers, as it does from 2.34.
macro_rules! described_field {
    ($name:literal, $type:ty) => {{
        let description = optional_symbol!(concat!("_thread_db_pthread_", $name)) as *const [u32; 3];
        // SAFETY: it is the field's size in bits, how many there are, and its offset.
        let description = unsafe { description.as_ref() };
        description.filter(|[bits, ..]| *bits as usize == 8 * size_of::<$type>()).map(|[.., offset]| *offset as usize)
    }};
}
pub(super) use described_field;

/// Where the kernel tells a thread which processor it is on.
pub(super) type Rseq = [i32; 8];

/// Offsets from the thread pointer, which are the same in every block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    /// What `pthread_self` points to.
    descriptor: isize,
    /// The thread's id.
    id: isize,
    /// The word that the kernel clears when the thread has ended. Before glibc 2.43 it is the id.
    exit_notice: isize,
    /// Before glibc 2.35 there is none.
    rseq: Option<isize>,
    /// The size that glibc registers it with.
    rseq_size: usize,
}

static LAYOUT: OnceCell<Layout> = OnceCell::new();

/// Call on a thread that glibc started, before the first block is made.
pub(super) fn learn() -> Result<(), &'static str> {
    LAYOUT.get_or_try_init(Layout::of_this_thread).map(drop)
}

pub(super) fn layout() -> &'static Layout {
    LAYOUT.get().expect("it is learnt before the first block is made")
}

/// Whether `thread` is a goroutine's block, and no real thread. Safe in a signal handler.
///
/// # Safety
/// `thread` has not been joined.
pub(super) unsafe fn is_block(thread: libc::pthread_t) -> bool {
    LAYOUT.get().is_some_and(|layout| {
        let id = layout.id((thread as usize).wrapping_add_signed(-layout.descriptor));
        // SAFETY: the caller's promise.
        BLOCK_IDS.contains(&unsafe { AtomicI32::from_ptr(id) }.load(Relaxed))
    })
}

impl Layout {
    fn of_this_thread() -> Result<Layout, &'static str> {
        let pointer = arch::thread_pointer();
        let offset = |address: usize| address.wrapping_sub(pointer).cast_signed();
        let mut exit_notice = 0usize;
        // SAFETY: the kernel writes one word.
        unsafe { libc::prctl(libc::PR_GET_TID_ADDRESS, &raw mut exit_notice) };
        let exit_notice = Some(exit_notice).filter(|&address| address != 0);
        let described = described_field!("tid", i32);
        let rseq = optional_symbol!("__rseq_offset") as *const isize;
        let rseq_size = optional_symbol!("__rseq_size") as *const u32;
        // SAFETY: the symbols have these types, and the id's place is within the descriptor.
        unsafe {
            let descriptor = libc::pthread_self() as usize;
            // Where only one of the two is known, the check at start-up shows whether the other is the same.
            let id = described.map(|offset| descriptor + offset).or(exit_notice);
            let id = id.ok_or("neither glibc nor the kernel says where a thread's id is")?;
            if ptr::read(id as *const i32) != libc::syscall(libc::SYS_gettid) as i32 {
                return Err("glibc does not keep a thread's id where it says");
            }
            Ok(Layout {
                descriptor: offset(descriptor),
                id: offset(id),
                exit_notice: offset(exit_notice.unwrap_or(id)),
                rseq: rseq.as_ref().copied(),
                rseq_size: rseq_size.as_ref().map_or(0, |&size| size as usize).max(size_of::<Rseq>()),
            })
        }
    }

    pub(super) fn thread(&self, pointer: usize) -> libc::pthread_t {
        pointer.wrapping_add_signed(self.descriptor) as libc::pthread_t
    }

    pub(super) fn id(&self, pointer: usize) -> *mut i32 {
        pointer.wrapping_add_signed(self.id) as *mut i32
    }

    pub(super) fn exit_notice(&self, pointer: usize) -> *mut i32 {
        pointer.wrapping_add_signed(self.exit_notice) as *mut i32
    }

    pub(super) fn rseq(&self, pointer: usize) -> Option<*mut Rseq> {
        self.rseq.map(|offset| pointer.wrapping_add_signed(offset) as *mut Rseq)
    }

    /// Stops the kernel from writing into the block at `pointer`, which is the calling thread's own.
    pub(super) fn unregister_rseq(&self, pointer: usize) {
        const UNREGISTER: i32 = 1;
        if let Some(rseq) = self.rseq(pointer) {
            // SAFETY: the kernel refuses any area but the one that it has.
            unsafe { libc::syscall(libc::SYS_rseq, rseq, self.rseq_size, UNREGISTER, arch::RSEQ_SIGNATURE) };
        }
    }
}
