//! The functions of `c/library.c`, so that the tests need no `unsafe`.

use std::ffi::{c_int, c_long};

// SAFETY: the signatures are those in the C source, and neither function has a precondition.
unsafe extern "C" {
    pub safe fn sum_with_pauses(step: c_long, times: c_int, pause: extern "C" fn()) -> c_long;
    pub safe fn add_in_plugin(step: c_long) -> c_long;
}
