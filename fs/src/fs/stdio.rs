//! The three standard descriptors. Their flags are shared with the parent, and are never changed.

use super::File;
use super::name::Name;
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::sync::OnceLock;

/// Standard input, with no buffer. Every call gives a handle to the same [`File`].
///
/// ```no_run
/// use std::io::{BufRead, BufReader};
///
/// for line in BufReader::new(gopark::fs::stdin()).lines() {
///     println!("{}", line?.to_uppercase());
/// }
/// # std::io::Result::Ok(())
/// ```
pub fn stdin() -> File {
    standard(libc::STDIN_FILENO)
}

/// Standard output, with no buffer. Every call gives a handle to the same [`File`].
///
/// It shares neither a lock nor a buffer with `println!`. Loggers write to it under a std lock, which should not be
/// held in a run queue. So a write puts off a yield for 100 ms or more, and waits 50 ms on its thread for room before
/// it parks. A deadline may be noticed that much late.
///
/// Closing a standard file leaves a dead placeholder on its number. Redirect one with `dup2` before its first use, and
/// not after.
pub fn stdout() -> File {
    standard(libc::STDOUT_FILENO)
}

/// Standard error, with no buffer. Every call gives a handle to the same [`File`].
///
/// What is said of [`stdout`] holds for it too.
pub fn stderr() -> File {
    standard(libc::STDERR_FILENO)
}

#[allow(unsafe_code)]
fn standard(number: RawFd) -> File {
    static FILES: [OnceLock<File>; 3] = [const { OnceLock::new() }; 3];
    let adopt = || {
        // SAFETY: std keeps these three open, and we never free the number: this handle is never dropped,
        // and `close` leaves a placeholder on a descriptor that has been borrowed.
        let file = unsafe { std::fs::File::from_raw_fd(number) };
        let file = File::adopt(file, Name::Described(["stdin", "stdout", "stderr"][number as usize]));
        let _borrowed = file.as_fd();
        if number != libc::STDIN_FILENO {
            file.fd.yield_reluctantly();
        }
        file
    };
    FILES[number as usize].get_or_init(adopt).clone()
}
