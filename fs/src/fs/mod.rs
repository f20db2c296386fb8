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
//! kind park too, and hold no thread.
//!
//! There is no thread pool and no buffer, so a write's error comes from that write. None of this needs a
//! runtime: on a plain thread, a call blocks that thread.
//!
//! An error names the operation and the path. Its `kind` is std's, and `gopark::os_error` finds its number.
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
