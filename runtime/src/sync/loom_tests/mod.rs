//! Model checks of the locks. A lost wake-up fails one as a deadlock.

mod condvar;
mod permits;
mod raw_mutex;
