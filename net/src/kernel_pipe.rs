//! The pipes that `splice` moves bytes through.
//!
//! Linux counts a pipe's whole capacity against its user's quota, 16,384 pages by default, and past that gives every
//! process of that user tiny pipes. A copy holds its pipe for as long as its peer does not read, so their number is bounded.

use crate::sys;
use gopark_runtime::background::PerProcess;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) const CAPACITY: usize = 256 << 10;
/// An eighth of that quota.
const MOST_PIPES: usize = 32;
const MOST_SPARE_PIPES: usize = 16;

static POOL: PerProcess<Mutex<Pool>> = PerProcess::new();

#[derive(Default)]
struct Pool {
    /// Empty pipes. A copy holds one only while it has bytes in flight, so an idle one costs no descriptors.
    spare: Vec<KernelPipe>,
    /// Each pipe has a clone.
    census: Arc<()>,
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.get().lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct KernelPipe {
    pub(crate) reader: PipeReader,
    writer: PipeWriter,
    _counted: Arc<()>,
}

impl KernelPipe {
    /// A pipe with up to `len` of the socket's bytes, and their number. `None` if no pipe can be had just now.
    pub(crate) fn filled_from(socket: BorrowedFd<'_>, len: usize) -> io::Result<Option<(KernelPipe, usize)>> {
        let Some(pipe) = KernelPipe::take()? else { return Ok(None) };
        let result = match sys::splice_in(socket, &pipe.writer, len) {
            Ok(0) => pipe.step_over_mark(socket),
            Err(error) if error.kind() == ErrorKind::WouldBlock => pipe.step_over_mark(socket),
            result => result,
        };
        match result {
            Ok(count) => Ok(Some((pipe, count))),
            Err(error) => {
                pipe.put_back();
                Err(error)
            }
        }
    }

    fn take() -> io::Result<Option<KernelPipe>> {
        let mut pool = pool();
        if !pool.spare.is_empty() || Arc::strong_count(&pool.census) > MOST_PIPES {
            return Ok(pool.spare.pop());
        }
        let _counted = pool.census.clone();
        drop(pool);
        match sys::splice_pipe(CAPACITY) {
            Ok((reader, writer)) => Ok(Some(KernelPipe { reader, writer, _counted })),
            Err(error) if sys::is_unsupported(&error) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// `splice` stops at TCP's urgent mark as if nothing followed. A `read` goes past it, so that decides.
    fn step_over_mark(&self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        let mut byte = [0];
        let count = sys::read(socket, &mut byte)?;
        (&self.writer).write_all(&byte[..count]).map(|()| count)
    }

    /// Keeps an empty pipe for the next batch.
    #[inline(never)] // std's lock uses a thread-local, and the caller parks.
    pub(crate) fn put_back(self) {
        let spare = &mut pool().spare;
        if spare.len() < MOST_SPARE_PIPES {
            spare.push(self);
        }
    }
}
