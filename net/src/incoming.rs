//! The errors of `accept` that pass: a connection that died in the backlog, and a shortage of descriptors.

use crate::sys;
use gopark_runtime::{background, time};
use socket2::{SockRef, Type};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, RawFd};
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

/// accept(2) passes on the errors of a connection that died in the backlog. The next may be fine, so they become
/// `Interrupted`.
pub(crate) fn skip_failed_connection(listener: &impl AsFd, error: io::Error) -> io::Error {
    use libc::{ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETUNREACH, ENOPROTOOPT, EOPNOTSUPP, EPROTO};
    let is_the_connections = match error.raw_os_error() {
        Some(ECONNABORTED | EHOSTDOWN | EHOSTUNREACH | ENETDOWN | ENETUNREACH | ENOPROTOOPT | EPROTO) => true,
        #[cfg(target_os = "linux")]
        Some(libc::ENONET) => true,
        // A datagram socket gives this every time.
        Some(EOPNOTSUPP) => SockRef::from(listener).r#type().is_ok_and(|kind| kind == Type::STREAM),
        _ => false,
    };
    if is_the_connections { ErrorKind::Interrupted.into() } else { error }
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
