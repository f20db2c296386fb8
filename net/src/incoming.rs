//! Accepting when descriptors are short.

use crate::sys;
use gopark_runtime::{background, time};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Once;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const FIRST_BACK_OFF: Duration = Duration::from_millis(1);
/// A close or a deadline is noticed that much late.
const LONGEST_BACK_OFF: Duration = Duration::from_millis(100);

/// The kernel gives out the lowest free number, so at least this many were open at the last `accept`.
static LAST_ACCEPTED: AtomicI32 = AtomicI32::new(0);

pub(crate) fn note_accepted(socket: &impl AsRawFd) {
    LAST_ACCEPTED.store(socket.as_raw_fd(), Relaxed);
}

/// Whether the last `accept` found seven eighths of the process's descriptors in use.
pub fn descriptors_are_scarce() -> bool {
    /// Below this it is not worth a system call to ask for the limit.
    const FEW: RawFd = 32;
    let last = LAST_ACCEPTED.load(Relaxed);
    last >= FEW && last as u64 >= sys::open_file_limit() / 8 * 7
}

/// Whether `accept` failed for want of descriptors or memory, which come back as connections end.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM))
}

/// One step of an `incoming` iterator. The system does not say when a shortage is over, so it tries at intervals.
pub(crate) fn next<C, A>(accept: impl Fn() -> io::Result<(C, A)>) -> io::Result<C> {
    static REPORT: Once = Once::new();
    let mut back_off = FIRST_BACK_OFF;
    loop {
        match accept() {
            Err(error) if is_shortage(&error) => {
                REPORT.call_once(|| background::report(format_args!("new connections have to wait: accept: {error}")));
                time::sleep(back_off);
                back_off = (back_off * 2).min(LONGEST_BACK_OFF);
            }
            result => return result.map(|(conn, _)| conn),
        }
    }
}
