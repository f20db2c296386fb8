//! A program with a megabyte of thread-locals, which is more than a stack.
#![cfg(target_os = "linux")]

#[cfg(target_env = "gnu")]
#[path = "../locals/fixtures.rs"]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

use std::cell::RefCell;
use std::hint::black_box;

thread_local!(static LARGE: RefCell<[u8; 1 << 20]> = const { RefCell::new([7; 1 << 20]) });

#[test]
fn tlscheck_finds_a_held_borrow_or_refuses() {
    let hold_a_borrow = || match support::lean(gopark::Runtime::builder()).build() {
        Ok(runtime) => runtime.run(|| {
            LARGE.with(|large| {
                gopark::yield_now();
                black_box(black_box(large).borrow()[0]);
            })
        }),
        Err(error) => support::child::say(&format!("{:?}: {error}", error.kind())),
    };
    for ending in support::child::endings(&[("GOPARK_DEBUG", "tlscheck=1")], hold_a_borrow) {
        match cfg!(target_env = "musl") {
            true => ending.expect(0, &["Unsupported: tlscheck=1", "thread-locals"]),
            false => ending.expect(support::child::killed_by(libc::SIGABRT), &["a thread-local was used after"]),
        }
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn each_goroutine_has_all_of_them_and_a_whole_stack() {
    fixtures::on_all_procs(|| {
        let all_started = fixtures::Barrier::new(20);
        fixtures::together(20, |number| {
            LARGE.with_borrow_mut(|large| {
                assert!(large.iter().all(|&byte| byte == 7));
                large.fill(number as u8);
                let mut frame = [0xffu8; 100 << 10];
                black_box(&mut frame);
                all_started.wait();
                fixtures::change_threads();
                assert!(large.iter().all(|&byte| byte == number as u8) && black_box(&frame)[0] == 0xff);
            });
        });
    });
}
