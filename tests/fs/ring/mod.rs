//! Regular files through io_uring: the tests of the system-call path once more, and what only a ring can get wrong.
//!
//! Where the machine refuses a ring, they run on the fallback or do nothing, and one line of output says so.
#![allow(clippy::duplicate_mod, reason = "the same tests run on both paths")]

#[path = "../parity.rs"]
mod parity;
#[path = "../regular.rs"]
mod regular;

mod data;
mod life;
mod support;
