//! Stack overflows, and the faults that are not the runtime's.

use crate::support;
use crate::support::child::{endings, ends_with, killed_by, runtime};
use gopark::{GoBuilder, Runtime, go};
use std::hint::black_box;
use std::sync::{Arc, Barrier};
use std::{mem, ptr, thread};

const ABORTED: i32 = killed_by(libc::SIGABRT);
/// What a write to a read-only page raises.
const FAULT: i32 = if cfg!(target_os = "macos") { libc::SIGBUS } else { libc::SIGSEGV };
const SEGFAULT: i32 = killed_by(FAULT);
const OVERFLOW: &str = "gopark: fatal error: stack overflow in goroutine ";

fn recurse<const FRAME: usize>() {
    let frame = [0u8; FRAME];
    if black_box(true) {
        recurse::<FRAME>();
    }
    black_box(&frame);
}

/// Writes to a page that may only be read.
fn fault() {
    // SAFETY: the page is new and its address is valid. The write ends the process.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        page.cast::<u8>().write_volatile(1);
    }
}

fn handle_faults(handler: usize, flags: i32) {
    // SAFETY: all zeros is a valid `sigaction`, and each handler has the type that its flags say.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        assert_eq!(libc::sigaction(FAULT, &action, ptr::null_mut()), 0);
    }
}

#[test]
fn an_overflow_names_the_goroutine_its_size_and_the_remedy() {
    for switches in ["", "noguardmarkers=1"].into_iter().chain(cfg!(target_os = "linux").then_some("tlscheck=1")) {
        let builder = GoBuilder::new().name("deep").stack_size(128 << 10);
        let overflow = || runtime().run(|| builder.go(recurse::<64>).unwrap().join().unwrap());
        for ending in endings(&[("GOPARK_DEBUG", switches)], overflow) {
            ending.expect(ABORTED, &[OVERFLOW, "\"deep\", spawned at tests/trust/faults.rs:", "128 KiB", "stack_size"]);
        }
    }
}

#[test]
fn a_frame_larger_than_the_guard_does_not_jump_it() {
    ends_with(ABORTED, &[OVERFLOW, "\"main\"", "8192 KiB"], || runtime().run(recurse::<100_000>));
}

#[test]
fn overflows_on_several_new_threads_at_once_give_one_report() {
    let overflow = || {
        let (runtime, barrier) = (runtime(), Arc::new(Barrier::new(8)));
        let start = |barrier: Arc<Barrier>| runtime.go(move || (barrier.wait(), recurse::<64>()));
        let all: Vec<_> = std::iter::repeat_n(barrier, 8).map(start).collect();
        all.into_iter().for_each(|goroutine| drop(goroutine.join()));
    };
    for ending in endings(&[], overflow) {
        ending.expect(ABORTED, &[OVERFLOW, "256 KiB"]);
        assert_eq!(ending.text.matches("fatal error").count(), 1, "{}", ending.text);
    }
}

#[test]
fn an_overflow_is_reported_where_std_has_no_handler() {
    ends_with(ABORTED, &[OVERFLOW], || {
        handle_faults(libc::SIG_DFL, 0);
        Runtime::thread_per_goroutine().unwrap().run(recurse::<64>);
    });
}

#[test]
fn a_panic_has_room_for_its_backtrace_on_the_smallest_stack() {
    let panic = || {
        let runtime = support::build(Runtime::builder().stack_size(16 << 10));
        assert!(runtime.go(|| panic!("on purpose")).join().is_err());
    };
    for ending in endings(&[("RUST_BACKTRACE", "1")], panic) {
        ending.expect(0, &["on purpose", "stack backtrace", "trust::faults::a_panic_has_room"]);
    }
}

#[test]
fn the_overflow_of_a_plain_thread_still_gets_the_report_of_std() {
    ends_with(ABORTED, &["thread 'plain'", "has overflowed its stack"], || {
        let _runtime = runtime();
        thread::Builder::new().name("plain".into()).spawn(recurse::<64>).unwrap().join().unwrap();
    });
}

#[test]
fn another_fault_is_still_a_segfault() {
    for ending in endings(&[], || runtime().run(fault)) {
        assert_eq!((ending.status, &ending.text[..]), (SEGFAULT, ""));
    }
}

#[test]
fn with_no_handler_a_fault_is_still_a_segfault() {
    ends_with(SEGFAULT, &[], || {
        handle_faults(libc::SIG_DFL, 0);
        runtime().run(fault);
    });
}

#[test]
fn another_fault_reaches_the_handler_that_was_there() {
    extern "C" fn handler(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `info`, and a handler may call `_exit`.
        unsafe { libc::_exit(if (*info).si_signo == FAULT { 42 } else { 1 }) }
    }
    ends_with(42, &[], || {
        handle_faults(handler as *const () as usize, libc::SA_SIGINFO);
        runtime().run(|| go(fault).join().unwrap());
    });
}

#[test]
fn a_handler_that_steps_aside_lets_the_fault_end_the_process() {
    extern "C" fn handler(signal: i32) {
        // SAFETY: a handler may make these calls, and the length is the text's.
        unsafe {
            libc::write(libc::STDERR_FILENO, c"noted".as_ptr().cast(), 5);
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    let handle_and_fault = || {
        handle_faults(handler as *const () as usize, 0);
        runtime().run(fault);
    };
    for ending in endings(&[], handle_and_fault) {
        assert_eq!((ending.status, &ending.text[..]), (SEGFAULT, "noted"));
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its `sigaction` does not give SA_RESETHAND back, so nobody can pass that on")]
fn a_handler_that_asked_to_run_once_does() {
    extern "C" fn handler(_: i32) {
        static HAS_RUN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        // SAFETY: a handler may make these calls, and the length is the text's.
        unsafe {
            if HAS_RUN.swap(true, std::sync::atomic::Ordering::Relaxed) {
                libc::_exit(1);
            }
            libc::write(libc::STDERR_FILENO, c"noted".as_ptr().cast(), 5);
        }
    }
    ends_with(SEGFAULT, &["noted"], || {
        handle_faults(handler as *const () as usize, libc::SA_RESETHAND);
        runtime().run(fault);
    });
}
