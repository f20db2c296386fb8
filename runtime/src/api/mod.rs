//! What users call to make a runtime and start goroutines on it.

pub mod background;
pub(crate) mod block_on;
pub(crate) mod builder;
pub(crate) mod current;
pub(crate) mod defer;
pub(crate) mod join;
pub(crate) mod runtime;
pub(crate) mod spawn;
