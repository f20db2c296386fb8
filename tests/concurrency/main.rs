//! Channels, `select!`, locks, timers and contexts, through the public API.
//!
//! `compile_fail.rs` is not a module of this program: `src/lib.rs` runs it as doctests.

#[allow(dead_code, reason = "this program uses a part of them")]
#[path = "../core/fixtures.rs"]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

mod boundaries;
mod bounds;
mod channels;
mod contexts;
mod failures;
mod groups;
#[path = "../support/heap.rs"]
mod heap;
mod joins;
mod locks;
mod model;
mod pacing;
mod review;
mod scopes;
mod select;
mod select_syntax;
mod timers;
mod tools;
