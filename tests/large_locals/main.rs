//! A program with a megabyte of thread-locals, which is more than a stack.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "../locals/fixtures.rs"]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

use std::cell::RefCell;
use std::hint::black_box;

#[test]
fn each_goroutine_has_all_of_them_and_a_whole_stack() {
    thread_local!(static LARGE: RefCell<[u8; 1 << 20]> = const { RefCell::new([7; 1 << 20]) });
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
