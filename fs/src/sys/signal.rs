//! The handler behind signal subscriptions, and putting back what was there before.
//!
//! `signal-hook` never takes its handler away, so an ignored signal would stay handled, and children would inherit
//! the default action. This one calls the handler that it replaced, and makes way for it again if it still can.
//! All that runs in the handler is atomics and calls that signal-safety(7) allows.

use libc::{c_int, c_void, siginfo_t};
use rustix::time::{ClockId, clock_gettime};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64};
use std::{io, mem, ptr};

/// `timeout` and some supervisors send a signal twice, to the process and to its group.
const REPEAT_MILLISECONDS: u64 = 1000;

struct State {
    /// Null until the handler is first installed. Never freed, since a handler may be reading it.
    previous: AtomicPtr<libc::sigaction>,
    /// The process that has a subscription, or 0. The child of a `fork` has none of its parent's.
    subscriber: AtomicI32,
    is_pending: AtomicBool,
    /// Until when a signal is taken for a repeat of the last that a subscription got.
    repeats_until: AtomicU64,
}

static STATES: [State; 32] = [const {
    State {
        previous: AtomicPtr::new(ptr::null_mut()),
        subscriber: AtomicI32::new(0),
        is_pending: AtomicBool::new(false),
        repeats_until: AtomicU64::new(0),
    }
}; 32];
static BELL: AtomicI32 = AtomicI32::new(-1);

thread_local! {
    /// The signals whose previous handlers this thread is inside. One that calls ours may lie both above and below it.
    static CHAINING: Cell<u32> = const { Cell::new(0) };
}

impl State {
    fn previous(&self) -> Option<&'static libc::sigaction> {
        // SAFETY: it is null, or was leaked.
        unsafe { self.previous.load(SeqCst).as_ref() }
    }
}

/// From now on, `signal` is noted and a byte is written to `bell`, which is non-blocking and never closed.
/// Calls of this and of [`release`] must take turns.
pub(crate) fn catch(signal: c_int, bell: &'static io::PipeWriter) {
    let (state, current) = (&STATES[signal as usize], action_of(signal));
    BELL.store(std::os::fd::AsRawFd::as_raw_fd(bell), SeqCst);
    state.is_pending.store(false, SeqCst);
    state.subscriber.store(process_id(), SeqCst);
    if !is_ours(&current) {
        let gist = |action: &libc::sigaction| (action.sa_sigaction, action.sa_flags);
        if state.previous().map(gist) != Some(gist(&current)) {
            state.previous.store(Box::into_raw(Box::new(current)), SeqCst);
        }
        set_action(signal, &handled_by(on_signal));
    }
}

/// Undoes [`catch`]. The handler stays if another has been put over it, or to stand in for the default action.
pub(crate) fn release(signal: c_int) {
    let state = &STATES[signal as usize];
    state.subscriber.store(0, SeqCst);
    let Some(previous) = state.previous().filter(|_| is_ours(&action_of(signal))) else { return };
    let may_repeat = milliseconds() < state.repeats_until.load(SeqCst);
    if !(ends_process(signal, previous) && (may_repeat || process_id() == 1)) {
        set_action(signal, previous);
    }
}

/// Whether `signal` has come since this was last asked.
pub(crate) fn take(signal: c_int) -> bool {
    STATES[signal as usize].is_pending.swap(false, SeqCst)
}

/// Gives `signal` a handler that does nothing, if it has its default action. Children would inherit `SIG_IGN`.
pub(crate) fn defuse(signal: c_int) {
    extern "C" fn do_nothing(_: c_int, _: *mut siginfo_t, _: *mut c_void) {}
    if action_of(signal).sa_sigaction == libc::SIG_DFL {
        set_action(signal, &handled_by(do_nothing));
    }
}

/// Does now what `exec` will, and drops every handler. It also stops ignoring `SIGPIPE`, as std does for a child.
#[cfg(target_os = "linux")]
pub(super) fn reset_for_child() {
    for signal in 1..=libc::SIGRTMAX() {
        let mut action = action_of(signal);
        if signal == libc::SIGPIPE || !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            action.sa_sigaction = libc::SIG_DFL;
            set_action(signal, &action);
        }
    }
}

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let (state, errno) = (&STATES[signal as usize], errno::errno());
    let Some(previous) = state.previous().filter(|_| CHAINING.get() & 1 << signal == 0) else { return };
    if state.subscriber.load(SeqCst) == process_id() {
        state.repeats_until.store(milliseconds() + REPEAT_MILLISECONDS, SeqCst);
        state.is_pending.store(true, SeqCst);
        // SAFETY: the byte outlives the call. If the pipe is full, its reader is awake already.
        unsafe { libc::write(BELL.load(SeqCst), [0u8].as_ptr().cast(), 1) };
    } else if ends_process(signal, previous) && milliseconds() >= state.repeats_until.load(SeqCst) {
        // Otherwise a handler that was put over ours has called it, and that one decides.
        if is_ours(&action_of(signal)) {
            end_process(signal, previous);
        }
    }
    if !matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
        let outer = CHAINING.replace(CHAINING.get() | 1 << signal);
        // SAFETY: it was this signal's handler, and its flags give its type.
        unsafe {
            match previous.sa_flags & libc::SA_SIGINFO {
                0 => mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(signal),
                _ => mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context),
            }
        }
        CHAINING.set(outer);
    }
    errno::set_errno(errno);
}

fn ends_process(signal: c_int, action: &libc::sigaction) -> bool {
    use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGWINCH};
    action.sa_sigaction == libc::SIG_DFL && !matches!(signal, SIGCHLD | SIGCONT | SIGTSTP | SIGWINCH)
}

fn end_process(signal: c_int, default: &libc::sigaction) {
    set_action(signal, default);
    // SAFETY: neither names any memory. The signal is delivered as the handler returns.
    unsafe {
        // The kernel takes no default action against the first process of a container.
        if process_id() == 1 {
            libc::_exit(128 + signal);
        }
        libc::raise(signal);
    }
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == handled_by(on_signal).sa_sigaction
}

fn handled_by(handler: Handler) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK);
    action
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is one of this file's, or was the signal's own. Only SIGKILL and SIGSTOP are refused.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

fn process_id() -> i32 {
    std::process::id().cast_signed()
}

fn milliseconds() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}
