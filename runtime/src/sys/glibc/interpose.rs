//! Stand-ins for the C library's functions that would notice that a block has no thread.
//!
//! Each is a weak symbol of the program's, so it takes the calls of all code but glibc's own, and gives way to
//! any other definition. On a real thread it only passes the call on. That may unwind, if the thread is
//! cancelled, so none holds anything that has a destructor.

use super::layout::{is_block, layout};
use super::{HERE, at_home, is_away, pin, unpin};
use crate::sys::RawStderr;
use libc::{c_int, clockid_t, pthread_cond_t, pthread_mutex_t, pthread_t, timespec};
use std::ffi::c_void;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::{mem, process, ptr};

/// The address of glibc's own function, or 0. In a static program it has a second name, with two underscores.
#[cfg(target_feature = "crt-static")]
macro_rules! glibcs {
    (recent $name:expr) => {
        address_of!(concat!(".weak __", $name), concat!("__", $name))
    };
    ($age:ident $name:expr) => {
        address_of!("", concat!("__", $name))
    };
}

#[cfg(not(target_feature = "crt-static"))]
macro_rules! glibcs {
    // An allocator calls these while it starts, and before glibc 2.34 `dlsym` allocates.
    (early $name:expr) => {
        address_of!(concat!(".symver glibcs_", $name, ", __", $name, "@", first_version!()), concat!("glibcs_", $name))
    };
    ($age:ident $name:expr) => {{
        static FOUND: AtomicUsize = AtomicUsize::new(0);
        next_definition(&FOUND, concat!($name, "\0"))
    }};
}

#[cfg(not(target_feature = "crt-static"))]
fn next_definition(found: &AtomicUsize, name: &str) -> usize {
    if found.load(Relaxed) == 0 {
        let version =
            super::arch::CONDITION_VERSION.filter(|_| name.contains("cond_wait") || name.contains("timedwait"));
        // SAFETY: both strings end with a zero.
        let address = unsafe {
            match version {
                Some(version) => libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), version.as_ptr()),
                None => libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()),
            }
        };
        found.store(address as usize, Relaxed);
    }
    found.load(Relaxed)
}

/// Defines stand-ins. In each body, the closure's parameter is glibc's own function.
macro_rules! stand_ins {
    ($($age:ident fn $name:ident($($parameter:ident: $type:ty),*) |$real:ident| $body:block)*) => {$(
        std::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ",\"ax\""),
            ".p2align 4",
            concat!(".weak ", stringify!($name)),
            concat!(".type ", stringify!($name), ", STT_FUNC"),
            concat!(stringify!($name), ":"),
            tail_call!(),
            ".popsection",
            sym $name,
        );

        #[inline(never)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> c_int {
            type Real = unsafe extern "C-unwind" fn($($type),*) -> c_int;
            extern "C" fn find() -> usize {
                glibcs!($age stringify!($name))
            }
            // Once as the program starts. Later it could wait for a `dlopen` that is waiting for the caller.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static FIND_EARLY: extern "C" fn() -> usize = find;

            let address = find();
            // SAFETY: glibc's function has this type, and the caller keeps its contract.
            unsafe {
                let Some($real) = mem::transmute::<usize, Option<Real>>(address) else { return libc::ENOSYS };
                $body
            }
        }
    )*};
}

stand_ins! {
    early fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) |real| {
        lock(mutex, || real(mutex))
    }
    early fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) |real| {
        lock(mutex, || real(mutex))
    }
    usual fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, until: *const timespec) |real| {
        lock(mutex, || real(mutex, until))
    }
    recent fn pthread_mutex_clocklock(mutex: *mut pthread_mutex_t, clock: clockid_t, until: *const timespec) |real| {
        lock(mutex, || real(mutex, clock, until))
    }
    early fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) |real| {
        as_owner(mutex, || real(mutex), |result| if result == 0 { unpin() })
    }
    usual fn pthread_cond_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) |real| {
        as_owner(mutex, || real(condition, mutex), drop)
    }
    usual fn pthread_cond_timedwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, until: *const timespec
    ) |real| {
        as_owner(mutex, || real(condition, mutex, until), drop)
    }
    recent fn pthread_cond_clockwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, clock: clockid_t, until: *const timespec
    ) |real| {
        as_owner(mutex, || real(condition, mutex, clock, until), drop)
    }
    usual fn pthread_exit(value: *mut c_void) |real| {
        refuse_if(is_away(), "pthread_exit");
        real(value)
    }
    usual fn pthread_cancel(thread: pthread_t) |real| {
        refuse_if(is_block(thread), "pthread_cancel");
        real(thread)
    }
    // Only the pool may let glibc forget a block.
    usual fn pthread_detach(thread: pthread_t) |real| {
        if is_block(thread) { 0 } else { real(thread) }
    }
    // Away from home it would act on this thread twice, and once may have changed what it is allowed to do.
    usual fn setuid(user: libc::uid_t) |real| {
        let (result, errno) = at_home(|| (real(user), *libc::__errno_location()));
        *libc::__errno_location() = errno;
        result
    }
}

