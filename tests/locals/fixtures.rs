//! Runtimes of the default kind, whatever kind the other suites are run with, and a way to change threads.
#![allow(dead_code, reason = "each program of `tests/ecosystem` uses a part of this")]

use crate::support::{PROCS, watchdog};
use gopark::sync::WaitGroup;
use gopark::{Kind, Runtime, go, time};
use std::sync::mpsc;
use std::time::Duration;

pub fn runtime(procs: usize) -> Runtime {
    let runtime = Runtime::builder().procs(procs).build().unwrap();
    assert_eq!(runtime.kind(), Kind::OwnThreadLocals, "{:?}", runtime.fallback_reason());
    runtime
}

/// For a child process, which takes its number of Ps from the environment.
pub fn run<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    runtime(std::env::var("GOPARK_MAXPROCS").unwrap().parse().unwrap()).run(main)
}

pub fn on_all_procs(test: impl Fn() + Sync) {
    watchdog(|| PROCS.into_iter().for_each(|procs| runtime(procs).run(&test)));
}

/// Runs `count` goroutines at once, each with its number, and returns what they do.
pub fn together<T: Send>(count: usize, f: impl Fn(usize) -> T + Sync) -> Vec<T> {
    gopark::scope(|scope| {
        let f = &f;
        let all: Vec<_> = (0..count).map(|number| scope.go(move || f(number))).collect();
        all.into_iter().map(|goroutine| goroutine.join().unwrap()).collect()
    })
}

/// Runs `f` on `count` different stacks.
pub fn burst(count: usize, f: impl Fn() + Sync) {
    let all_started = Barrier::new(count);
    together(count, |_| (f(), all_started.wait()));
}

/// A meeting place for one use.
pub struct Barrier(WaitGroup);

impl Barrier {
    pub fn new(count: usize) -> Barrier {
        let missing = WaitGroup::new();
        missing.add(count);
        Barrier(missing)
    }

    pub fn wait(&self) {
        self.0.done();
        self.0.wait();
    }
}

/// The kernel's id of the thread that the caller is on.
pub fn kernel_id() -> i64 {
    // SAFETY: the call has no precondition.
    unsafe { libc::syscall(libc::SYS_gettid) }
}

/// Parks until the caller is on another thread, by having a goroutine block the one that it is on.
pub fn change_threads() {
    let first = kernel_id();
    while kernel_id() == first {
        let (_release, released) = mpsc::channel::<()>();
        go(move || gopark::blocking(|| released.recv()));
        time::sleep(Duration::from_micros(50));
    }
}

/// Runs `f` in a child process, and returns its status.
pub fn in_fork(f: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the child takes no lock that another thread could have held.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(f()),
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert!(libc::WIFEXITED(status), "the child ended with {status:#x}");
    libc::WEXITSTATUS(status)
}
