//! Goroutines as their users see them: starting and joining them, their panics and their locals.
//!
//! What parks knows the scheduler through this and [`wait`](crate::wait) alone.

mod alarm;
mod background;
pub(crate) mod block_on;
pub(crate) mod current;
mod handle;
pub(crate) mod join;
pub(crate) mod join_error;
pub(crate) mod local;
pub(crate) mod panic;
pub(crate) mod spawn;
pub(crate) mod watchers;

pub(crate) use crate::sched::current_boot;
pub(crate) use alarm::{go_among_survivors, go_anywhere_at, go_anywhere_from, go_in_background};
pub(crate) use background::{background, background_if_started, with_poller};
pub(crate) use current::stay_on_thread;
pub use handle::Handle;
