//! Regular files through io_uring: the tests of the system-call path once more, and what only a ring can get wrong.
#![allow(clippy::duplicate_mod, reason = "the same tests run on both paths")]

#[path = "../parity.rs"]
mod parity;
#[path = "../regular.rs"]
mod regular;

mod support;
