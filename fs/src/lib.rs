//! The files, processes and signals of gopark. Programs depend on the `gopark` crate, which re-exports them.
#![deny(unsafe_code)]

pub mod fs;
pub mod process;
pub mod signal;
mod sys;
