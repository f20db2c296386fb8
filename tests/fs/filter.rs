//! seccomp filters, with which a test's own child process refuses system calls, or delays those of an io_uring.
#![cfg_attr(not(feature = "io-uring"), allow(dead_code))]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::{io, mem, thread};

/// Makes `action` the answer to one system call, on every thread of this process.
fn install(number: c_long, action: u32, flags: c_ulong) -> io::Result<i32> {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, number as u32, 1),
        step(BPF_RET, action, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = flags | libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    // SAFETY: the program outlives the call.
    let result = unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// From now on, that system call fails as it does in a container.
pub fn refuse(number: c_long) {
    install(number, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0).unwrap();
}

/// Holds up every submission to a ring until it is opened, which makes file calls as slow as a test needs.
pub struct Dam {
    listener: Arc<OwnedFd>,
    opener: mpsc::Sender<()>,
}

impl Dam {
    /// It starts one thread, which lasts as long as the process.
    pub fn new() -> Dam {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let number = install(libc::SYS_io_uring_enter, libc::SECCOMP_RET_USER_NOTIF, flags).unwrap();
        // SAFETY: the call gave a new descriptor.
        let listener = Arc::new(unsafe { OwnedFd::from_raw_fd(number) });
        let (on_thread, (opener, opened)) = (listener.clone(), mpsc::channel());
        thread::spawn(move || {
            if opened.recv().is_ok() {
                loop {
                    let_one_through(&on_thread);
                }
            }
        });
        Dam { listener, opener }
    }

    pub fn holds_a_submission(&self) -> bool {
        let mut listener = libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one `pollfd`, which outlives the call.
        unsafe { libc::poll(&mut listener, 1, 0) == 1 }
    }

    pub fn open(&self) {
        self.opener.send(()).unwrap();
    }
}

/// Either step fails if the submitter is interrupted, and it then asks again.
fn let_one_through(listener: &OwnedFd) {
    // SAFETY: zeros are a valid question, and each request is given the type that it is defined with.
    unsafe {
        let mut question: libc::seccomp_notif = mem::zeroed();
        if libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut question) == 0 {
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let mut answer = libc::seccomp_notif_resp { id: question.id, val: 0, error: 0, flags };
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
        }
    }
}
