//! The lessons: each example shows the effect that its page claims, and the pages name code that exists.

#[path = "../examples/launch.rs"]
#[allow(dead_code, reason = "no lesson is a server")]
mod launch;
#[path = "../support/mod.rs"]
mod support;

mod effects;
mod output;
mod pages;
