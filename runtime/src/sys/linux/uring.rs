//! The kernel's side of io_uring: a queue of calls going in, and a queue of their results coming out.

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, opcode, squeue};
use std::io::{self, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::{fs, str};

/// The most calls in one submission.
pub(crate) const BATCH: usize = 64;
/// The most results that the completion queue holds.
pub(crate) const CAPACITY: usize = 1024;
/// The most threads in each of the kernel's two pools, for the calls that it can only make by blocking.
const WORKERS: u32 = 32;
/// The offset that stands for the file's own position.
const AT_POSITION: u64 = u64::MAX;

/// A file call that has yet to be made, with the descriptor and the buffers that it borrows.
pub(crate) struct Call<'a>(squeue::Entry, PhantomData<&'a mut [u8]>);

impl<'a> Call<'a> {
    /// `preadv`, or `readv` if there is no offset.
    pub(crate) fn read(fd: BorrowedFd<'a>, bufs: &'a mut [IoSliceMut<'_>], offset: Option<u64>) -> Call<'a> {
        let read = opcode::Readv::new(Fd(fd.as_raw_fd()), bufs.as_mut_ptr().cast(), count(bufs));
        Call(read.offset(offset.unwrap_or(AT_POSITION)).build(), PhantomData)
    }

    /// `pwritev`, or `writev` if there is no offset.
    pub(crate) fn write(fd: BorrowedFd<'a>, bufs: &'a [IoSlice<'_>], offset: Option<u64>) -> Call<'a> {
        let write = opcode::Writev::new(Fd(fd.as_raw_fd()), bufs.as_ptr().cast(), count(bufs));
        // Left to itself, the kernel may write a part now and the rest later, with another append between them.
        let flags = if offset.is_none() { squeue::Flags::ASYNC } else { squeue::Flags::empty() };
        Call(write.offset(offset.unwrap_or(AT_POSITION)).build().flags(flags), PhantomData)
    }

    /// `fsync`, or `fdatasync`.
    pub(crate) fn sync(fd: BorrowedFd<'a>, data_only: bool) -> Call<'a> {
        let flags = if data_only { FsyncFlags::DATASYNC } else { FsyncFlags::empty() };
        Call(opcode::Fsync::new(Fd(fd.as_raw_fd())).flags(flags).build(), PhantomData)
    }
}

/// Slices beyond what one call takes are left out, as in std.
fn count<T>(bufs: &[T]) -> u32 {
    bufs.len().min(libc::UIO_MAXIOV as usize) as u32
}

/// A file's position before a call that is to move it.
///
/// If a call moves some bytes and then fails, as on a full disk, the ring reports them and leaves the
/// position where it was. The next call would then read them again, or write over them.
pub(crate) struct Position<'a>(BorrowedFd<'a>, i64);

impl Position<'_> {
    pub(crate) fn of(fd: BorrowedFd<'_>) -> Position<'_> {
        Position(fd, seek(fd, 0, libc::SEEK_CUR))
    }

    /// Moves it as a system call that gave a short `count` would have, unless the ring did.
    pub(crate) fn catch_up(&self, count: usize, is_write: bool) {
        let Position(fd, before) = *self;
        if seek(fd, 0, libc::SEEK_CUR) == before {
            // SAFETY: it only reads the flags.
            let appends = unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) } & libc::O_APPEND != 0;
            let (by, from) = if is_write && appends { (0, libc::SEEK_END) } else { (count as i64, libc::SEEK_CUR) };
            seek(fd, by, from);
        }
    }
}

/// Gives -1 for a file that has no position.
fn seek(fd: BorrowedFd<'_>, by: i64, from: i32) -> i64 {
    // SAFETY: no memory is named.
    unsafe { libc::lseek(fd.as_raw_fd(), by, from) }
}

/// The result of a call that did nothing, and is to be made as a system call.
pub(crate) const DECLINED: i32 = -libc::ECANCELED;

/// What the system call would have returned, or `None` if the ring declined the call.
pub(crate) fn outcome(result: i32) -> Option<io::Result<usize>> {
    match -result {
        // No worker could be started; the file has `O_NONBLOCK`, which system calls ignore; the worker was disturbed.
        libc::ECANCELED | libc::EAGAIN | libc::EINTR => None,
        error @ 1.. => Some(Err(io::Error::from_raw_os_error(error))),
        _ => Some(Ok(result as usize)),
    }
}

/// The only handle to a ring's submission queue.
pub(crate) struct Submissions(Arc<IoUring>);

/// The only handle to a ring's completion queue. Its descriptor has an edge whenever results are added.
pub(crate) struct Completions(Arc<IoUring>);

/// Makes a ring and proves it with an empty call, since a filter may allow one of its system calls and not the next.
pub(crate) fn open() -> io::Result<(Submissions, Completions)> {
    let ring = Arc::new(IoUring::builder().setup_cqsize(CAPACITY as u32).build(BATCH as u32)?);
    // This also turns away the kernels before 5.15.
    ring.submitter().register_iowq_max_workers(&mut [WORKERS; 2])?;
    let (mut submissions, mut completions) = (Submissions(ring.clone()), Completions(ring));
    // SAFETY: the call borrows nothing.
    if unsafe { submissions.submit([(&Call(opcode::Nop::new().build(), PhantomData), 0)]) } == 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    while completions.take().is_empty() {
        completions.wait();
    }
    Ok((submissions, completions))
}

impl Submissions {
    /// Starts up to [`BATCH`] calls, each with a token for its result, and says how many the kernel took.
    ///
    /// # Safety
    /// What each call borrows stays borrowed until its result has come. If the kernel leaves some, they
    /// are still in the queue, so this is not called again.
    pub(crate) unsafe fn submit<'a>(&mut self, calls: impl IntoIterator<Item = (&'a Call<'a>, u64)>) -> usize {
        // SAFETY: there is no other handle to this queue.
        let mut queue = unsafe { self.0.submission_shared() };
        for (call, token) in calls {
            // SAFETY: the caller's promise.
            unsafe { queue.push(&call.0.clone().user_data(token)) }.expect("a batch fits in the queue");
        }
        let count = queue.len();
        queue.sync();
        // The kernel stops after a call that it finds malformed.
        while !queue.is_empty() {
            match self.0.submit() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
                Ok(_) => queue.sync(),
            }
        }
        count - queue.len()
    }
}

impl Completions {
    /// The tokens and results of the calls that have ended.
    pub(crate) fn take(&mut self) -> Vec<(u64, i32)> {
        // SAFETY: there is no other handle to this queue.
        unsafe { self.0.completion_shared() }.map(|entry| (entry.user_data(), entry.result())).collect()
    }

    /// Blocks until there is a result or a signal.
    pub(crate) fn wait(&self) {
        let mut ring = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one `pollfd`, which outlives the call.
        unsafe { libc::poll(&mut ring, 1, -1) };
    }
}

impl AsFd for Completions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.0.as_raw_fd()) }
    }
}

/// How many of this process's threads are the kernel's io_uring workers, which run none of its code.
pub(crate) fn worker_count() -> usize {
    const PF_IO_WORKER: u32 = 0x10;
    let flags = |thread: fs::DirEntry| {
        let stat = fs::read(thread.path().join("stat")).ok()?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(6)?.parse::<u32>().ok()
    };
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.filter_map(flags).filter(|flags| flags & PF_IO_WORKER != 0).count()
}
