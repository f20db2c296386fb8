//! What users call to make a runtime.

pub mod alloc;
pub mod background;
pub(crate) mod builder;
pub(crate) mod runtime;
pub(crate) mod test;