// In older versions of glibc these have no second name, so a static program keeps glibc's.
#[cfg(not(target_feature = "crt-static"))]
stand_ins! {
    usual fn pthread_mutex_consistent(mutex: *mut pthread_mutex_t) |real| {
        as_owner(mutex, || real(mutex), drop)
    }
    usual fn pthread_mutex_setprioceiling(mutex: *mut pthread_mutex_t, ceiling: c_int, old: *mut c_int) |real| {
        as_owner(mutex, || real(mutex, ceiling, old), drop)
    }
    usual fn pthread_getattr_np(thread: pthread_t, attributes: *mut libc::pthread_attr_t) |real| {
        if !is_away() || thread != libc::pthread_self() {
            return real(thread, attributes);
        }
        let (bottom, top) = HERE.with(|here| (here.bottom.get(), here.donor_stack_pointer.get()));
        match at_home(|| real(libc::pthread_self(), attributes)) {
            0 => libc::pthread_attr_setstack(attributes, bottom as *mut c_void, top - bottom),
            error => error,
        }
    }
}

/// # Safety
/// As for [`as_owner`].
#[inline]
unsafe fn lock(mutex: *mut pthread_mutex_t, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        as_owner(mutex, call, |result| {
            if matches!(result, 0 | libc::EOWNERDEAD) {
                pin()
            }
        })
    }
}

/// The kernel or another process reads the owner's id from some kinds of mutex. A goroutine calls on those at
/// home, where the id is a real one, and `then` keeps it on that thread for as long as it holds one.
///
/// # Safety
/// `mutex` is initialised.
#[inline]
unsafe fn as_owner(mutex: *mut pthread_mutex_t, call: impl FnOnce() -> c_int, then: impl FnOnce(c_int)) -> c_int {
    /// The fifth `int`. Its place is fixed, since static initialisers fill it in.
    const KIND: usize = 4;
    const ROBUST_INHERITING_CEILING_OR_SHARED: i32 = 16 | 32 | 64 | 128;

    // SAFETY: the caller's promise. glibc too reads the kind atomically.
    let kind = unsafe { AtomicI32::from_ptr(mutex.cast::<i32>().add(KIND)) }.load(Relaxed);
    if kind & ROBUST_INHERITING_CEILING_OR_SHARED == 0 || !is_away() {
        return call();
    }
    // SAFETY: it is one call to glibc.
    let result = unsafe { at_home(call) };
    then(result);
    result
}

fn refuse_if(is_goroutine: bool, call: &str) {
    if is_goroutine {
        let _ = writeln!(RawStderr, "gopark: fatal error: `{call}` was called for a goroutine, which is no thread");
        process::abort();
    }
}

/// The signal by which glibc has every thread change its user or group.
const SIGSETXID: c_int = 33;
static GLIBCS_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The kernel's `sigaction`. glibc's function refuses this signal.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: usize,
    restorer: usize,
    mask: u64,
}

/// Call once glibc has started a thread, and before any block is entered. Says whether its handler was there.
pub(super) fn install() -> bool {
    // The linker takes the stand-ins only if something refers to their object file.
    black_box(pthread_mutex_lock as *const ());
    let (mut action, ours) = (Action::default(), on_setxid as *const () as usize);
    // SAFETY: the kernel is given its own structure, and the handlers do only what is allowed in their places.
    unsafe {
        let none = ptr::null_mut::<Action>();
        libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, none, &raw mut action, size_of::<u64>());
        if action.handler == ours {
            return true;
        } else if action.handler <= libc::SIG_IGN || action.flags & libc::SA_SIGINFO as usize == 0 {
            return false;
        }
        GLIBCS_HANDLER.store(mem::replace(&mut action.handler, ours), Relaxed);
        libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, &raw const action, none, size_of::<u64>()) == 0
            && libc::pthread_atfork(None, None, Some(forget_home)) == 0
    }
}

/// glibc's handler answers for the block that it runs on, and the caller is waiting for the thread's own.
extern "C" fn on_setxid(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: it is the handler that was replaced, and it has this type by its flags.
    unsafe {
        let call = || mem::transmute::<usize, Handler>(GLIBCS_HANDLER.load(Relaxed))(signal, info, context);
        // Asked this way because, in a shared library, a thread's first use of `HERE` allocates.
        if is_block(libc::pthread_self()) { at_home(call) } else { call() }
    }
}

/// After a `fork` in a goroutine its block is the child's one thread, and glibc has taken the M's for reuse.
/// Nor is the mould's anchor in the child's list of threads.
extern "C" fn forget_home() {
    super::avoid_copies();
    super::donor::forget_ids();
    HERE.with(|here| {
        if let home @ 1.. = here.home.replace(0) {
            layout().unregister_rseq(home);
            here.m.set(ptr::null());
        }
    });
}
