//! Files, directories and pipes, with the functions and types of `std::fs`.
//!
//! A [`File`] takes one of two paths, by what it is:
//!
//! | | Regular files, directories, disks | Pipes, FIFOs, terminals, other pollable files |
//! |---|---|---|
//! | A call that must wait | holds its thread, and loses its P | parks on the netpoller |
//! | Deadlines | give `Unsupported` | are as a socket's |
//! | `close` | fails later calls | also ends those that are waiting |
//!
//! With the `io-uring` feature and the builder's `io_uring` option, reads, writes and syncs of the first
//! kind park too, and hold no thread. A read tries the page cache on its own thread first, if the file system has
//! `RWF_NOWAIT`. A write or a sync always parks. These remain system calls:
//!
//! - Opening, closing, metadata, `set_len`, locks, [`copy`], and the calls on directories and paths.
//! - Any call from a plain thread, inside `blocking` or under `lock_os_thread`. A runtime with a thread for each
//!   goroutine has no io_uring, and nor has a simulation.
//! - `read` and `write` on a file that is adopted, standard, borrowed with `as_fd`, given to a child or opened with
//!   `O_DIRECT`, since io_uring would not keep its position right. `read_at` and `write_at` are not affected.
//! - Every call, for good, once the kernel has refused a submission.
//!
//! There is no thread pool and no buffer, so a write's error comes from that write. None of this needs a
//! runtime: on a plain thread, a call blocks that thread.
//!
//! An error names the operation and the path. A file with no path is called `pipe`, `stdin`, `stdout`, `stderr` or
//! `adopted file`. The error's `kind` is the one that std would give. An `io::Error` cannot hold both a message and a
//! number, so `raw_os_error` is `None`, and `gopark::os_error` finds the number.
//!
//! A write to a pipe with no reader gives `BrokenPipe`, and raises no `SIGPIPE`. One past `RLIMIT_FSIZE` gives
//! `FileTooLarge`. For that, the first write to a regular file installs a handler for `SIGXFSZ` that does nothing,
//! unless the signal is already handled or ignored.
//!
//! ```
//! use gopark::fs;
//!
//! let path = std::env::temp_dir().join(format!("greeting-{}", std::process::id()));
//! fs::write(&path, "hello")?;
//! assert_eq!(fs::read_to_string(&path)?, "hello");
//! fs::remove_file(&path)?;
//! # std::io::Result::Ok(())
//! ```

mod convert;
mod descriptor;
mod dir;
mod file;
mod name;
mod open;
mod paths;
mod regular;
mod stdio;
mod stream;
#[cfg(all(feature = "io-uring", target_os = "linux"))]
mod uring;

pub use dir::{DirBuilder, DirEntry, ReadDir, read_dir};
pub use file::File;
pub use gopark_runtime::fd::is_closed;
pub use open::{OpenOptions, pipe};
pub use paths::*;
pub use std::fs::{FileTimes, FileType, Metadata, Permissions, TryLockError};
pub use stdio::{stderr, stdin, stdout};
