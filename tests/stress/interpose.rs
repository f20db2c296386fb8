//! Stand-ins for the C library's functions, which fail as the kernel might and otherwise forward.
//!
//! The linker prefers an executable's own definition of a symbol, so the runtime under test is the
//! one that ships. None is inlined, because each touches errno.

use crate::faults::{self, Fault};
use libc::{
    c_int, c_long, c_void, epoll_event, off_t, pthread_attr_t, pthread_t, size_t, sockaddr, socklen_t, ssize_t,
};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, ptr, slice};

const MADV_GUARD_INSTALL: c_int = 102;

/// The C library's own function of that name. No lock guards the look-up, since locks call `syscall`.
macro_rules! real {
    ($name:ident as $signature:ty) => {{
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        if ADDRESS.load(Relaxed).is_null() {
            ADDRESS.store(libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()), Relaxed);
        }
        mem::transmute::<*mut c_void, Option<$signature>>(ADDRESS.load(Relaxed)).expect("libc is linked dynamically")
    }};
}

/// Defines each stand-in. In its body, the name between the bars is the function that it stands in for.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[inline(never)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the signature is the C library's, and the caller keeps that function's contract.
            unsafe {
                let $real = real!($name as unsafe extern "C" fn($($type),*) -> $result);
                $body
            }
        }
    )*};
}

interpose! {
    fn send(fd: c_int, bytes: *const c_void, len: size_t, flags: c_int) -> ssize_t = |real| {
        if let Some(errno) = refusal(fd, Fault::SendEintr, Fault::SendEagain) {
            return fail(errno) as ssize_t;
        }
        let is_short = len > 1 && Fault::ShortWrite.strikes();
        real(fd, bytes, if is_short { 1 + faults::random(len as u64 - 1) as size_t } else { len }, flags)
    }

    // No short reads: from TCP, one promises that nothing is left.
    fn recv(fd: c_int, bytes: *mut c_void, len: size_t, flags: c_int) -> ssize_t = |real| {
        match refusal(fd, Fault::RecvEintr, Fault::RecvEagain) {
            Some(errno) => fail(errno) as ssize_t,
            None => real(fd, bytes, len, flags),
        }
    }

    fn accept4(fd: c_int, peer: *mut sockaddr, len: *mut socklen_t, flags: c_int) -> c_int = |real| {
        refusal(fd, Fault::AcceptEintr, Fault::AcceptEagain).map_or_else(|| real(fd, peer, len, flags), fail)
    }

    fn write(fd: c_int, bytes: *const c_void, len: size_t) -> ssize_t = |real| {
        let is_noise = fd == libc::STDERR_FILENO && is_planned_report(slice::from_raw_parts(bytes.cast(), len));
        if is_noise { len as ssize_t } else { real(fd, bytes, len) }
    }

    fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int = |real| {
        let mut registration = REGISTRATIONS[fd as usize].lock().unwrap();
        let result = real(epoll, operation, fd, event);
        if result == 0 && operation != libc::EPOLL_CTL_DEL {
            *registration = Some((epoll, *event));
        }
        result
    }

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, room: c_int, millis: c_int) -> c_int = |real| {
        if Fault::PollEintr.strikes() { fail(libc::EINTR) } else { embellish(events, real(epoll, events, room, millis)) }
    }

    fn mmap(at: *mut c_void, len: size_t, access: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void = |real| {
        let arena = libc::MAP_NORESERVE | libc::MAP_STACK;
        if flags & (arena | libc::MAP_FIXED) == arena && Fault::StackEnomem.strikes() {
            fail(libc::ENOMEM);
            return libc::MAP_FAILED;
        }
        real(at, len, access, flags, fd, offset)
    }

    fn madvise(at: *mut c_void, len: size_t, advice: c_int) -> c_int = |real| {
        if advice == MADV_GUARD_INSTALL && Fault::NoGuardMarker.strikes() { fail(libc::EINVAL) } else { real(at, len, advice) }
    }

    fn pthread_create(thread: *mut pthread_t, with: *const pthread_attr_t, start: *mut c_void, data: *mut c_void) -> c_int = |real| {
        if is_sysmon() && Fault::NoThread.strikes() { libc::EAGAIN } else { real(thread, with, start, data) }
    }
}

/// Stable Rust cannot define a variadic function. On x86-64 and AArch64 Linux, integers arrive the same either way.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    // SAFETY: the arguments are passed on as they came, and those of `epoll_pwait2` start as `epoll_wait`'s do.
    unsafe {
        let real = real!(syscall as unsafe extern "C" fn(c_long, ...) -> c_long);
        if number != libc::SYS_epoll_pwait2 {
            return real(number, a, b, c, d, e, f);
        }
        if Fault::PollEnosys.strikes() {
            return fail(libc::ENOSYS).into();
        }
        if Fault::PollEintr.strikes() {
            return fail(libc::EINTR).into();
        }
        let count = real(number, a, b, c, d, e, f) as c_int;
        // Where the call really is missing, there is no second one to refuse.
        if count < 0 && matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) {
            Fault::PollEnosys.record();
        }
        embellish(b as *mut epoll_event, count).into()
    }
}

/// The poller that each descriptor was last added to, and how. A stale entry does no harm: the kernel refuses it.
static REGISTRATIONS: [Mutex<Option<(c_int, epoll_event)>>; 4096] = [const { Mutex::new(None) }; 4096];

fn fail(errno: c_int) -> c_int {
    // SAFETY: the address is that of this thread's errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}

/// The error, if any, that a call on a socket gets in place of being made.
fn refusal(fd: c_int, eintr: Fault, eagain: Fault) -> Option<c_int> {
    if eintr.strikes() {
        return Some(libc::EINTR);
    }
    if !eagain.strikes() {
        return None;
    }
    // EAGAIN promises an edge once the socket is ready. Changing a registration makes one if it already is.
    if let Some((epoll, event)) = &mut *REGISTRATIONS[fd as usize].lock().unwrap() {
        // SAFETY: the signature is the C library's, and `event` outlives the call.
        unsafe {
            let control = real!(epoll_ctl as unsafe extern "C" fn(c_int, c_int, c_int, *mut epoll_event) -> c_int);
            control(*epoll, libc::EPOLL_CTL_MOD, fd, event);
        }
    }
    Some(libc::EAGAIN)
}

/// Makes some of a poll's events claim both directions, and passes its result on.
///
/// # Safety
/// If `count` is positive, `events` holds that many.
unsafe fn embellish(events: *mut epoll_event, count: c_int) -> c_int {
    let both = (libc::EPOLLIN | libc::EPOLLOUT) as u32;
    // SAFETY: the caller says so.
    for event in unsafe { slice::from_raw_parts_mut(events, count.max(0) as usize) } {
        if event.events & both != both && Fault::FalseReadiness.strikes() {
            event.events |= both;
        }
    }
    count
}

/// Whether the runtime is reporting a panic or a shortage that this program caused. A long run has thousands.
fn is_planned_report(line: &[u8]) -> bool {
    let report = str::from_utf8(line).ok().and_then(|line| line.strip_prefix("gopark: ")).unwrap_or_default();
    report.contains("\"doomed\"") && report.ends_with("panicked: (not a string)\n")
        || report.contains("goroutines are waiting for ")
}

/// sysmon starts every M. The threads that this program starts for itself must not fail.
fn is_sysmon() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name takes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(b"gopark-sysmon")
}
