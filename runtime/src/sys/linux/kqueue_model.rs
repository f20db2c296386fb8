//! For tests only: as much of kqueue(2) as `bsd/kqueue.rs` uses, over epoll. `--cfg gopark_kqueue` runs that file on it.
//!
//! It has the names that `libc` has on FreeBSD. `docs/platforms.md` says what it cannot show.
#![allow(non_camel_case_types)]

pub(super) use libc::{EINTR, ETIMEDOUT, timespec};

use crate::sys::{PerProcess, check};
use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP};
use once_cell::sync::Lazy;
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::{io, ptr, slice};

pub(super) const EVFILT_READ: i16 = -1;
pub(super) const EVFILT_WRITE: i16 = -2;
pub(super) const EVFILT_USER: i16 = -11;
pub(super) const EV_ADD: u16 = 0x1;
pub(super) const EV_DELETE: u16 = 0x2;
pub(super) const EV_CLEAR: u16 = 0x20;
pub(super) const EV_RECEIPT: u16 = 0x40;
pub(super) const EV_ERROR: u16 = 0x4000;
pub(super) const EV_EOF: u16 = 0x8000;
pub(super) const NOTE_TRIGGER: u32 = 0x0100_0000;

/// What epoll gives back for the user event, whose own `udata` must be null.
const USER: u64 = 0;

/// The user event is this descriptor, which is always readable, watched for one shot at each trigger.
// SAFETY: the call takes numbers.
static ALWAYS_READY: Lazy<c_int> = Lazy::new(|| unsafe { libc::eventfd(1, libc::EFD_CLOEXEC) });
/// It is opened before `main`, or tests that count descriptors would take it for a leak.
#[used]
#[unsafe(link_section = ".init_array")]
static OPEN_EARLY: extern "C" fn() = {
    extern "C" fn open() {
        Lazy::force(&ALWAYS_READY);
    }
    open
};
/// The filters of each queue and descriptor, as epoll's bits. Only epoll knows whether an entry has been closed since.
static FILTERS: PerProcess<Mutex<HashMap<(c_int, c_int), c_int>>> = PerProcess::new();

#[derive(Clone, Copy)]
pub(super) struct kevent {
    pub(super) ident: usize,
    pub(super) filter: i16,
    pub(super) flags: u16,
    pub(super) fflags: u32,
    pub(super) data: i64,
    pub(super) udata: *mut c_void,
}

/// # Safety
/// None is needed. It is unsafe as the real one is.
pub(super) unsafe fn kqueue() -> c_int {
    // SAFETY: the call takes a number.
    unsafe { libc::epoll_create1(0) }
}

/// # Safety
/// Each list has the length that follows it, and `limit` is null or valid.
pub(super) unsafe fn kevent(
    queue: c_int,
    changes: *const kevent,
    change_count: c_int,
    out: *mut kevent,
    room: c_int,
    limit: *const timespec,
) -> c_int {
    // SAFETY: the caller's promise.
    let (changes, out, limit) = unsafe {
        (
            slice::from_raw_parts(changes, change_count as usize),
            slice::from_raw_parts_mut(out, room as usize),
            limit.as_ref(),
        )
    };
    let mut count = 0;
    for change in changes {
        let error = apply(queue, change).err().and_then(|error| error.raw_os_error());
        if error.is_some() || change.flags & EV_RECEIPT != 0 {
            out[count] = kevent { flags: EV_ERROR, data: error.unwrap_or(0).into(), ..*change };
            count += 1;
        }
    }
    // A call that has a receipt or an error to give takes no event.
    if count > 0 { count as c_int } else { collect(queue, out, limit) }
}

fn apply(queue: c_int, change: &kevent) -> io::Result<()> {
    let control = |operation, fd, bits: c_int| {
        let mut event = libc::epoll_event { events: bits as u32, u64: change.udata.addr() as u64 };
        // SAFETY: `event` outlives the call.
        check(unsafe { libc::epoll_ctl(queue, operation, fd, &mut event) }).map(drop)
    };
    let is_added = change.flags & EV_ADD != 0;
    let bits = match change.filter {
        EVFILT_READ => EPOLLIN | EPOLLRDHUP,
        EVFILT_WRITE => EPOLLOUT,
        _ => {
            assert!(change.filter == EVFILT_USER && change.udata.addr() as u64 == USER, "not modelled");
            assert!(!is_added || change.flags & EV_CLEAR != 0, "not modelled");
            let bits = libc::EPOLLONESHOT | if change.fflags & NOTE_TRIGGER != 0 { EPOLLIN } else { 0 };
            return control(if is_added { EPOLL_CTL_ADD } else { EPOLL_CTL_MOD }, *ALWAYS_READY, bits);
        }
    };
    let (fd, mut all) = (change.ident as c_int, FILTERS.get().lock().unwrap());
    let filters = all.entry((queue, fd)).or_default();
    if is_added {
        let bits = bits | if change.flags & EV_CLEAR != 0 { libc::EPOLLET } else { 0 };
        match control(EPOLL_CTL_ADD, fd, bits) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => *filters |= bits,
            result => return result.map(|()| *filters = bits),
        }
    } else if change.flags & EV_DELETE != 0 && *filters & bits != 0 {
        *filters &= !bits;
    } else {
        return Err(io::Error::from_raw_os_error(libc::ENOENT));
    }
    control(if *filters & (EPOLLIN | EPOLLOUT) == 0 { EPOLL_CTL_DEL } else { EPOLL_CTL_MOD }, fd, *filters)
}

/// Each direction comes as a record of its own, and nothing tells of an urgent mark.
fn collect(queue: c_int, out: &mut [kevent], limit: Option<&timespec>) -> c_int {
    let mut ready = [libc::epoll_event { events: 0, u64: 0 }; 32];
    let millis = limit.map_or(-1, |limit| (limit.tv_sec * 1000 + (limit.tv_nsec + 999_999) / 1_000_000) as c_int);
    let room = ready.len().min(out.len() / 2) as c_int;
    // SAFETY: `ready` has room for that many.
    let Ok(ready_count) = usize::try_from(unsafe { libc::epoll_wait(queue, ready.as_mut_ptr(), room, millis) }) else {
        return -1;
    };
    let mut count = 0;
    for event in &ready[..ready_count] {
        let (bits, udata) = (event.events as c_int, ptr::without_provenance_mut::<c_void>(event.u64 as usize));
        let read = if udata.addr() as u64 == USER { EVFILT_USER } else { EVFILT_READ };
        let broken = EPOLLHUP | EPOLLERR;
        for (filter, usable, ended) in [(read, EPOLLIN, broken | EPOLLRDHUP), (EVFILT_WRITE, EPOLLOUT, broken)] {
            if bits & (usable | ended) != 0 {
                let flags = EV_CLEAR | EV_RECEIPT | if bits & ended != 0 { EV_EOF } else { 0 };
                out[count] = kevent { ident: 0, filter, flags, fflags: 0, data: 0, udata };
                count += 1;
            }
        }
    }
    count as c_int
}
