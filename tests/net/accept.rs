//! The errors that `accept` passes over. This program's own `accept4` takes the place of the C library's.

use crate::fixtures::kind;
use crate::support::on_all_procs;
use gopark::net::{TcpListener, TcpStream, UdpSocket};
use libc::{c_int, sockaddr, socklen_t};
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Mutex;

/// Listeners, each with an error that its `accept4` is yet to give.
static FAULTS: Mutex<Vec<(c_int, c_int)>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(fd: c_int, addr: *mut sockaddr, len: *mut socklen_t, flags: c_int) -> c_int {
    let fault = FAULTS.lock().unwrap().extract_if(.., |fault| fault.0 == fd).next();
    // SAFETY: errno is the caller's own, and so are the arguments.
    unsafe {
        let Some((_, error)) = fault else { return libc::syscall(libc::SYS_accept4, fd, addr, len, flags) as c_int };
        *libc::__errno_location() = error;
    }
    -1
}

#[inline(never)] // std's lock uses a thread-local.
fn spoil(listener: &TcpListener) {
    use libc::{ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETUNREACH, ENONET, ENOPROTOOPT, EOPNOTSUPP, EPROTO};
    let errors =
        [ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETUNREACH, ENONET, ENOPROTOOPT, EOPNOTSUPP, EPROTO];
    FAULTS.lock().unwrap().extend(errors.map(|error| (listener.as_raw_fd(), error)));
}

#[test]
fn the_errors_of_a_connection_that_died_in_the_backlog_are_passed_over() {
    on_all_procs(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap().local_addr().unwrap();
        spoil(&listener);
        assert_eq!(connect(), listener.accept().unwrap().1);
        #[cfg(feature = "futures-io")]
        {
            spoil(&listener);
            let accept = std::future::poll_fn(|context| listener.poll_accept(context));
            assert_eq!(connect(), gopark::block_on(accept).unwrap().1);
        }
    });
}

#[test]
fn a_socket_that_can_never_accept_says_so() {
    on_all_procs(|| {
        let datagrams = OwnedFd::try_from(UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap();
        assert_eq!(kind(TcpListener::from(datagrams).accept()), ErrorKind::Unsupported);
    });
}
